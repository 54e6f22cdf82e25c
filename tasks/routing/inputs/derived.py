"""Works out slices for a dump that has none, from its Endpoints or else its Pods."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tasks.routing.inputs.pods import canonical
from tasks.routing.model.pods import Pod
from tasks.routing.model.services import Endpoint, Service, Slice, family_of
from tasks.runtime.values.objects import Object, dig, name_of

_Member = tuple[dict[tuple[str, str], int], Endpoint]


def from_endpoints(obj: Object) -> list[Slice]:
    return _packed(f"{name_of(obj)} (from Endpoints)", _subsets(obj))


def from_pods(service: Service, pods: Sequence[Pod]) -> list[Slice]:
    return _packed(f"{service.name} (from Pods)", _members(service, pods))


def _subsets(obj: Object) -> Iterator[_Member]:
    for subset in obj.get("subsets") or ():
        ports = {
            (port.get("name") or "", port.get("protocol") or "TCP"): port["port"]
            for port in subset.get("ports") or ()
        }
        for field, ready in (("addresses", True), ("notReadyAddresses", False)):
            for raw in subset.get(field) or ():
                is_pod = dig(raw, "targetRef", "kind") == "Pod"
                endpoint = Endpoint(
                    canonical(raw["ip"]),
                    ready,
                    ready,
                    node=raw.get("nodeName") or "",
                    pod=(is_pod and dig(raw, "targetRef", "name")) or "",
                    pod_namespace=dig(raw, "targetRef", "namespace") or "",
                )
                yield ports, endpoint


def _members(service: Service, pods: Sequence[Pod]) -> Iterator[_Member]:
    for pod in pods:
        ports = {
            (port.name, port.protocol): number
            for port in service.declared
            if (number := pod.ports.number(port.protocol, port.target))
        }
        ready = service.publishes_unready or (pod.ready and not pod.terminating)
        for ip in () if pod.finished else pod.ips:
            yield ports, Endpoint(ip, ready, pod.ready, pod.terminating, pod.node, pod=pod.name)


def _packed(name: str, members: Iterator[_Member]) -> list[Slice]:
    alike = defaultdict(list)
    for ports, endpoint in members:
        alike[family_of(endpoint.address), tuple(ports.items())].append(
            endpoint._replace(slice=name)
        )
    slices = [
        Slice(name, "", family, dict(ports), found) for (family, ports), found in alike.items()
    ]
    return slices or [Slice(name, "", "IPv4", {}, [])]
