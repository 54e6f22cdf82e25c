"""Reads Ingresses and implementations' policies, beside what a check reads."""

from collections.abc import Iterator

from tasks.gateway.check.inventory import Key
from tasks.gateway.compare.controller import Controller, Standard
from tasks.gateway.compare.ingresses import Ingresses
from tasks.gateway.compare.nginx import Nginx
from tasks.gateway.compare.policies import Policies
from tasks.runtime.errors import BadInput, KubetendError
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.kube import Kube
from tasks.runtime.reading.manifests import Found
from tasks.runtime.reading.reader import Reader
from tasks.runtime.values.objects import INGRESSES, SERVICES, Resource
from tasks.runtime.values.text import did_you_mean, shorten

_CLASSES = Resource("networking.k8s.io", "v1", "ingressclasses", "IngressClass", False)
_GROUPS = {
    "Ingress": (INGRESSES.group, "extensions"),
    "IngressClass": (INGRESSES.group,),
    "Service": ("",),
}


class IngressReading:
    def __init__(self, reader: Reader, *, policies: bool = False) -> None:
        self.ingresses = Ingresses()
        self.policies = Policies()
        self._reader = reader
        self._undiscovered: list[NotChecked] = []
        self._own = reader.subscribe("gateway", self._add, every_kind=True)
        self._own.want((INGRESSES, _CLASSES, SERVICES))
        if policies and reader.kube:
            self._own.want(self._policy_kinds(reader.kube))

    def controllers(self, chosen: str | None = None) -> list[Controller]:
        """After the reader has read. One for each class, or only for the chosen one."""
        classes = self.ingresses.classes()
        if chosen and chosen not in (names := [each.name for each in classes if each.name]):
            hint = shorten(did_you_mean(chosen, names), 500)
            raise BadInput(f"No Ingress has the class {chosen}. {hint}")
        return [
            (Nginx if each.is_nginx else Standard)(each, self.ingresses)
            for each in classes
            if chosen in (None, each.name)
        ]

    def not_checked(self, *kinds: str) -> list[NotChecked]:
        """What the cluster would not show."""
        return (
            [*self._own.coverage.not_checked(*kinds), *self._undiscovered]
            if self._reader.kube
            else []
        )

    def left_out(self) -> list[str]:
        """A sentence for each Ingress that may exist, but is in no answer."""
        flaws = [
            f"{item.key} was left out: {text}" for item, text in self.ingresses.malformed.values()
        ]
        return flaws + [f"{gap.what}: {gap.why}" for gap in self.not_checked("Ingress")]

    def lacks(self, key: Key) -> bool:
        is_known = key.kind == "Service" and self._own.coverage.knows("Service", key.namespace)
        return is_known and key not in self.ingresses.services

    def _add(self, found: Found) -> None:
        obj, namespace = found.obj, self._reader.default_namespace
        version, groups = obj.get("apiVersion"), _GROUPS.get(obj["kind"], ())
        if groups and (not version or str(version).rpartition("/")[0] in groups):
            self.ingresses.add(obj, namespace, found.source or None, found.line or None)
        else:
            self.policies.add(obj, namespace)

    def _policy_kinds(self, kube: Kube) -> Iterator[Resource]:
        """By their names, since anyone may read discovery and few may list CRDs."""
        for group in kube.read("list the API groups", "/apis")["groups"]:
            name, seen = group["name"], set()
            if "." not in name or name.endswith(".k8s.io"):
                continue
            for offered in group["versions"]:
                try:
                    listed = kube.read(f"look up {name}", f"/apis/{offered['groupVersion']}")
                except KubetendError as error:
                    self._undiscovered.append(
                        NotChecked("gateway", f"Policies of {name}", str(error))
                    )
                    break
                for each in listed["resources"]:
                    kind = each["kind"]
                    is_policy = kind.endswith("Policy") and not kind.endswith("NetworkPolicy")
                    if is_policy and "list" in each["verbs"] and kind not in seen:
                        seen.add(kind)
                        yield Resource(
                            name, offered["version"], each["name"], kind, each["namespaced"]
                        )
