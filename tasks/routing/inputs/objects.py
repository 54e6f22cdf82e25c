"""Reduces Nodes, Services and EndpointSlices to the model."""

import re
from collections.abc import Iterable

from tasks.routing.inputs.pods import canonical
from tasks.routing.model import services as model
from tasks.routing.model.services import (
    Endpoint,
    Node,
    Port,
    Service,
    ServicePort,
    Slice,
    family_of,
)
from tasks.runtime.values.objects import Object, annotations_of, dig, labels_of, name_of

_TARGET_TYPE = "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type"
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_CPU = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?)(m?)")
_NOTHING: Object = {}

UNAPPLIED = "it has not been applied, so it has no cluster IP or endpoints yet"


def read_node(obj: Object) -> Node:
    labels = labels_of(obj)
    conditions = dig(obj, "status", "conditions") or ()
    states = [c.get("status") in ("True", True) for c in conditions if c.get("type") == "Ready"]
    ready = any(states)
    return Node(
        name=name_of(obj),
        zone=labels.get(model.ZONE_LABEL) or "",
        kubelet=dig(obj, "status", "nodeInfo", "kubeletVersion") or "",
        cpu=_cores(dig(obj, "status", "allocatable", "cpu") or ""),
        worker=ready and not any(label in labels for label in _CONTROL_PLANE),
        silence=annotations_of(obj).get(model.SILENCE) or "",
        down=bool(states) and not ready,
        excluded=labels.get(model.EXCLUDED_LABEL, "false") != "false",
        addresses=tuple(each["address"] for each in dig(obj, "status", "addresses") or ()),
    )


def _cores(quantity: str) -> float:
    """Kubelets write whole or thousandth cores. Anything else counts as not reported."""
    match = _CPU.fullmatch(quantity)
    return float(match[1]) / (1000 if match[2] else 1) if match else 0.0


def read_service(obj: Object, namespace: str) -> Service:
    spec, annotations = obj.get("spec") or {}, annotations_of(obj)
    unproxied, ports = _why_unproxied(obj, spec), spec.get("ports") or ()
    ingress = dig(obj, "status", "loadBalancer", "ingress") or ()
    ips = [*_cluster_ips(spec), *(spec.get("externalIPs") or ()), *(e.get("ip") for e in ingress)]
    selector = (spec.get("selector") or {}).items()
    return Service(
        namespace=namespace,
        name=name_of(obj),
        uid=obj["metadata"].get("uid") or "",
        version=obj["metadata"].get("resourceVersion") or "",
        type=spec.get("type") or "ClusterIP",
        ports=() if unproxied else tuple(_ports(obj, spec)),
        unproxied=unproxied,
        has_headless_label=model.HEADLESS_LABEL in labels_of(obj),
        headless="None" in ips,
        selector=tuple((key, value or "") for key, value in selector),
        declared=tuple(
            ServicePort(
                port.get("name") or "",
                port.get("protocol") or "TCP",
                port["port"],
                port.get("targetPort") or port["port"],
            )
            for port in ports
        ),
        publishes_unready=bool(spec.get("publishNotReadyAddresses")),
        external_name=(spec.get("type") == "ExternalName" and spec.get("externalName")) or "",
        addresses=tuple(canonical(ip) for ip in ips if ip),
        balanced=any(each.get("ip") or each.get("hostname") for each in ingress),
        balances_over_nodes=spec.get("type") == "LoadBalancer"
        and any(port.get("nodePort") for port in ports)
        and annotations.get(_TARGET_TYPE) != "ip",
        internal_local=spec.get("internalTrafficPolicy") == "Local",
        external_local=spec.get("externalTrafficPolicy") == "Local",
        legacy_hints=annotations.get(model.LEGACY_HINTS),
        topology_mode=annotations.get(model.TOPOLOGY_MODE),
        distribution=spec.get("trafficDistribution") or "",
        silence=annotations.get(model.SILENCE) or "",
        unapplied=not (_cluster_ips(spec) or spec.get("type") == "ExternalName"),
    )


def _cluster_ips(spec: Object) -> list[str]:
    return [ip for ip in spec.get("clusterIPs") or [spec.get("clusterIP")] if ip]


def _why_unproxied(obj: Object, spec: Object) -> str:
    if spec.get("type") == "ExternalName":
        return f"it is an ExternalName, which DNS answers with {spec.get('externalName')}"
    if "None" in _cluster_ips(spec):
        return "it is headless, so DNS gives clients the endpoints' own addresses"
    if model.PROXY_NAME_LABEL in labels_of(obj):
        return f"it has the label {model.PROXY_NAME_LABEL}"
    return "" if _cluster_ips(spec) else UNAPPLIED


def _ports(obj: Object, spec: Object) -> Iterable[Port]:
    ingress = [each for each in dig(obj, "status", "loadBalancer", "ingress") or () if "ip" in each]
    addresses = (
        spec.get("externalIPs") or (),
        [each["ip"] for each in ingress if each.get("ipMode") != "Proxy"],
        [each["ip"] for each in ingress if each.get("ipMode") == "Proxy"],
    )
    for cluster_ip in _cluster_ips(spec):
        family = family_of(cluster_ip)
        external, balancer, proxied = (
            tuple(ip for ip in ips if ip and family_of(ip) == family) for ips in addresses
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


def read_slice(obj: Object) -> Slice:
    name, labels = name_of(obj), labels_of(obj)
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
        ignored_label=model.HEADLESS_LABEL if model.HEADLESS_LABEL in labels else "",
        has_proxy_name=model.PROXY_NAME_LABEL in labels,
        manager=labels.get("endpointslice.kubernetes.io/managed-by") or "",
    )


def _endpoint(raw: Object, slice_name: str) -> Endpoint:
    ip, conditions, hints = raw["addresses"][0], raw.get("conditions") or _NOTHING, raw.get("hints")
    target = raw.get("targetRef") or _NOTHING
    if target.get("kind") not in (None, "Pod"):
        target = _NOTHING
    return Endpoint(
        canonical(ip),
        conditions.get("ready") is not False,
        conditions.get("serving") is not False,
        conditions.get("terminating") is True,
        raw.get("nodeName") or "",
        raw.get("zone") or "",
        _names(hints.get("forZones")) if hints else (),
        _names(hints.get("forNodes")) if hints else (),
        target.get("name") or "",
        slice_name,
        target.get("namespace") or "",
    )


def _names(hints: list[Object] | None) -> tuple[str, ...]:
    return tuple({hint["name"]: None for hint in hints}) if hints else ()
