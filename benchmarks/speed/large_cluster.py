"""A real API server that holds a large cluster. It has no controllers, so nothing changes."""

from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import orjson
import urllib3

from benchmarks.speed import objects
from tasks.runtime.values import objects as core
from tasks.runtime.values.batches import batches
from tasks.runtime.values.objects import Object
from workers.sandbox.cluster import Sandbox
from workers.sandbox.servers import ApiServer

_CREATED = (core.NAMESPACES, core.NODES, core.SERVICES, core.ENDPOINT_SLICES, core.DEPLOYMENTS)


def start(sandbox: Sandbox, size: objects.Size) -> ApiServer:
    """Pods go straight into etcd: creating each and then writing its status takes minutes."""
    api = sandbox.add_api_server("large")
    api.wait()
    by_kind: dict[str, list[Object]] = {each.kind: [] for each in _CREATED}

    def pods():
        for obj in objects.cluster(size):
            del obj["metadata"]["resourceVersion"]
            if obj["kind"] == "Pod":
                yield _put(f"/{api.name}/pods", obj)
            else:
                by_kind[obj["kind"]].append(obj)

    with urllib3.PoolManager(timeout=60) as etcd:
        for batch in batches(pods(), 100):
            body = orjson.dumps({"success": batch})
            reply = etcd.request("POST", f"{sandbox.etcd.url}/v3/kv/txn", body=body)
            if reply.status != 200:
                raise RuntimeError(f"etcd refused the pods: {reply.data!r}")
    with ThreadPoolExecutor(8) as pool:
        for resource in _CREATED:
            list(pool.map(lambda obj, r=resource: api.kube.create(r, obj), by_kind[resource.kind]))
    return api


def _put(prefix: str, pod: Object) -> Object:
    metadata = pod["metadata"]
    metadata["managedFields"] = [
        {
            "manager": manager,
            "operation": "Update",
            "apiVersion": "v1",
            "time": metadata["creationTimestamp"],
            "fieldsType": "FieldsV1",
            "fieldsV1": _fields(owned),
        }
        for manager, owned in (
            ("kube-controller-manager", {"metadata": dict(metadata), "spec": pod["spec"]}),
            ("kubelet", {"status": pod["status"]}),
        )
    ]
    key = f"{prefix}/{metadata['namespace']}/{metadata['name']}".encode()
    put = {"key": b64encode(key).decode(), "value": b64encode(orjson.dumps(pod)).decode()}
    return {"requestPut": put}


def _fields(value: Any) -> Object:
    """About what the server records of who set each field. It is two fifths of a listed pod."""
    if isinstance(value, dict):
        return {f"f:{key}": _fields(each) for key, each in value.items()}
    named = value if isinstance(value, list) else ()
    return {
        f'k:{{"{key}":"{each[key]}"}}': _fields(each)
        for each in named
        for key in ("name", "type")
        if key in each
    }
