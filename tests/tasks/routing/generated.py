"""A seeded cluster of IPv4, IPv6 and dual-stack Services in every state that affects routing."""

import random

from tasks.routing.model.services import LEGACY_HINTS, TOPOLOGY_MODE
from tests.tasks.routing.objects import endpoint, endpoint_slice, node, service

ZONES = {"a": "zone-a", "a2": "zone-a", "b": "zone-b", "x": ""}
FAMILIES = (["IPv4"], ["IPv6"], ["IPv4", "IPv6"], ["IPv6", "IPv4"])
SERVICE_RANGES = "10.96.0.0/16,fd00:96::/112"


def generate(seed, count, version="v1.34.3"):
    """Copies of an address never conflict, since no recording could say which one wins."""
    rng = random.Random(seed)
    objects = [node(name, zone, version) for name, zone in ZONES.items()]
    for number in range(1, count + 1):
        made = _service(rng, number)
        objects.append(made)
        for family in ("IPv4", "IPv6"):
            if rng.random() < (0.92 if family in made["spec"]["ipFamilies"] else 0.3):
                objects += _slices(rng, number, family, made)
    return objects


def _ip(family, network, number, host=1):
    if family == "IPv4":
        return f"10.{network}.{number}.{host}"
    return f"fd00:{network}::{number:x}" if network == 96 else f"fd00:{network}:{number:x}::{host}"


def _service(rng, number):
    families, kind = rng.choice(FAMILIES), rng.choice(["ClusterIP", "NodePort", "LoadBalancer"])
    ports = [{"name": "http", "port": 80, "protocol": "TCP"}]
    ports += [{"name": "dns", "port": 53, "protocol": "UDP"}] * (rng.random() < 0.3)
    cluster_ips = [_ip(family, 96, number) for family in families]
    spec = {
        "type": kind,
        "ports": ports,
        "selector": None,
        "ipFamilies": families,
        "ipFamilyPolicy": "RequireDualStack" if len(families) == 2 else "SingleStack",
        "clusterIP": cluster_ips[0],
        "clusterIPs": cluster_ips,
        "internalTrafficPolicy": rng.choice(["Cluster", "Cluster", "Local"]),
    }
    if rng.random() < 0.3:
        spec["externalIPs"] = [_ip(family, 50, number) for family in rng.choice(FAMILIES)]
    if kind != "ClusterIP" or "externalIPs" in spec:
        spec["externalTrafficPolicy"] = rng.choice(["Cluster", "Local"])
    if kind == "LoadBalancer":
        spec["allocateLoadBalancerNodePorts"] = rng.random() < 0.5
        spec["ingress"] = [
            {"ip": _ip(family, 60, number), "ipMode": rng.choice(["VIP", "VIP", "Proxy"])}
            for family in rng.choice(FAMILIES)
        ]
    annotation = rng.choice([None, LEGACY_HINTS, TOPOLOGY_MODE])
    annotations = annotation and {annotation: rng.choice(["Auto", "Auto", "Disabled", "Other"])}
    return service(f"svc-{number:03}", annotations=annotations, **spec)


def _slices(rng, number, family, owner):
    states = rng.choice([["ready"], ["ready"] * 3 + ["unready", "draining"], ["draining", "gone"]])
    zone_hints, node_hints = rng.choice([0, 0.7, 1, 1]), rng.choice([0, 0, 0.7, 1])
    endpoints = [
        endpoint(
            _ip(family, 1, number, host),
            on := rng.choice(list(ZONES)),
            rng.choice(states),
            zones=[ZONES[on] or "zone-c"] * (rng.random() < zone_hints),
            nodes=[on] * (rng.random() < node_hints),
        )
        for host in range(1, rng.choice([1, 2, 3, 4, 5, 7]))
    ]
    groups = [endpoints[::2], endpoints[1::2] + endpoints[:1] * (rng.random() < 0.2)]
    name = owner["metadata"]["name"]
    return [
        endpoint_slice(
            *group,
            name=f"{name}-{family.lower()}-{index}",
            owner=name,
            addressType=family,
            ports=[{**port, "port": 8000 + port["port"]} for port in owner["spec"]["ports"]],
        )
        for index, group in enumerate(groups)
    ]
