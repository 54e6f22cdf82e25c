"""Reduces API objects to the model, one at a time, so that no list need be kept whole."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from tasks.routing import model
from tasks.routing.inputs import derived, objects
from tasks.routing.inputs.pods import read_pod
from tasks.routing.model import Endpoint, Node, Service, Slice
from tasks.routing.pods import Pod, PodIndex
from tasks.routing.policies.model import NetworkPolicy, read_policy
from tasks.routing.policies.rules import Policies
from tasks.runtime.objects import Object, dig, labels_of, name_of, namespace_of

_AGENTS = {"cilium": "Cilium", "calico-node": "Calico", "kube-proxy": "kube-proxy"}


class Inventory:
    """An object that is added twice counts once, as it was last seen. Add all before asking."""

    def __init__(self, found: Iterable[Object] = ()) -> None:
        self.nodes: dict[str, Node] = {}
        self.services: dict[tuple[str, str], Service] = {}
        self._slices: dict[tuple[str, str], dict[str, Slice]] = defaultdict(dict)
        self.elsewhere: dict[tuple[str, str], Service] = {}  # read only as ExternalNames' targets
        self.pods: dict[tuple[str, str], Pod] = {}
        self.namespaces: dict[str, dict[str, str]] = {}  # their labels
        self.other_policies: set[str] = set()  # who has policy kinds that are not evaluated
        self.derived_from: set[str] = set()  # the kinds that stand in for slices
        self.why_unread = "the dump has none"
        self._policies: dict[tuple[str, str], NetworkPolicy] = {}
        self._ingresses: dict[tuple[str, str], list[tuple[str, int | str]]] = {}
        self._idle: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
        self._from_endpoints: dict[tuple[str, str], list[Slice]] = {}
        self._derived: dict[tuple[str, str], list[Slice]] = {}
        self._covered: set[tuple[str, str | None]] = set()
        for obj in found:
            self.add(obj)

    def add(self, obj: Object) -> None:
        key = namespace, name = namespace_of(obj) or "default", name_of(obj)
        match obj["kind"]:
            case "Pod":
                self.pods[key] = read_pod(obj, namespace)
            case "Node":
                self.nodes[name] = objects.read_node(obj)
            case "Service":
                self.services[key] = objects.read_service(obj, namespace)
            case "EndpointSlice" if owner := labels_of(obj).get(model.SERVICE_LABEL):
                self._slices[namespace, owner][name] = objects.read_slice(obj)
            case "Endpoints":
                self._from_endpoints[key] = derived.from_endpoints(obj)
            case "Namespace":
                self.namespaces[name] = labels_of(obj)
            case "NetworkPolicy":
                self._policies[key] = read_policy(obj, namespace)
            case "Ingress":
                self._ingresses[key] = objects.read_backends(obj)
            case "Deployment" | "StatefulSet" if dig(obj, "spec", "replicas") == 0:
                labels = dig(obj, "spec", "template", "metadata", "labels") or {}
                self._idle[namespace][f"{obj['kind']} {name}"] = labels

    def cover(self, kind: str, namespace: str | None) -> None:
        """Every object of that kind has been added, in the namespace or, with None, anywhere."""
        self._covered.add((kind, namespace))

    def knows(self, kind: str, namespace: str | None) -> bool:
        return (kind, None) in self._covered or (kind, namespace) in self._covered

    def derive_slices(self) -> None:
        for key, service in self.services.items():
            if key in self._from_endpoints:
                self._derived[key] = self._from_endpoints[key]
                self.derived_from.add("Endpoints")
            elif service.selector and self.knows("Pod", service.namespace):
                pods = self.pods_in(service.namespace).matching(service.selector)
                self._derived[key] = derived.from_pods(service, pods)
                self.derived_from.add("Pods")

    def slices_of(self, service: Service) -> list[Slice]:
        key = service.namespace, service.name
        slices = self._slices.get(key, {})
        return [slices[name] for name in sorted(slices)] or self._derived.get(key, [])

    def endpoints_unknown(self, service: Service) -> bool:
        return bool(self.derived_from and service.ports) and not self.slices_of(service)

    def depends_on_nodes(self, service: Service) -> bool:
        endpoints = (e for each in self.slices_of(service) for e in each.endpoints)
        local = service.internal_local or service.external_local
        return local or any(e.for_zones or e.for_nodes for e in endpoints)

    def pods_in(self, namespace: str) -> PodIndex:
        return self._pod_indexes.get(namespace) or PodIndex(())

    def selected(self, service: Service) -> list[Pod]:
        """The pods of its selector that have not ended and are not being deleted."""
        return [p for p in self.pods_in(service.namespace).matching(service.selector) if p.live]

    def behind(self, service: Service, endpoint: Endpoint) -> Pod:
        """The endpoint's pod, or else its bare address."""
        found = self.pods.get((endpoint.pod_namespace or service.namespace, endpoint.pod))
        if found:
            return found
        ip = endpoint.address
        return Pod("", ip, {}, (ip,))

    def scaled_to_zero(self, service: Service) -> str | None:
        idle, wanted = self._idle.get(service.namespace, {}), set(service.selector)
        return next((name for name, labels in idle.items() if wanted <= labels.items()), None)

    @cached_property
    def _pod_indexes(self) -> dict[str, PodIndex]:
        by_namespace = defaultdict(list)
        for pod in self.pods.values():
            by_namespace[pod.namespace].append(pod)
        return {namespace: PodIndex(pods) for namespace, pods in by_namespace.items()}

    @cached_property
    def served(self) -> set[str]:
        """The keys of the pods that some Service selects."""
        return {pod.key for service in self.services.values() for pod in self.selected(service)}

    @cached_property
    def policies(self) -> Policies:
        return Policies(self._policies.values(), self.namespaces)

    @cached_property
    def backends(self) -> dict[tuple[str, str], list[tuple[str, int | str]]]:
        """For each Service, the Ingresses that send to it, each with the port."""
        found = defaultdict(list)
        for (namespace, ingress), backends in self._ingresses.items():
            for service, port in backends:
                found[namespace, service].append((ingress, port))
        return found

    @cached_property
    def cnis(self) -> set[str]:
        """The network's agents that show themselves, kube-proxy among them."""
        names = {p.labels.get("k8s-app") or p.labels.get("component") for p in self.pods.values()}
        return {agent for name, agent in _AGENTS.items() if name in names} | self.other_policies

    def in_namespace(self, namespace: str | None) -> list[Service]:
        return [self.services[key] for key in sorted(self.services) if namespace in (None, key[0])]
