"""What routing asks of the shared reader."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from tasks.routing.inputs import kinds
from tasks.routing.inputs.dump import Dump
from tasks.routing.inputs.inventory import Inventory
from tasks.runtime.errors import ApiError, Refused
from tasks.runtime.operation import Operation
from tasks.runtime.reading.manifests import Found
from tasks.runtime.reading.reader import Reader, Scopes
from tasks.runtime.values.objects import ENDPOINT_SLICES, EVENTS, PODS, Resource

_NUMEROUS = (PODS, ENDPOINT_SLICES)


class Reading:
    """Subscribes to `wanted`. Then let the reader read, and `finish`.

    With Pods come causes, and those cross namespaces: callers, policies, the DNS server. So other
    kinds are read everywhere, and Pods and slices wherever those show that they matter.
    """

    def __init__(self, reader: Reader, wanted: Sequence[Resource], scopes: Scopes = ()) -> None:
        self.inventory = Inventory()
        self.inventory.makers = reader.makers
        self.reader = reader
        self.dump = Dump(self.inventory, reader.namespace)
        self.subscription = reader.subscribe("routing", self._add, every_kind=True)
        self.inventory.coverage = self.subscription.coverage
        self._scopes = scopes = scopes or reader.chosen_scopes
        self._has_causes = PODS in wanted
        wide = [*scopes, *(reader.scopes if self._has_causes else ())]
        for resource in kinds.IN_FILES if reader.files else wanted:
            self.subscription.want([resource], scopes if resource in _NUMEROUS else wide)
        for cni, resources in (
            kinds.CNI_POLICIES.items() if self._has_causes and reader.kube else ()
        ):
            own = reader.subscribe("routing", partial(self._add_cni_policy, cni))
            own.want(resources, wide)
            self.inventory.cni_coverage[cni] = own.coverage

    def _add(self, found: Found) -> None:
        if self.reader.kube:
            self.inventory.add(found.obj)
        else:
            self.dump.add(found)

    def _add_cni_policy(self, cni: str, found: Found) -> None:
        namespaced = "namespace" in found.obj["metadata"]
        self.inventory.add_cni_policy(cni, found.obj, namespaced=namespaced)

    def finish(self, *, strict: bool = True) -> Operation[Inventory]:
        inventory, reader = self.inventory, self.reader
        yield from reader.read()
        if not reader.kube:
            self.dump.finish(strict=strict)
            return inventory
        if self._has_causes:
            if related := [n for n in self._related() if {n, None} & {*reader.scopes}]:
                self.subscription.want(_NUMEROUS, related)
                yield from reader.read()
            self._read_failures()
        if not inventory.nodes:
            with suppress(ApiError):
                version = reader.kube.read("read the version", "/version")
                inventory.server_version = version.get("gitVersion") or ""
        return inventory

    def _related(self) -> set[str]:
        """The namespaces whose pods those in scope depend on."""
        inventory, found = self.inventory, {"kube-system"}
        for call in inventory.calls():
            service = inventory.services.get(call.target)
            if service and (call.caller.namespace in self._scopes or not call.caller.namespace):
                found |= {each.namespace for each in inventory.aliases(service)}
        return found

    def _read_failures(self) -> None:
        """Unlike a Deployment, these say only in Events why they cannot create a pod."""
        inventory = self.inventory
        for namespace in {
            namespace
            for (namespace, _), each in inventory.workloads.items()
            if each.kind != "Deployment" and each.wanted and inventory.knows("Pod", namespace)
            if not inventory.pods_in(namespace).matching(each.template.labels.items())
        }:
            with self.subscription.trying("list", EVENTS, namespace) as kube:
                for event in (
                    kube.list(EVENTS, namespace, fields="reason=FailedCreate") if kube else ()
                ):
                    inventory.add(event)

    def require(self, resources: Sequence[Resource], scopes: Scopes = ()) -> None:
        """For an answer that would be wrong, and not merely partial, without them."""
        for resource in resources if self.reader.kube else ():
            for scope in scopes or self.reader.chosen_scopes:
                if gap := self.inventory.coverage.gap(resource.kind, scope):
                    raise Refused(f"This needs the {gap.what}. {gap.why} {gap.action}")
