"""What an answer did not look at, or could not know."""

from collections.abc import Collection, Iterator, Sequence

from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model import Service
from tasks.routing.nodes import Nodes
from tasks.routing.wording import listed

_PLURALS = {"Pod": "Pods", "NetworkPolicy": "NetworkPolicies", "Ingress": "Ingresses"}


def on_routes(inventory: Inventory, services: Sequence[Service], nodes: Nodes) -> Iterator[str]:
    if nodes.assumed:
        left = listed(service.key for service in services if inventory.depends_on_nodes(service))
        unchecked = f" Local policies and hints were not checked for {left}." if left else ""
        yield f"Did not look at Nodes: {inventory.why_unread}.{unchecked}"
    yield from nodes.version_notes()
    if inventory.derived_from:
        yield (
            f"The dump has no EndpointSlices, so endpoints were worked out from its "
            f"{listed(sorted(inventory.derived_from))}. Hints and stale slices cannot be seen."
        )
    if unknown := [service.key for service in services if inventory.endpoints_unknown(service)]:
        yield f"The dump does not show the endpoints of {listed(unknown)}."
    if "Cilium" in inventory.cnis and "kube-proxy" not in inventory.cnis:
        yield (
            "Cilium is installed and no kube-proxy pod was seen, so Cilium may have replaced "
            "kube-proxy, whose rules these are. See KubeProxyReplacement in `cilium-dbg status`."
        )


def on_causes(inventory: Inventory, namespaces: Collection[str]) -> Iterator[str]:
    unread = []
    for kind, name in _PLURALS.items():
        if lacking := sorted(each for each in namespaces if not inventory.knows(kind, each)):
            where = "" if len(lacking) == len(namespaces) else f" in {listed(lacking)}"
            unread.append(name + where)
    if inventory.policies.all and not inventory.namespaces:
        unread.append("the labels of Namespaces")
    if unread:
        yield f"Did not look at {listed(unread, 4)}: {inventory.why_unread}."
    yield from _other_policies(inventory)


def on_policies(inventory: Inventory) -> Iterator[str]:
    if not inventory.policies.all:
        yield "No NetworkPolicy was found, so everything is allowed."
    elif not inventory.namespaces:
        yield f"Did not look at the labels of Namespaces: {inventory.why_unread}."
    yield from _other_policies(inventory)


def _other_policies(inventory: Inventory) -> Iterator[str]:
    if owners := inventory.other_policies | (inventory.cnis - {"kube-proxy"}):
        yield (
            f"The policy kinds of {listed(sorted(owners))} are not evaluated, which puts answers "
            "about policies in doubt: they may allow or deny more."
        )
