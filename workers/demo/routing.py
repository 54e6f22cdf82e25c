"""The routing scene: a Local policy makes one node a black hole."""

from typing import Any

from tasks.routing.model.services import SERVICE_LABEL, SILENCE, ZONE_LABEL
from tasks.runtime.values.objects import (
    ENDPOINT_SLICES,
    EVENTS,
    NODES,
    PODS,
    SERVICES,
    Object,
    Resource,
)
from workers.demo.stage import Scene, Stage
from workers.sandbox.kubelet import READY

_NAMESPACE = "logging"
_SERVICE = "collector"
_ZONES = {"node-a": "zone-a", "node-b": "zone-b", "node-c": "zone-c"}
_ACCOUNTS = Resource("", "v1", "serviceaccounts", "ServiceAccount")


def _prepare(stage: Stage) -> dict[str, Any]:
    kube, labels = stage.kube, {"app": _SERVICE}
    version = kube.read("read the version", "/version")["gitVersion"]
    stage.add_namespace(_NAMESPACE)
    stage.wait_until("a ServiceAccount", lambda: kube.find(_ACCOUNTS, _NAMESPACE, "default"))
    for node, zone in _ZONES.items():
        status = {
            "nodeInfo": {"kubeletVersion": version},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        metadata: Object = {"name": node, "labels": {ZONE_LABEL: zone}}
        kube.create(NODES, {"metadata": metadata, "status": status})
        metadata = {
            "namespace": _NAMESPACE,
            "name": f"{_SERVICE}-{node[-1]}",
            "labels": labels,
            "annotations": {READY: str(node != "node-c").lower()},
        }
        containers = [{"name": _SERVICE, "image": "example.com/collector"}]
        kube.create(
            PODS, {"metadata": metadata, "spec": {"nodeName": node, "containers": containers}}
        )
    stage.wait_until(
        "the pods to run",
        lambda: all(pod["status"].get("podIP") for pod in kube.list(PODS, _NAMESPACE)),
    )
    spec = {
        "selector": labels,
        "ports": [{"name": "otlp", "port": 4317}],
        "internalTrafficPolicy": "Local",
    }
    kube.create(SERVICES, {"metadata": {"namespace": _NAMESPACE, "name": _SERVICE}, "spec": spec})
    stage.wait_until("the Service's endpoints", lambda: _endpoint_count(stage) == len(_ZONES))
    # The sandbox's API server listens on loopback, which no EndpointSlice may name.
    own_service = kube.get(SERVICES, "default", "kubernetes")
    kube.patch(SERVICES, own_service, {"metadata": {"annotations": {SILENCE: "no-slices"}}})
    return {"interval": "30s"}


def _endpoint_count(stage: Stage) -> int:
    slices = stage.kube.list(ENDPOINT_SLICES, _NAMESPACE, labels=f"{SERVICE_LABEL}={_SERVICE}")
    return sum(len(each.get("endpoints") or ()) for each in slices)


def _play(stage: Stage) -> None:
    stage.say(
        "A log collector runs on each node, behind a Service with internalTrafficPolicy: Local."
    )
    stage.kubectl("get", "endpointslices", "-n", _NAMESPACE)
    stage.say("That looks healthy, yet clients on one node time out.")
    stage.kubetend("routing", "explain", _SERVICE, "-n", _NAMESPACE)
    stage.say("The fleet's periodic audit has found it too, and told the Service once.")
    selector = "reason=InternalLocalDrop"
    stage.wait_until(
        "the audit's Event", lambda: list(stage.kube.list(EVENTS, _NAMESPACE, fields=selector))
    )
    columns = "custom-columns=TYPE:.type,REASON:.reason,SERVICE:.involvedObject.name"
    stage.kubectl("get", "events", "-n", _NAMESPACE, "--field-selector", selector, "-o", columns)


SCENE = Scene(
    "Routing: explain a black hole",
    _prepare,
    _play,
    tips=("kubetend routing audit -A", f"kubetend routing table -n {_NAMESPACE}"),
)
