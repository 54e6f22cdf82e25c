"""Which parents of a route a controller may report on. No I/O."""

from collections.abc import Callable, Iterable

from tasks.gateway.kinds import CLASSES, GROUP, address
from tasks.gateway.publish.rules import identity
from tasks.runtime.values.objects import Object, dig, namespace_of

# Given a parent's address, the other controller that it belongs to, or "".
Foreign = Callable[[str], str]


def own_entries(route: Object, controller: str) -> list[Object]:
    entries = dig(route, "status", "parents") or []
    return [entry for entry in entries if entry.get("controllerName") == controller]


def parent_address(reference: Object, namespace: str) -> str:
    """Empty for anything but a Gateway or a ListenerSet."""
    kind = reference.get("kind", "Gateway")
    if reference.get("group", GROUP) != GROUP or kind not in ("Gateway", "ListenerSet"):
        return ""
    return address(kind, reference.get("namespace") or namespace, reference.get("name", ""))


def link_of(obj: Object) -> str:
    """The next step to the controller: a set's Gateway, a Gateway's class, a class's controller."""
    spec = obj.get("spec") or {}
    if obj["kind"] == "ListenerSet":
        return parent_address(
            {**(spec.get("parentRef") or {}), "kind": "Gateway"}, namespace_of(obj)
        )
    if obj["kind"] == CLASSES.name:
        return str(spec.get("controllerName", ""))
    return address(CLASSES.name, None, spec.get("gatewayClassName", ""))


def unwanted(
    route: Object, entries: Iterable[Object], foreign: Foreign | None = None
) -> dict[str, str]:
    """Why each of these entries has no place on the route, by its parent's identity."""
    namespace, spec = namespace_of(route), route.get("spec") or {}
    named, found = spec.get("parentRefs") or [], {}
    for entry in entries:
        reference = entry.get("parentRef") or {}
        if not (
            reference in named
            or any(_agree(reference, each, namespace) for each in named)
            or spec.get("useDefaultGateways") == "All"
        ):
            found[identity(reference, namespace)] = "is not in its spec.parentRefs"
        elif foreign and (owner := foreign(parent_address(reference, namespace))):
            found[identity(reference, namespace)] = f"belongs to {owner}"
    return found


def _agree(one: Object, other: Object, namespace: str) -> bool:
    """Controllers may add a listener's name or port to a reference, or leave it out."""
    vague = {
        part: None for part in ("sectionName", "port") if not (one.get(part) and other.get(part))
    }
    return identity(one | vague, namespace) == identity(other | vague, namespace)
