"""The tenants scene: drift and an orphan are planted on the host, and a patrol repairs them."""

import time
from typing import Any

from tasks.runtime import pause
from tasks.runtime.objects import INGRESSES, NAMESPACES, SERVICES, Object, dig, name_of
from tasks.runtime.settings import Settings
from tasks.tenants import names
from workers.demo.stage import Scene, Stage

_TENANT = "acme"
_HOST_NAMESPACE = names.host_namespace(_TENANT, "default")


def _spec(host: str) -> Object:
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    return {"rules": [{"host": host, "http": {"paths": paths}}]}


def _prepare(stage: Stage) -> dict[str, Any]:
    tenant = stage.sandbox.add_api_server(_TENANT)
    tenant.wait()
    for name, host in (("shop", "shop.acme.example"), ("grab", "login.bank.example")):
        metadata = {"name": name, "namespace": "default"}
        tenant.kube.create(INGRESSES, {"metadata": metadata, "spec": _spec(host)})
    # What a Service syncer would provide.
    marks = {names.CLUSTER: _TENANT, names.NAMESPACE: "default"}
    stage.kube.create(NAMESPACES, {"metadata": {"name": _HOST_NAMESPACE, "annotations": marks}})
    metadata = {"name": "web", "namespace": _HOST_NAMESPACE}
    stage.kube.create(SERVICES, {"metadata": metadata, "spec": {"ports": [{"port": 80}]}})
    cluster = {"name": _TENANT, "kubeconfig": str(tenant.kubeconfig), "domains": ["acme.example"]}
    return {"interval": "2s", "clusters": [cluster]}


def _play(stage: Stage) -> None:
    def hosts() -> dict[str, str]:
        copies = stage.kube.list(INGRESSES, _HOST_NAMESPACE)
        return {name_of(copy): dig(copy, "spec", "rules")[0]["host"] for copy in copies}

    def is_in_step() -> bool:
        return hosts() == {"shop": "shop.acme.example"}

    stage.wait_until("the tenant's Ingress to be copied", is_in_step)
    stage.say(
        "Tenant acme is a second, real API server. Its shop has a copy on the host; its claim to "
        "a bank's name was refused. With the fleet paused, we bend the copy and plant an orphan."
    )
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
    "Tenants: a patrol repairs drift and removes an orphan",
    _prepare,
    _play,
    tips=(
        "kubetend tenants status",
        f"kubectl delete ingress shop -n {_HOST_NAMESPACE}; kubectl get ingresses -A -w",
    ),
)
