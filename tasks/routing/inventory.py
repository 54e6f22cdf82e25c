"""Reduces API objects to the model, one at a time, so that no list need be kept whole."""

import re
from collections import defaultdict
from collections.abc import Iterable
from ipaddress import IPv6Address

from tasks.routing import model
from tasks.routing.model import Endpoint, Node, Port, Service, Slice
from tasks.runtime.objects import Object, annotations_of, dig, labels_of, name_of, namespace_of

_HANDS_OFF = ("service.kubernetes.io/service-proxy-name", "service.kubernetes.io/headless")
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_CPU = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?)(m?)")
_NOTHING: Object = {}


class Inventory:
    """An object that is added twice counts once, as it was last seen."""

    def __init__(self, objects: Iterable[Object] = ()) -> None:
        self.nodes: dict[str, Node] = {}
        self.services: dict[tuple[str, str], Service] = {}
        self._slices: dict[tuple[str, str], dict[str, Slice]] = defaultdict(dict)
        for obj in objects:
            self.add(obj)

    def add(self, obj: Object) -> None:
        namespace, name = namespace_of(obj) or "default", name_of(obj)
        if obj["kind"] == "Node":
            self.nodes[name] = _node(obj)
        elif obj["kind"] == "Service":
            self.services[namespace, name] = _service(obj, namespace)
        elif owner := labels_of(obj).get(model.SERVICE_LABEL):
            self._slices[namespace, owner][name] = _slice(obj)

    def slices_of(self, service: Service) -> list[Slice]:
        slices = self._slices.get((service.namespace, service.name), {})
        return [slices[name] for name in sorted(slices)]

    def in_namespace(self, namespace: str | None) -> list[Service]:
        return [self.services[key] for key in sorted(self.services) if namespace in (None, key[0])]


def _node(obj: Object) -> Node:
    labels = labels_of(obj)
    conditions = dig(obj, "status", "conditions") or ()
    ready = any(c.get("type") == "Ready" and c.get("status") == "True" for c in conditions)
    return Node(
        name=name_of(obj),
        zone=labels.get(model.ZONE_LABEL) or "",
        kubelet=dig(obj, "status", "nodeInfo", "kubeletVersion") or "",
        cpu=_cores(dig(obj, "status", "allocatable", "cpu") or ""),
        worker=ready and not any(label in labels for label in _CONTROL_PLANE),
        silence=annotations_of(obj).get(model.SILENCE) or "",
    )


def _cores(quantity: str) -> float:
    """Kubelets write whole or thousandth cores. Anything else counts as not reported."""
    match = _CPU.fullmatch(quantity)
    return float(match[1]) / (1000 if match[2] else 1) if match else 0.0


def _service(obj: Object, namespace: str) -> Service:
    spec, annotations = obj.get("spec") or {}, annotations_of(obj)
    unproxied = _why_unproxied(obj, spec)
    return Service(
        namespace=namespace,
        name=name_of(obj),
        uid=obj["metadata"].get("uid") or "",
        version=obj["metadata"].get("resourceVersion") or "",
        type=spec.get("type") or "ClusterIP",
        ports=() if unproxied else tuple(_ports(obj, spec)),
        unproxied=unproxied,
        has_selector=bool(spec.get("selector")),
        internal_local=spec.get("internalTrafficPolicy") == "Local",
        external_local=spec.get("externalTrafficPolicy") == "Local",
        legacy_hints=annotations.get(model.LEGACY_HINTS),
        topology_mode=annotations.get(model.TOPOLOGY_MODE),
        distribution=spec.get("trafficDistribution") or "",
        silence=annotations.get(model.SILENCE) or "",
    )


def _cluster_ips(spec: Object) -> list[str]:
    return [ip for ip in spec.get("clusterIPs") or [spec.get("clusterIP")] if ip]


def _why_unproxied(obj: Object, spec: Object) -> str:
    if spec.get("type") == "ExternalName":
        return f"it is an ExternalName, which DNS answers with {spec.get('externalName')}"
    if "None" in _cluster_ips(spec):
        return "it is headless, so DNS gives clients the endpoints' own addresses"
    if label := _hands_off_label(obj):
        return f"it has the label {label}"
    return "" if _cluster_ips(spec) else "it has no cluster IP"


def _hands_off_label(obj: Object) -> str:
    labels = labels_of(obj)
    return next((label for label in _HANDS_OFF if label in labels), "")


def _ports(obj: Object, spec: Object) -> Iterable[Port]:
    ingress = [each for each in dig(obj, "status", "loadBalancer", "ingress") or () if "ip" in each]
    addresses = (
        spec.get("externalIPs") or (),
        [each["ip"] for each in ingress if each.get("ipMode") != "Proxy"],
        [each["ip"] for each in ingress if each.get("ipMode") == "Proxy"],
    )
    for cluster_ip in _cluster_ips(spec):
        family = _family(cluster_ip)
        external, balancer, proxied = (
            tuple(ip for ip in ips if ip and _family(ip) == family) for ips in addresses
        )
        for port in spec.get("ports") or ():
            yield Port(
                name=port.get("name") or "",
                protocol=port.get("protocol") or "TCP",
                number=port["port"],
                family=family,
                cluster_ip=cluster_ip,
                node_port=port.get("nodePort") or 0,
                external_ips=external,
                balancer_ips=balancer,
                proxied_balancer_ips=proxied,
            )


def _family(ip: str) -> str:
    return "IPv6" if ":" in ip else "IPv4"


def _slice(obj: Object) -> Slice:
    name = name_of(obj)
    return Slice(
        name=name,
        version=obj["metadata"].get("resourceVersion") or "",
        family=obj["addressType"],
        ports={
            (port.get("name") or "", port.get("protocol") or "TCP"): port["port"]
            for port in obj.get("ports") or ()
            if port.get("port")
        },
        endpoints=[_endpoint(e, name) for e in obj.get("endpoints") or () if e.get("addresses")],
        ignored_label=_hands_off_label(obj),
    )


def _endpoint(raw: Object, slice_name: str) -> Endpoint:
    ip, conditions, hints = raw["addresses"][0], raw.get("conditions") or _NOTHING, raw.get("hints")
    return Endpoint(
        str(IPv6Address(ip)) if ":" in ip else ip,  # one address has many spellings
        conditions.get("ready") is not False,
        conditions.get("serving") is not False,
        conditions.get("terminating") is True,
        raw.get("nodeName") or "",
        raw.get("zone") or "",
        _names(hints.get("forZones")) if hints else (),
        _names(hints.get("forNodes")) if hints else (),
        (raw.get("targetRef") or _NOTHING).get("name") or "",
        slice_name,
    )


def _names(hints: list[Object] | None) -> tuple[str, ...]:
    return tuple({hint["name"]: None for hint in hints}) if hints else ()
