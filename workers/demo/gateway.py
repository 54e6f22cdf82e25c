"""The demo's gateway scene: publish, see an overwritten status restored, and check a route."""

from typing import Any

import orjson
import yaml

from tasks.gateway.kinds import CLASSES, GATEWAYS, KINDS
from tasks.runtime.values.objects import SERVICES, Object, dig, name_of, uid_of
from workers.demo.stage import Scene, Stage

_CONTROLLER = "example.com/edge"
_NAMESPACE = "storefront"
_FILE = "statuses.yaml"
_ROUTES = KINDS["HTTPRoute"].resource
_COLUMNS = (
    "custom-columns=ROUTE:.metadata.name,CONTROLLERS:.status.parents[*].controllerName,"
    "ACCEPTED:.status.parents[*].conditions[0].status"
)
_REDIRECT = {"filters": [{"type": "RequestRedirect", "requestRedirect": {"scheme": "https"}}]}
_OVERWRITE = {
    "parentRef": {"name": "sidecars"},
    "controllerName": "example.org/mesh",
    "conditions": [
        {
            "type": "Accepted",
            "status": "True",
            "reason": "Accepted",
            "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }
    ],
}


def _named(name: str, spec: Object) -> Object:
    return {"metadata": {"name": name, "namespace": _NAMESPACE}, "spec": spec}


def _verdict(obj: Object, **status: Any) -> Object:
    return {
        "kind": obj["kind"],
        "namespace": _NAMESPACE,
        "name": name_of(obj),
        "uid": uid_of(obj),
        "observedGeneration": obj["metadata"]["generation"],
        **status,
    }


def _true(*types: str) -> list[Object]:
    return [{"type": each, "status": "True", "reason": each} for each in types]


def _prepare(stage: Stage) -> dict[str, Any]:
    kube = stage.kube
    stage.add_namespace(_NAMESPACE)
    owner = {"controllerName": _CONTROLLER}
    kube.create(CLASSES.resource, {"metadata": {"name": "edge"}, "spec": owner})
    balancer = {"type": "LoadBalancer", "ports": [{"port": 80}]}
    service = kube.create(SERVICES, _named("edge", balancer))
    assigned = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.10"}]}}}
    kube.patch(SERVICES, service, assigned, subresource="status")
    listeners = [{"name": "http", "port": 80, "protocol": "HTTP"}]
    spec = {"gatewayClassName": "edge", "listeners": listeners}
    objects = [
        _verdict(
            kube.create(GATEWAYS.resource, _named("edge", spec)),
            conditions=_true("Accepted", "Programmed"),
            listeners=[{"name": "http", "attachedRoutes": 2, "conditions": _true("Programmed")}],
            service={"name": "edge"},
        )
    ]
    for name in ("cart", "web"):
        kube.create(SERVICES, _named(name, {"ports": [{"port": 80}]}))
        rule = {
            "matches": [{"path": {"value": f"/{name}"}}],
            "backendRefs": [{"name": name, "port": 80}],
        }
        route = kube.create(
            _ROUTES, _named(name, {"parentRefs": [{"name": "edge"}], "rules": [rule]})
        )
        parent = {"parentRef": {"name": "edge"}, "conditions": _true("Accepted", "ResolvedRefs")}
        objects.append(_verdict(route, parents=[parent]))
    document = {**owner, "revision": 1, "complete": True, "objects": objects}
    (stage.folder / _FILE).write_text(yaml.safe_dump(document, sort_keys=False))
    (stage.folder / "overwrite.json").write_bytes(
        orjson.dumps({"status": {"parents": [_OVERWRITE]}})
    )
    mistyped = {
        "kind": "HTTPRoute",
        **_named("search", {"parentRefs": [{"name": "egde"}], "rules": [_REDIRECT]}),
    }
    (stage.folder / "search.yaml").write_text(yaml.safe_dump(mistyped))
    return {"controllers": [_CONTROLLER]}


def _play(stage: Stage) -> None:
    def restored() -> bool:
        parents = dig(stage.kube.get(_ROUTES, _NAMESPACE, "web"), "status", "parents")
        return any(parent["controllerName"] == _CONTROLLER for parent in parents)

    stage.say("A controller publishes its verdicts on a Gateway and two routes.")
    stage.kubetend("gateway", "publish", "-f", _FILE)
    address = "custom-columns=GATEWAY:.metadata.name,ADDRESS:.status.addresses[*].value"
    stage.kubectl("get", "gateways", "-n", _NAMESPACE, "-o", address)
    stage.say("A careless second controller replaces the whole status of one route.")
    patch = ["--subresource=status", "--type=merge", "--patch-file=overwrite.json"]
    shown = r'jsonpath=web: {.status.parents[*].controllerName}{"\n"}'
    stage.kubectl("patch", "httproute", "web", "-n", _NAMESPACE, *patch, "-o", shown)
    stage.wait_until("the status to be restored", restored)
    stage.say("The fleet has put our entry back, and kept the other controller's.")
    stage.kubectl("get", "httproutes", "-n", _NAMESPACE, "-o", _COLUMNS)
    stage.kubetend("gateway", "status")
    stage.say("A new route mistypes its Gateway. No controller would say so, but a check does.")
    stage.kubetend("gateway", "check", "-f", "search.yaml", "--live", expect=1)


SCENE = Scene(
    "Gateway: statuses that stay true",
    _prepare,
    _play,
    tips=["kubetend gateway status --all", f"kubectl get httproute web -n {_NAMESPACE} -o yaml"],
)
