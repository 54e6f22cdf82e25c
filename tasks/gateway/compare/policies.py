"""Implementations' own policies: what each is attached to, and what it may provide."""

from collections import defaultdict
from collections.abc import Iterator

from tasks.gateway.check.inventory import Key
from tasks.gateway.compare.answers import (
    CLIENT_CERTIFICATE,
    LOGIN,
    PROTECTIONS,
    RATE_LIMIT,
    SOURCE_RANGE,
    Extension,
)
from tasks.gateway.kinds import GROUP
from tasks.runtime.values.objects import Object, dig

# Any other kind may provide anything. Without these, a policy for timeouts would hide a lost login.
_MAY_PROVIDE = {
    ("gateway.envoyproxy.io", "SecurityPolicy"): (LOGIN, SOURCE_RANGE),
    ("gateway.envoyproxy.io", "BackendTrafficPolicy"): (RATE_LIMIT,),
    ("gateway.envoyproxy.io", "ClientTrafficPolicy"): (CLIENT_CERTIFICATE, RATE_LIMIT),
    ("gateway.nginx.org", "ClientSettingsPolicy"): (),
    ("gateway.nginx.org", "ObservabilityPolicy"): (),
    ("gateway.nginx.org", "UpstreamSettingsPolicy"): (),
    ("networking.gke.io", "HealthCheckPolicy"): (),
}
_ANY = "*"


class Policies:
    def __init__(self) -> None:
        self._on: dict[Key, dict[Key, list[tuple[str, Extension]]]] = defaultdict(dict)
        self._targets: dict[Key, list[Key]] = {}  # of each policy, since a namesake replaces it

    def add(self, obj: Object, namespace: str) -> None:
        """Any object that names targets is one."""
        group, spec = str(obj.get("apiVersion")).rpartition("/")[0], obj.get("spec")
        if group == GROUP or "." not in group or not isinstance(spec, dict):
            return
        home = str(dig(obj, "metadata", "namespace") or namespace)
        key = Key(obj["kind"], home, str(dig(obj, "metadata", "name")))
        for target in self._targets.pop(key, ()):
            self._on[target].pop(key, None)
        extension = Extension(str(key), _MAY_PROVIDE.get((group, key.kind), PROTECTIONS))
        for field in ("targetRef", "targetRefs", "targetSelectors"):
            value = spec.get(field)
            for ref in value if isinstance(value, list) else [value]:
                if isinstance(ref, dict):
                    # Routes' labels are not kept, so a selector may take any of its kind.
                    name, section = str(ref.get("name") or _ANY), str(ref.get("sectionName") or "")
                    kind = str(ref.get("kind"))
                    is_wide = kind in ("GatewayClass", "Namespace")
                    target = Key(kind, "" if is_wide else str(ref.get("namespace") or home), name)
                    self._on[target].setdefault(key, []).append((section, extension))
                    self._targets.setdefault(key, []).append(target)

    def __bool__(self) -> bool:
        return bool(self._on)

    def on(self, target: Key, section: str = "") -> Iterator[Extension]:
        for key in (target, target._replace(name=_ANY)):
            for attached in self._on.get(key, {}).values():
                yield from (each for own, each in attached if own in ("", section))
