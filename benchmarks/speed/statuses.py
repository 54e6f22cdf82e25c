"""The routes, and the status that every contender writes. Each run has a message of its own."""

import time
from typing import Any

Object = dict[str, Any]

CONTROLLER = "example.com/edge"
GROUP = "gateway.networking.k8s.io"
SERVICE = "web"
PARENT = {"group": GROUP, "kind": "Gateway", "name": "edge"}


def route(namespace: str, index: int) -> Object:
    name = f"route-{index:05}"
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
        "backendRefs": [{"name": SERVICE, "port": 80}],
    }
    return {
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"parentRefs": [PARENT], "hostnames": [f"{name}.example.com"], "rules": [rule]},
    }


def conditions(message: str) -> list[Object]:
    return [
        {"type": sort, "status": "True", "reason": sort, "message": message}
        for sort in ("Accepted", "ResolvedRefs")
    ]


def parents(message: str) -> list[Object]:
    stamp = {"observedGeneration": 1, "lastTransitionTime": "2026-01-01T00:00:00Z"}
    stamped = [{**condition, **stamp} for condition in conditions(message)]
    return [{"parentRef": PARENT, "controllerName": CONTROLLER, "conditions": stamped}]


def message_of(obj: Object) -> str:
    entries = obj.get("status", {}).get("parents")
    return str(entries[0]["conditions"][0]["message"]) if entries else ""


def document(routes: list[Object], message: str) -> Object:
    """The same statuses, as `kubetend gateway publish` takes them."""
    objects = [
        {
            "kind": "HTTPRoute",
            **{key: each["metadata"][key] for key in ("namespace", "name", "uid")},
            "observedGeneration": 1,
            "parents": [{"parentRef": PARENT, "conditions": conditions(message)}],
        }
        for each in routes
    ]
    revision = time.time_ns() // 10**6
    return {
        "controllerName": CONTROLLER,
        "revision": revision,
        "complete": True,
        "objects": objects,
    }
