"""Builders of Nodes, Services and EndpointSlices, and of what routing makes of them."""

from dataclasses import asdict

from tasks.routing.audit import audit
from tasks.routing.inventory import Inventory
from tasks.routing.model import SERVICE_LABEL, ZONE_LABEL
from tasks.routing.nodes import Nodes
from tasks.routing.table import rows

CONDITIONS = {
    "ready": {"ready": True, "serving": True, "terminating": False},
    "unready": {"ready": False, "serving": False, "terminating": False},
    "draining": {"ready": False, "serving": True, "terminating": True},
    "gone": {"ready": False, "serving": False, "terminating": True},
}


def node(name, zone="", version="v1.34.3", cpu="4", **metadata):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {ZONE_LABEL: zone} if zone else {}, **metadata},
        "status": {
            "allocatable": {"cpu": cpu},
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"kubeletVersion": version},
        },
    }


def three_nodes(version="v1.34.3"):
    return [node(name, f"zone-{name}", version) for name in "abc"]


def service(name="web", namespace="shop", annotations=None, ingress=(), **spec):
    defaults = {
        "clusterIP": "10.96.0.10",
        "selector": {"app": name},
        "ports": [{"name": "http", "port": 80}],
    }
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": namespace, "name": name, "annotations": annotations or {}},
        "spec": {**defaults, **spec},
        "status": {"loadBalancer": {"ingress": list(ingress)}},
    }


def endpoint(ip, on="a", state="ready", zones=(), nodes=()):
    """A number stands for 10.1.0.NUMBER."""
    hints = {"forZones": zones, "forNodes": nodes}
    return {
        "addresses": [ip if isinstance(ip, str) else f"10.1.0.{ip}"],
        "conditions": CONDITIONS[state],
        "nodeName": on,
        "zone": f"zone-{on}",
        "hints": {key: [{"name": n} for n in names] for key, names in hints.items() if names},
    }


def endpoint_slice(*endpoints, name="", owner="web", namespace="shop", **fields):
    return {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {
            "namespace": namespace,
            "name": name or f"{owner}-1",
            "labels": {SERVICE_LABEL: owner},
        },
        "addressType": "IPv4",
        "ports": [{"name": "http", "port": 8080}],
        "endpoints": list(endpoints),
        **fields,
    }


def as_list(objects):
    return {"apiVersion": "v1", "items": objects, "kind": "List", "metadata": {}}


def table_of(objects, minor=None):
    inventory = Inventory(objects)
    nodes = Nodes(inventory.nodes.values(), minor)
    return list(rows(inventory, inventory.in_namespace(None), nodes))


def audit_of(objects, minor=None):
    inventory = Inventory(objects)
    nodes = Nodes(inventory.nodes.values(), minor)
    return asdict(audit(inventory, inventory.in_namespace(None), nodes, overload=2.0))
