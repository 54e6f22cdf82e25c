"""Sample workloads for the demo and the tests."""

from collections.abc import Mapping
from typing import Any

from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import CLAIMS, STATEFUL_SETS, Object, dig, name_of, uid_of
from tasks.volumes.tidb import layout
from workers.sandbox.tidb import LEADERS


def claim_template(name: str, size: str = "1Gi", **spec: Any) -> Object:
    defaults = {"accessModes": ["ReadWriteOnce"], "storageClassName": "standard"}
    resources = {"requests": {"storage": size}}
    return {"metadata": {"name": name}, "spec": {**defaults, "resources": resources, **spec}}


def stateful_set(
    namespace: str,
    name: str,
    *templates: Object,
    labels: Mapping[str, str] | None = None,
    **spec: Any,
) -> Object:
    """Three replicas, whose claims are deleted with the set: the least forgiving setting."""
    labels = labels or {"app": name}
    container = {"name": "main", "image": "database:1", "args": ["-c", "migrate && serve >log"]}
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "spec": {
            "replicas": 3,
            "serviceName": name,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
            "volumeClaimTemplates": list(templates or [claim_template("data")]),
            "persistentVolumeClaimRetentionPolicy": {
                "whenDeleted": "Delete",
                "whenScaled": "Retain",
            },
            **spec,
        },
    }


def is_up(kube: Kube, namespace: str, name: str) -> bool:
    """Whether every replica is ready and every claim in the namespace is bound."""
    live = kube.get(STATEFUL_SETS, namespace, name)
    return (dig(live, "status", "readyReplicas") or 0) == live["spec"]["replicas"] and all(
        dig(claim, "status", "phase") == "Bound" for claim in kube.list(CLAIMS, namespace)
    )


def create_tidb_cluster(
    kube: Kube, namespace: str, name: str, spec: Object, *, drive: bool = True
) -> Object:
    """A TidbCluster with the status and StatefulSets that its operator would have given it."""
    status: Object = {
        component: {"phase": "Normal"} for component in layout.COMPONENTS if component in spec
    }
    if "tikv" in spec:
        status["tikv"]["stores"] = {
            str(n + 1): {
                "id": str(n + 1),
                "ip": f"{name}-tikv-{n}",
                "podName": f"{name}-tikv-{n}",
                "state": "Up",
                "leaderCount": LEADERS,
            }
            for n in range(spec["tikv"]["replicas"])
        }
    metadata = {
        "namespace": namespace,
        "name": name,
        "annotations": {layout.MODE: "drive"} if drive else {},
    }
    cluster = kube.create(
        layout.TIDB_CLUSTERS, {"metadata": metadata, "spec": spec, "status": status}
    )
    for component in layout.components_in(cluster):
        kube.create(STATEFUL_SETS, _member(cluster, component))
    return cluster


def _member(cluster: Object, component: str) -> Object:
    labels = {
        "app.kubernetes.io/name": "tidb-cluster",
        "app.kubernetes.io/managed-by": "tidb-operator",
        "app.kubernetes.io/component": component,
        "app.kubernetes.io/instance": name_of(cluster),
    }
    templates = [
        claim_template(
            name,
            str(want.size),
            storageClassName=want.storage_class or "standard",
            volumeAttributesClassName=want.attributes_class,
        )
        for name, want in layout.wants_of(cluster, component).items()
    ]
    member = stateful_set(
        cluster["metadata"]["namespace"],
        f"{name_of(cluster)}-{component}",
        labels=labels,
        replicas=cluster["spec"][component]["replicas"],
        volumeClaimTemplates=templates,
    )
    owner = {key: cluster[key] for key in ("apiVersion", "kind")}
    member["metadata"]["ownerReferences"] = [
        {**owner, "name": name_of(cluster), "uid": uid_of(cluster), "controller": True}
    ]
    return member
