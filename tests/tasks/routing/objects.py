"""Builders of Nodes, Services and EndpointSlices, and of what routing makes of them."""

import json
import zlib

from tasks.routing.checks.audit import audit
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.services import SERVICE_LABEL, ZONE_LABEL
from tasks.routing.proxy.nodes import Nodes
from tasks.routing.queries.table import rows
from tests.support.fleet import invoke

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


def pod(name="web-1", labels=None, ports=(8080,), *, on="a", ready=True, namespace="shop", **more):
    """A port is a number, or a name, a number and perhaps a protocol. `more` is merged in."""
    declared = [
        dict(zip(("name", "containerPort", "protocol"), port, strict=False))
        if isinstance(port, tuple)
        else {"containerPort": port}
        for port in ports
    ]
    number = zlib.crc32(f"{namespace}/{name}".encode())
    parts = {
        "metadata": {"namespace": namespace, "name": name, "labels": labels or {"app": "web"}},
        "spec": {"nodeName": on, "containers": [{"name": "c", "image": "none", "ports": declared}]},
        "status": {
            "phase": "Running",
            "podIP": f"10.2.{number >> 8 & 255}.{number & 255}",
            "conditions": [{"type": "Ready", "status": str(ready)}],
        },
    }
    return {"apiVersion": "v1", "kind": "Pod"} | {k: v | more.get(k, {}) for k, v in parts.items()}


def policy(name="guard", selects=None, namespace="shop", **rules):
    """It isolates the directions that are given."""
    spec = {"podSelector": {"matchLabels": selects or {}}, **rules}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {**spec, "policyTypes": [direction.title() for direction in rules]},
    }


def pods_with(**labels):
    return {"podSelector": {"matchLabels": labels}}


def ingress(port, name="web", namespace="shop"):
    backend = {"service": {"name": name, "port": port}}
    path = {"path": "/", "pathType": "Prefix", "backend": backend}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"namespace": namespace, "name": "front"},
        "spec": {"rules": [{"http": {"paths": [path]}}]},
    }


def run(objects, *args):
    return invoke("routing", *args, "-f", "-", stdin=json.dumps(as_list(objects)))


def answer(objects, *args):
    result = run(objects, *args, "-o", "json")
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def as_list(objects):
    return {"apiVersion": "v1", "items": objects, "kind": "List", "metadata": {}}


def table_of(objects, minor=None):
    inventory = Inventory(objects)
    nodes = Nodes(inventory.nodes.values(), minor)
    return list(rows(inventory, inventory.in_namespace(None), nodes))


def audit_of(objects, minor=None):
    inventory = Inventory(objects)
    nodes = Nodes(inventory.nodes.values(), minor)
    return audit(inventory, inventory.in_namespace(None), nodes, overload=2.0).as_json()


def workload(
    name="web", labels=None, ports=(8080,), *, kind="Deployment", namespace="shop", **more
):
    """`more` goes into its spec, except for `status`."""
    made = pod(labels=labels or {"app": name}, ports=ports)
    labels, containers = made["metadata"]["labels"], made["spec"]["containers"]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name},
        "status": more.pop("status", {}),
        "spec": {"selector": {"matchLabels": labels}, "template": template, **more},
    }


def custom(api_version, kind, name="it", namespace=None, **spec):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def webhook(name="web", namespace="shop", port=80, **fields):
    hook = {
        "name": "guard.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": namespace, "name": name, "port": port}},
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": ["CREATE"],
                "resources": ["pods"],
            }
        ],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "guard"},
        "webhooks": [hook | fields],
    }


def findings_of(objects, *flags):
    """Each as one line, worst first."""
    return [
        f"{each['severity']} {each['code']} {each['subject']}: {each['message']}"
        for each in answer(objects, "audit", *flags)["findings"]
    ]


def assert_one(found, start, words=""):
    assert [(line[: len(start)], words in line) for line in found] == [(start, True)], found
