"""The tenants scene: a site is served at the host's edge, and a patrol repairs planted drift."""

import time
from typing import Any

from tasks.runtime import pause
from tasks.runtime.errors import KubetendError
from tasks.runtime.settings import Settings
from tasks.runtime.values.objects import (
    ENDPOINT_SLICES,
    INGRESSES,
    NAMESPACES,
    SERVICES,
    Object,
    dig,
    name_of,
)
from tasks.tenants import names
from workers.cli import render
from workers.demo.stage import Scene, Stage
from workers.sandbox.edge import POD_PORT, Edge

_TENANT = "acme"
_HOST_NAMESPACE = names.host_namespace(_TENANT, "default")
_SITE = "shop.acme.example"
_POD = "10.244.7.10"
_GREETING = "Welcome to acme's shop."


def _spec(host: str) -> Object:
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    return {"rules": [{"host": host, "http": {"paths": paths}}]}


def _prepare(stage: Stage) -> dict[str, Any]:
    tenant = stage.sandbox.add_api_server(_TENANT)
    tenant.wait()
    for name, host in (("shop", _SITE), ("grab", "login.bank.example")):
        metadata = {"name": name, "namespace": "default"}
        tenant.kube.create(INGRESSES, {"metadata": metadata, "spec": _spec(host)})
    metadata = {"name": "web", "namespace": "default"}
    ports = [{"port": 80, "targetPort": POD_PORT}]
    tenant.kube.create(SERVICES, {"metadata": metadata, "spec": {"ports": ports}})
    pods = {
        "metadata": {**metadata, "labels": {names.SERVICE_NAME: "web"}},
        "addressType": "IPv4",
        "ports": [{"port": POD_PORT}],
        "endpoints": [{"addresses": [_POD], "conditions": {"ready": True}}],
    }
    tenant.kube.create(ENDPOINT_SLICES, pods)
    marks = {names.CLUSTER: _TENANT, names.NAMESPACE: "default"}
    stage.kube.create(NAMESPACES, {"metadata": {"name": _HOST_NAMESPACE, "annotations": marks}})
    cluster = {"name": _TENANT, "kubeconfig": str(tenant.kubeconfig)}
    policy = {"domains": ["acme.example"], "endpoint_cidrs": ["10.244.7.0/24"]}
    return {"interval": "2s", "clusters": [cluster | policy]}


def _request(stage: Stage) -> None:
    try:
        edge = Edge(stage.sandbox.group, [_POD])
        edge.run_pod(_POD, _GREETING)
        edge.start_traefik(stage.sandbox.api, stage.sandbox.settings)
    except KubetendError as error:
        stage.say(f"No request is sent through the edge in this demo. {error}")
        return
    stage.wait_until("traefik to serve the shop", lambda: edge.get(_SITE).status == 200)
    stage.wait_until(
        "traefik to give the copy its address",
        lambda: dig(stage.kube.get(INGRESSES, _HOST_NAMESPACE, "shop"), "status", "loadBalancer"),
    )
    replies = ((host, edge.get(host)) for host in (_SITE, "login.bank.example"))
    stage.say("A real traefik serves the host, in a network namespace. The pod is a stand-in.")
    for host, reply in replies:
        render.line(f"GET http://{host}/ -> {reply.status} {reply.text.strip()}")


def _play(stage: Stage) -> None:
    def hosts() -> dict[str, str]:
        copies = stage.kube.list(INGRESSES, _HOST_NAMESPACE)
        return {name_of(copy): dig(copy, "spec", "rules")[0]["host"] for copy in copies}

    def is_in_step() -> bool:
        return hosts() == {"shop": _SITE}

    stage.wait_until("the tenant's Ingress to be copied", is_in_step)
    stage.say(
        "Tenant acme is a second, real API server. Its shop is copied to the host, with its "
        "Service and endpoints; its claim to a bank's name was refused."
    )
    _request(stage)
    stage.say("With the fleet paused, we bend the copy and plant an orphan.")
    switch = pause.Pause(stage.kube, Settings().home_namespace)
    switch.set(["tenants"], paused=True)
    time.sleep(pause.CACHE_SECONDS + 0.5)  # until every worker knows, and running passes end
    copy = stage.kube.get(INGRESSES, _HOST_NAMESPACE, "shop")
    stage.kube.update(INGRESSES, {**copy, "spec": _spec("typo.acme.example")})
    marks = {part: copy["metadata"][part] for part in ("namespace", "labels", "annotations")}
    orphan = {"metadata": {**marks, "name": "old-blog"}, "spec": _spec("blog.acme.example")}
    stage.kube.create(INGRESSES, orphan)
    stage.kubetend("tenants", "patrol", "--dry-run", expect=1)
    switch.set(["tenants"], paused=False)
    stage.wait_until("the drift and the orphan to be repaired", is_in_step)
    stage.say(
        "Resumed, the fleet repaired the copy, and deleted the orphan at its second sighting."
    )
    stage.kubectl("get", "ingresses", "-n", _HOST_NAMESPACE)


SCENE = Scene(
    "Tenants: a tenant's site answers at the shared edge, and a patrol repairs drift",
    _prepare,
    _play,
    tips=(
        "kubetend tenants status",
        f"kubectl delete ingress shop -n {_HOST_NAMESPACE}; kubectl get ingresses -A -w",
    ),
)
