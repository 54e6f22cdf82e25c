"""A large cluster's objects, as full as a real one's: a pod is 10 kB as kubectl prints it."""

import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import orjson

from tasks.routing.model.services import SERVICE_LABEL, ZONE_LABEL
from tasks.runtime.values.objects import Object

NAMESPACES = 100
_THEN = "2026-01-01T00:00:00Z"
_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount"


class Size(NamedTuple):
    nodes: int
    pods: int
    services: int  # each with a Deployment and an EndpointSlice

    def times(self, scale: float) -> "Size":
        return Size(*(max(1, round(count * scale)) for count in self))


def cluster(size: Size) -> Iterator[Object]:
    """One pod in 97 is not ready, and one Service in 50 has a slip in its selector."""
    for number in range(NAMESPACES):
        yield _object("v1", "Namespace", f"team-{number}")
    yield from map(_node, range(size.nodes))
    each = size.pods // size.services
    for number in range(size.services):
        name, namespace = f"app-{number}", f"team-{number % NAMESPACES}"
        serials = range(number * each, (number + 1) * each)
        pods = [_pod(name, namespace, serial, serial % size.nodes) for serial in serials]
        is_broken = number % 50 == 49
        yield _service(name, namespace, number, f"{name}x" if is_broken else name)
        yield _slice(name, namespace, [] if is_broken else pods)
        template = {"metadata": {"labels": _labels(name)}, "spec": _pod_spec(name)}
        spec = {"replicas": each, "selector": {"matchLabels": _labels(name)}, "template": template}
        yield _object("apps/v1", "Deployment", name, namespace, _labels(name), spec=spec)
        yield from pods


def write_dump(size: Size, path: Path) -> None:
    """As `kubectl get -o json` prints it."""
    with path.open("wb") as file:
        file.write(b'{\n    "apiVersion": "v1",\n    "items": [')
        for index, obj in enumerate(cluster(size)):
            text = orjson.dumps(obj, option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS)
            indented = (b"\n" + text).replace(b"  ", b"    ").replace(b"\n", b"\n        ")
            file.write(b"," * bool(index) + indented)
        file.write(b'\n    ],\n    "kind": "List"\n}\n')


def _uid(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def _object(
    version: str, kind: str, name: str, namespace: str = "", labels: Object | None = None, **body
) -> Object:
    metadata = {
        "name": name,
        "uid": _uid(kind + name),
        "creationTimestamp": _THEN,
        "resourceVersion": "1000",
        **({"namespace": namespace} if namespace else {}),
        **({"labels": labels} if labels else {}),
    }
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}


def _labels(name: str) -> Object:
    return {"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "shop"}


def _address(first: int, serial: int) -> str:
    return f"10.{first + (serial >> 16)}.{serial >> 8 & 255}.{serial & 255}"


def _conditions(**statuses: bool) -> list[Object]:
    return [
        {"type": name, "status": str(status), "lastTransitionTime": _THEN}
        for name, status in statuses.items()
    ]


def _node(number: int) -> Object:
    name, room = f"node-{number}", {"cpu": "7910m", "memory": "31Gi", "pods": "110"}
    labels = {ZONE_LABEL: f"zone-{number % 3}", "kubernetes.io/hostname": name}
    status = {
        "addresses": [{"type": "InternalIP", "address": _address(1, number + 1)}],
        "allocatable": room,
        "capacity": room,
        "conditions": _conditions(MemoryPressure=False, DiskPressure=False, Ready=True),
        "images": [
            {"names": [f"example.com/app-{n}@sha256:{n:064}"], "sizeBytes": 10**8}
            for n in range(30)
        ],
        "nodeInfo": {"kubeletVersion": "v1.34.3", "operatingSystem": "linux"},
    }
    return _object("v1", "Node", name, "", labels, status=status)


def _service(name: str, namespace: str, number: int, selected: str) -> Object:
    spec = {
        "clusterIP": _address(96, number + 256),
        "ports": [{"name": "http", "port": 80, "protocol": "TCP", "targetPort": "http"}],
        "selector": _labels(selected),
        "type": "ClusterIP",
        **({"trafficDistribution": "PreferClose"} if number % 3 == 0 else {}),
    }
    return _object("v1", "Service", name, namespace, _labels(name), spec=spec)


def _slice(name: str, namespace: str, pods: list[Object]) -> Object:
    endpoints = []
    for pod in pods:
        ready, node = pod["status"]["containerStatuses"][0]["ready"], pod["spec"]["nodeName"]
        zone = f"zone-{int(node.removeprefix('node-')) % 3}"
        target = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
        is_hinted = int(name.removeprefix("app-")) % 3 == 0
        endpoints.append(
            {
                "addresses": [pod["status"]["podIP"]],
                "conditions": {"ready": ready, "serving": ready, "terminating": False},
                "nodeName": node,
                "targetRef": {"kind": "Pod", **target},
                "zone": zone,
                **({"hints": {"forZones": [{"name": zone}]}} if is_hinted else {}),
            }
        )
    ports = [{"name": "http", "port": 8080, "protocol": "TCP"}] if pods else None
    body = {"addressType": "IPv4", "endpoints": endpoints, "ports": ports}
    labels = {SERVICE_LABEL: name, **_labels(name)}
    return _object(
        "discovery.k8s.io/v1", "EndpointSlice", f"{name}-x7k2p", namespace, labels, **body
    )


def _pod_spec(name: str) -> Object:
    probe = {
        "httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"},
        "failureThreshold": 3,
        "periodSeconds": 10,
        "successThreshold": 1,
        "timeoutSeconds": 1,
    }
    container = {
        "name": "app",
        "image": f"example.com/{name}:1.2.3",
        "imagePullPolicy": "IfNotPresent",
        "env": [{"name": f"SETTING_{n}", "value": f"{name}-{n}"} for n in range(5)],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "livenessProbe": probe,
        "readinessProbe": probe,
        "resources": {"limits": {"memory": "1Gi"}, "requests": {"cpu": "100m", "memory": "1Gi"}},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    }
    return {
        "containers": [container],
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "terminationGracePeriodSeconds": 30,
    }


def _pod(app: str, namespace: str, serial: int, host: int) -> Object:
    ready, ip, host_ip = serial % 97 != 96, _address(128, serial + 1), _address(1, host + 1)
    mount = {"name": "kube-api-access", "mountPath": _TOKEN, "readOnly": True}
    own_namespace = {"apiVersion": "v1", "fieldPath": "metadata.namespace"}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"fieldRef": own_namespace, "path": "namespace"}]}},
    ]
    spec = _pod_spec(app) | {
        "nodeName": f"node-{host}",
        "enableServiceLinks": True,
        "preemptionPolicy": "PreemptLowerPriority",
        "priority": 0,
        "serviceAccountName": "default",
        "tolerations": [
            {"key": key, "effect": "NoExecute", "operator": "Exists", "tolerationSeconds": 300}
            for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
        ],
        "volumes": [{"name": mount["name"], "projected": {"defaultMode": 420, "sources": sources}}],
    }
    spec["containers"][0]["volumeMounts"] = [mount]
    container = {
        "name": "app",
        "containerID": f"containerd://{serial:064}",
        "image": f"example.com/{app}:1.2.3",
        "imageID": f"example.com/{app}@sha256:{0:064}",
        "lastState": {},
        "ready": ready,
        "restartCount": 0,
        "started": True,
        "state": {"running": {"startedAt": _THEN}},
        "volumeMounts": [mount | {"recursiveReadOnly": "Disabled"}],
    }
    done = dict.fromkeys(("PodReadyToStartContainers", "Initialized", "PodScheduled"), True)
    status = {
        "conditions": _conditions(**done, Ready=ready, ContainersReady=ready),
        "containerStatuses": [container],
        "hostIP": host_ip,
        "hostIPs": [{"ip": host_ip}],
        "phase": "Running",
        "podIP": ip,
        "podIPs": [{"ip": ip}],
        "qosClass": "Burstable",
        "startTime": _THEN,
    }
    owner, labels = f"{app}-5d4f8c7b9", _labels(app) | {"pod-template-hash": "5d4f8c7b9"}
    pod = _object("v1", "Pod", f"{owner}-{serial:05x}", namespace, labels, spec=spec, status=status)
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": _uid(owner)}
    pod["metadata"] |= {
        "generateName": f"{owner}-",
        "ownerReferences": [reference | {"controller": True, "blockOwnerDeletion": True}],
    }
    return pod
