"""How a pod is asked to give up its leaders, and how it is evicted."""

from collections.abc import Iterable
from typing import Any

from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.kube import Kube, events
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_duration, format_time, parse_duration, parse_time
from tasks.runtime.values.objects import PODS, Object, annotations_of, dig, name_of, uid_of
from tasks.volumes.rules import is_ready
from tasks.volumes.tidb import layout

# The handshake on a pod: we ask with the time, and whoever moves its leaders echoes that value.
EVICT_LEADER = "kubetend.io/evict-leader"
LEADER_EVICTED = "kubetend.io/leader-evicted"

CONDITION = "LeaderEvicting"
_REASON = "ModifyVolume"
_TIKV_TIMEOUT = "1500m"


def evict(kube: Kube, pod: Object, *, dry_run: bool = False) -> None:
    """Raises Throttled if its disruption budget says no."""
    options = {"preconditions": {"uid": uid_of(pod)}}
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
    kube.post(PODS, pod, "eviction", {**eviction, "deleteOptions": options}, dry_run=dry_run)


class Handshake:
    """For any database that has something to answer it."""

    asking = EVICT_LEADER

    def __init__(self, kube: Kube, timeout: float, *, is_wanted: bool) -> None:
        self.kube = kube
        self.timeout = timeout
        self.is_wanted = is_wanted

    def is_asked(self, pod: Object | None) -> bool:
        return pod is not None and self.asking in annotations_of(pod)

    def ask(self, pod: Object, now: float) -> None:
        self._annotate(pod, {EVICT_LEADER: format_time(now), LEADER_EVICTED: None})

    def has_answered(self, pod: Object, now: float) -> bool:
        asked = annotations_of(pod)[EVICT_LEADER]
        if annotations_of(pod).get(LEADER_EVICTED) == asked:
            return True
        if now - (parse_time(asked) or 0) > self.timeout:
            raise Refused(
                f"Pod {name_of(pod)} did not answer {EVICT_LEADER} within "
                f"{format_duration(self.timeout)}. Check whatever moves its "
                "leaders, then run the command again."
            )
        return False

    def release(self, pod: Object) -> None:
        self._annotate(pod, {self.asking: None, LEADER_EVICTED: None})

    def release_all(self, pods: Iterable[Object]) -> None:
        for pod in pods:
            if self.is_asked(pod):
                self.release(pod)
        self._end()

    def recovery_pending(self, name: str, pod: Object | None) -> str:
        return "" if is_ready(pod) else f"pod {name} to be ready"

    def _end(self) -> None:
        """Called once no pod is asked any more."""

    def _annotate(self, pod: Object, changes: dict[str, str | None]) -> None:
        self.kube.patch(PODS, pod, {"metadata": {"annotations": changes}})


class TikvEviction(Handshake):
    """TiDB Operator's own protocol, which its pod controller answers. Only TiKV has leaders."""

    asking = layout.EVICT_LEADER

    def __init__(self, kube: Kube, stateful_set: Object, cluster: Object, component: str) -> None:
        super().__init__(kube, 0, is_wanted=component == "tikv")
        self.subject = stateful_set
        self.cluster = cluster
        self.component = component

    def ask(self, pod: Object, now: float) -> None:
        self._set_condition("True", _REASON, "Leaders are being moved while volumes change")
        self._annotate(pod, {self.asking: "none"})

    def has_answered(self, pod: Object, now: float) -> bool:
        begun = self._status("evictLeader", name_of(pod))
        if begun is None:
            return False
        if any(store.get("leaderCount") == 0 for store in self._stores(name_of(pod))):
            return True
        timeout = self.patience()
        if now - (parse_time(begun.get("beginTime")) or now) <= timeout:
            return False
        message = (
            f"Pod {name_of(pod)} still has leaders after {format_duration(timeout)}; "
            "changing its volumes anyway."
        )
        occasion = str(begun.get("beginTime"))
        events.emit(
            self.kube,
            self.subject,
            "EvictionTimedOut",
            message,
            warning=True,
            occasion=occasion,
        )
        return True

    def recovery_pending(self, name: str, pod: Object | None) -> str:
        is_up = all(store.get("state") == "Up" for store in self._stores(name))
        return "" if is_up else f"the store of {name} to be Up"

    def _end(self) -> None:
        if self.is_wanted and self._condition().get("reason") == _REASON:
            self._set_condition("False", "NoLeaderEviction", "No leaders are being moved")

    def _status(self, *path: str) -> Any:
        return dig(self.cluster, "status", self.component, *path)

    def _stores(self, pod_name: str) -> list[Object]:
        return [s for s in (self._status("stores") or {}).values() if s.get("podName") == pod_name]

    def _conditions(self) -> list[Object]:
        return dig(self.cluster, "status", "tikv", "conditions") or []

    def _condition(self) -> Object:
        return next((c for c in self._conditions() if c["type"] == CONDITION), {})

    def _set_condition(self, status: str, reason: str, message: str) -> None:
        if self._condition().get("status") == status:
            return
        condition = {
            "type": CONDITION,
            "status": status,
            "reason": reason,
            "message": message,
            "lastTransitionTime": format_time(clock.now()),
        }
        others = [c for c in self._conditions() if c["type"] != CONDITION]
        # The CRD has no status subresource.
        changes = {"status": {"tikv": {"conditions": [*others, condition]}}}
        self.cluster = self.kube.patch(layout.TIDB_CLUSTERS, self.cluster, changes)

    def patience(self) -> float:
        text = dig(self.cluster, "spec", "tikv", "evictLeaderTimeout") or _TIKV_TIMEOUT
        try:
            return parse_duration(str(text))
        except ValueError as error:
            raise BadInput(f"spec.tikv.evictLeaderTimeout: {error}.") from None
