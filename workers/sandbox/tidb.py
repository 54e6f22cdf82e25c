"""A stand-in for TiDB Operator's pod controller: it answers the leader eviction annotation."""

from tasks.runtime.errors import Conflict
from tasks.runtime.kube import Kube
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.objects import (
    Object,
    annotations_of,
    dig,
    labels_of,
    name_of,
    namespace_of,
)
from tasks.volumes.tidb.layout import EVICT_LEADER, TIDB_CLUSTERS

# Set on a pod to make its store keep its leaders.
STUBBORN = "sandbox.kubetend.io/keep-leaders"
LEADERS = 100


def answer_eviction(kube: Kube, pod: Object) -> bool:
    if labels_of(pod).get("app.kubernetes.io/component") != "tikv":
        return False
    name = name_of(pod)
    cluster = kube.find(TIDB_CLUSTERS, namespace_of(pod), name.rpartition("-tikv-")[0] or name)
    if cluster is None:
        return False
    asked = EVICT_LEADER in annotations_of(pod)
    begun = name in (dig(cluster, "status", "tikv", "evictLeader") or {})
    stores = dig(cluster, "status", "tikv", "stores") or {}
    store = next((key for key, value in stores.items() if value["podName"] == name), None)
    status: Object
    if asked and not begun:
        status = {"evictLeader": {name: {"beginTime": format_time(clock.now()), "value": "none"}}}
    elif asked and store and stores[store]["leaderCount"] and STUBBORN not in annotations_of(pod):
        status = {"stores": {store: {"leaderCount": 0}}}
    elif begun and not asked:
        status = {"evictLeader": {name: None}}
        if store:
            status["stores"] = {store: {"leaderCount": LEADERS}}
    else:
        return False
    try:
        kube.patch(TIDB_CLUSTERS, cluster, {"status": {"tikv": status}})
    except Conflict:
        return True
    return asked
