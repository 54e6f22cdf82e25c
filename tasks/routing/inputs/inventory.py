"""Reduces API objects to the model, one at a time, so that no list need be kept whole."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from tasks.routing.inputs import callers, derived, kinds, objects
from tasks.routing.inputs.pods import read_pod, read_workload
from tasks.routing.model.callers import Call
from tasks.routing.model.pods import Pod, PodIndex, Workload, for_templates
from tasks.routing.model.services import SERVICE_LABEL, Endpoint, Node, Service, Slice
from tasks.routing.model.wording import listed
from tasks.routing.policies.admin import AdminPolicy, read_admin_policy
from tasks.routing.policies.cnis import CniPolicy, read_cni_policy
from tasks.routing.policies.model import NetworkPolicy, read_policy
from tasks.routing.policies.rules import Policies
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.reading.coverage import Coverage
from tasks.runtime.reading.makers import Makers
from tasks.runtime.values.objects import (
    Object,
    annotations_of,
    dig,
    labels_of,
    name_of,
    namespace_of,
)
from tasks.runtime.values.refs import ObjectRef

_AGENTS = {
    "cilium": "Cilium",
    "calico-node": "Calico",
    "antrea-agent": "Antrea",
    "kube-proxy": "kube-proxy",
}
_CLUSTER_WIDE = {each.kind for each in kinds.IN_FILES if not each.namespaced}
_POLICY_KINDS = sorted({kind for _, kind in (*kinds.OWN, *kinds.OF_CNIS) if "Policy" in kind})
_NO_PODS = PodIndex(())


class Inventory:
    """An object that is added twice counts once, as it was last seen. Add all before asking."""

    def __init__(self, found: Iterable[Object] = ()) -> None:
        self.nodes: dict[str, Node] = {}
        self.services: dict[tuple[str, str], Service] = {}
        self.pods: dict[tuple[str, str], Pod] = {}
        self.workloads: dict[tuple[str, str], Workload] = {}  # under their templates' names
        self.failures: dict[tuple[str, str], str] = {}  # of workloads, as Events tell them
        self.namespaces: dict[str, dict[str, str]] = {}  # their labels
        self.ingress_classes: dict[str, str] = {}  # their controllers; "" is the default class
        self.server_version = ""
        self.derived_from: set[str] = set()  # the kinds that stand in for slices
        self.coverage = Coverage("routing")
        self.gaps: list[NotChecked] = []  # other than the coverage's
        self.cni_coverage: dict[str, Coverage] = {}  # of their policies, whose kinds' names clash
        self.of_files = False
        self.of_manifests = False  # then templates stand in for the pods
        self.makers = Makers()  # what may add to the manifests
        self._slices: dict[tuple[str, str], dict[str, Slice]] = defaultdict(dict)
        self._policies: dict[tuple[str, str], NetworkPolicy] = {}
        self._admin_policies: dict[ObjectRef, AdminPolicy] = {}
        self._cni_policies: dict[ObjectRef, list[CniPolicy]] = {}
        self._calls: dict[ObjectRef, list[Call]] = {}
        self._from_endpoints: dict[tuple[str, str], list[Slice]] = {}
        self._derived: dict[tuple[str, str], list[Slice]] = {}
        for obj in found:
            self.add(obj)

    def add(self, obj: Object) -> None:
        key = namespace, name = namespace_of(obj) or "default", name_of(obj)
        match kind := obj["kind"]:
            case "Pod":
                self.pods[key] = read_pod(obj, namespace)
            case "Node":
                self.nodes[name] = objects.read_node(obj)
            case "Service":
                self.services[key] = objects.read_service(obj, namespace)
            case "EndpointSlice" if owner := labels_of(obj).get(SERVICE_LABEL):
                self._slices[namespace, owner][name] = objects.read_slice(obj)
            case "Endpoints":
                self._from_endpoints[key] = derived.from_endpoints(obj)
            case "Namespace":
                self.namespaces[name] = labels_of(obj)
            case "NetworkPolicy":
                self._policies[key] = read_policy(obj, namespace)
            case "AdminNetworkPolicy" | "BaselineAdminNetworkPolicy" | "ClusterNetworkPolicy":
                self._admin_policies[ObjectRef(kind, "", name)] = read_admin_policy(obj)
            case "IngressClass":
                is_default = annotations_of(obj).get("ingressclass.kubernetes.io/is-default-class")
                for each in (name, "") if is_default == "true" else (name,):
                    self.ingress_classes[each] = str(dig(obj, "spec", "controller"))
            case "Event" if obj.get("reason") == "FailedCreate":
                about = obj["involvedObject"]
                owner = f"{str(about.get('kind')).lower()}/{about.get('name')}"
                self.failures[namespace, owner] = obj.get("message") or ""
            case _ if kind in kinds.WORKLOAD_KINDS and not _is_owned(obj):
                workload = read_workload(obj, namespace)
                self.workloads[namespace, workload.template.name] = workload
        if kind in callers.READERS:
            home = "" if kind in _CLUSTER_WIDE else namespace
            self._calls[ObjectRef(kind, home, name)] = callers.read_calls(obj, home)

    def add_cni_policy(self, cni: str, obj: Object, *, namespaced: bool) -> None:
        namespace = (namespace_of(obj) or "default") if namespaced else ""
        ref = ObjectRef(cni + obj["kind"], namespace, name_of(obj))
        self._cni_policies[ref] = read_cni_policy(cni, obj, namespace)

    def knows(self, kind: str, namespace: str | None) -> bool:
        return self.coverage.knows(kind, namespace)

    def unread(self, namespace: str | None) -> list[NotChecked]:
        """Where the namespace's own objects could be read, the others' make one line together."""
        gaps = self.coverage.not_checked()
        own = (
            {self.coverage.gap(each.kind, namespace) for each in kinds.IN_FILES}
            if namespace
            else set(gaps)
        )
        found = [*self.gaps, *(gap for gap in gaps if gap in own)]
        if beyond := [gap for gap in gaps if not (gap in own or gap.namespace)]:
            what = f"{listed((gap.what for gap in beyond), 20)} in other namespaces"
            why = "There is no right to list them."
            found.append(NotChecked("routing", what, why, "Grant `list` on them."))
        return found

    def derive_slices(self) -> None:
        for key, service in self.services.items():
            if key in self._from_endpoints:
                self._derived[key] = self._from_endpoints[key]
                self.derived_from.add("Endpoints")
            elif (
                service.selector and not service.unapplied and self.knows("Pod", service.namespace)
            ):
                pods = self.pods_in(service.namespace).matching(service.selector)
                self._derived[key] = derived.from_pods(service, pods)
                self.derived_from.add("Pods")

    def slices_of(self, service: Service) -> list[Slice]:
        key = service.namespace, service.name
        slices = self._slices.get(key, {})
        return [slices[name] for name in sorted(slices)] or self._derived.get(key, [])

    def endpoints_unknown(self, service: Service) -> bool:
        unread = self.derived_from or self.coverage.gap("EndpointSlice", service.namespace)
        return bool(unread and service.ports) and not self.slices_of(service)

    def depends_on_nodes(self, service: Service) -> bool:
        endpoints = (e for each in self.slices_of(service) for e in each.endpoints)
        local = service.internal_local or service.external_local
        return local or any(e.for_zones or e.for_nodes for e in endpoints)

    def pods_in(self, namespace: str) -> PodIndex:
        return self._pod_indexes.get(namespace) or _NO_PODS

    def selected(self, service: Service) -> list[Pod]:
        """The pods of its selector that have not ended and are not being deleted."""
        if service.unapplied and not self.of_manifests and (found := self.workloads_of(service)):
            return [workload.template for workload in found]
        selector = for_templates(service.selector) if self.of_manifests else service.selector
        return [pod for pod in self.pods_in(service.namespace).matching(selector) if pod.live]

    def workloads_of(self, service: Service) -> list[Workload]:
        templates = self.templates_in(service.namespace).matching(for_templates(service.selector))
        return [self.workloads[pod.namespace, pod.name] for pod in templates if not pod.of_job]

    def templates_in(self, namespace: str) -> PodIndex:
        return self._template_indexes.get(namespace) or _NO_PODS

    def why_unseen(self, namespace: str, name: str) -> str | None:
        """Why a Service that is not here may exist all the same."""
        makers = self.makers
        if why := makers.certain("Service", namespace, name) or makers.possible(
            "Service", namespace, name
        ):
            return why
        if self.knows("Service", namespace):
            return None
        return f"The Services of namespace {namespace} were not read."

    def why_pods_unseen(self, service: Service) -> str | None:
        """Why a manifest's pods may come from something that is not here."""
        namespace, makers = service.namespace, self.makers
        reasons = (
            *(makers.certain(kind, namespace, "") for kind in (*kinds.WORKLOAD_KINDS, "Pod")),
            *(
                makers.possible("Pod", namespace, name)
                for name in (service.name, *dict(service.selector).values())
            ),
            "" if self.knows("Pod", namespace) else f"The files run nothing in {namespace}.",
        )
        return next(filter(None, reasons), None)

    def skipped_policies(self, namespace: str) -> Iterator[str]:
        """Those that the files hold, and that could not be used."""
        for kind in _POLICY_KINDS if self.of_manifests else ():
            if why := self.makers.certain(kind, namespace, ""):
                yield f"A {kind} was passed over. {why}"

    def aliases(self, service: Service) -> Iterator[Service]:
        """The Service, then each that its externalName leads to, as far as they are known."""
        seen = set()
        found: Service | None = service
        while found and found.key not in seen:
            yield found
            seen.add(found.key)
            found = self.services.get(found.alias_of or ("", ""))

    def behind(self, service: Service, endpoint: Endpoint) -> Pod:
        """The endpoint's pod, or else its bare address."""
        found = self.pods.get((endpoint.pod_namespace or service.namespace, endpoint.pod))
        if found:
            return found
        ip = endpoint.address
        return Pod("", ip, {}, (ip,))

    def unread_policies(self, namespace: str) -> Iterator[str]:
        """Kinds of policy that may be in force there, and were not read."""
        coverages = [self.coverage.gap(each.kind) for each in kinds.ADMIN_POLICIES]
        for cni, resources in kinds.CNI_POLICIES.items():
            if coverage := self.cni_coverage.get(cni):
                coverages += [coverage.gap(each.kind, namespace) for each in resources]
            elif cni in self.cnis and not any(cni in each.name for each in self.policies.of_cnis):
                yield f"{cni} runs here, but none of its own policies was read."
        yield from (f"{gap.what} were not read. {gap.why}" for gap in coverages if gap)

    @cached_property
    def _pod_indexes(self) -> dict[str, PodIndex]:
        return _by_namespace(self.pods.values())

    @cached_property
    def _template_indexes(self) -> dict[str, PodIndex]:
        return _by_namespace(workload.template for workload in self.workloads.values())

    @cached_property
    def everywhere(self) -> PodIndex:
        """A pod of each workload that runs, and the templates of those that should."""
        running = [pod for index in self._pod_indexes.values() for pod in index.running_workloads]
        meant = [w.template for w in self.workloads.values() if w.wanted and not w.template.of_job]
        return PodIndex(running if self.of_manifests else running + meant)

    @cached_property
    def served(self) -> set[str]:
        """The keys of the pods and templates that some Service selects."""
        return {
            pod.key
            for service in {(s.namespace, s.selector): s for s in self.services.values()}.values()
            for pod in (*self.selected(service), *(w.template for w in self.workloads_of(service)))
        }

    @cached_property
    def policies(self) -> Policies:
        of_cnis = (each for found in self._cni_policies.values() for each in found)
        admin = self._admin_policies.values()
        return Policies(self._policies.values(), self.namespaces, admin, of_cnis)

    def calls(self) -> Iterator[Call]:
        yield from (call for found in self._calls.values() for call in found)
        for service in self.services.values():
            if service.alias_of:
                yield Call(service.ref, service.alias_of, silence=service.silence)

    @cached_property
    def cnis(self) -> set[str]:
        """The network's agents that show themselves, kube-proxy among them."""
        pods = [*self.pods.values(), *(workload.template for workload in self.workloads.values())]
        names = {pod.labels.get("k8s-app") or pod.labels.get("component") for pod in pods}
        return {agent for name, agent in _AGENTS.items() if name in names}

    def in_namespace(self, namespace: str | None) -> list[Service]:
        return [self.services[key] for key in sorted(self.services) if namespace in (None, key[0])]


def _is_owned(obj: Object) -> bool:
    """A Deployment's ReplicaSets and a CronJob's Jobs add nothing to their owner."""
    owners = {each.get("kind") for each in obj["metadata"].get("ownerReferences") or ()}
    return not owners.isdisjoint(("Deployment", "CronJob"))


def _by_namespace(pods: Iterable[Pod]) -> dict[str, PodIndex]:
    grouped = defaultdict(list)
    for pod in pods:
        grouped[pod.namespace].append(pod)
    return {namespace: PodIndex(found) for namespace, found in grouped.items()}
