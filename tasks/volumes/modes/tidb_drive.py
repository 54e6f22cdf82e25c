"""Drive mode: one component of a TidbCluster, with the operator's gates and protocol."""

import time
from typing import Any

from tasks.runtime.clock import format_duration, format_time, parse_duration, parse_time
from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.kube import Kube, events
from tasks.runtime.objects import Object, dig, name_of
from tasks.volumes import annotations
from tasks.volumes.annotations import Wants
from tasks.volumes.claims import ClaimChange
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.recreation.rules import rollout_pending
from tasks.volumes.rules import Plan, Survey
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.tidb import layout, phases

CONDITION = "LeaderEvicting"
_REASON = "ModifyVolume"
_DEFAULT_EVICTION_TIMEOUT = "1500m"


class DriveMode(StatefulSetMode):
    asking = layout.EVICT_LEADER
    skips_obstacles = True

    def __init__(
        self,
        kube: Kube,
        settings: VolumesSettings,
        stateful_set: Object,
        cluster: Object | None,
        component: str,
    ) -> None:
        super().__init__(kube, settings, stateful_set)
        self.cluster = cluster or {"metadata": {}}
        self.component = component

    @property
    def wants(self) -> Wants:
        return (
            layout.wants_of(self.cluster, self.component) if layout.is_driven(self.cluster) else {}
        )

    @property
    def keeps_by_default(self) -> bool:
        return False

    @property
    def cooldown(self) -> float:
        return self.settings.tidb_cooldown

    @property
    def may_restart(self) -> bool:
        return annotations.opted_in(self.cluster, annotations.ALLOW_RESTART)

    def check(self, survey: Survey) -> None:
        if differing := self.wants.keys() ^ templates_of(survey.subject).keys():
            name = min(differing)
            raise Refused(
                f"Volume {name} was {'added to' if name in self.wants else 'removed from'} "
                f"spec.{self.component}, and only existing volumes can be changed. Undo that edit."
            )
        self.check_sizes(survey, self.wants)
        if self.evicts:
            self._eviction_timeout()

    def hold(self, survey: Survey, *, recreates: bool) -> str:
        if (phase := self._status("phase")) != "Normal":
            return f"{self.component} is in phase {phase or 'unknown'}, not Normal"
        if recreates and (reason := rollout_pending(survey)):
            return f"the StatefulSet is upgrading ({reason})"
        return ""

    def advice(self, plan: Plan) -> str:
        return self.class_caveat(plan)  # the TidbCluster already has the new values

    def warning(self, plan: Plan) -> str:
        return ""

    def changed_at(self, claim: Object) -> float | None:
        return phases.changed_at(claim)

    def marks_at_start(self, change: ClaimChange, now: float) -> dict[str, str]:
        return phases.marks_at_start(change, self.wants[change.template], now)

    def marks_at_end(self, change: ClaimChange) -> dict[str, str]:
        return phases.marks_at_end(change.claim)

    @property
    def evicts(self) -> bool:
        return self.component == "tikv"

    def ask(self, pod: Object, now: float) -> None:
        self._set_condition("True", _REASON, "Leaders are being moved while volumes change")
        self._annotate(pod, {self.asking: "none"})

    def has_answered(self, pod: Object, now: float) -> bool:
        begun = self._status("evictLeader", name_of(pod))
        if begun is None:
            return False
        if any(store.get("leaderCount") == 0 for store in self._stores(name_of(pod))):
            return True
        timeout = self._eviction_timeout()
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

    def end_evictions(self) -> None:
        if self.evicts and self._condition().get("reason") == _REASON:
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
            "lastTransitionTime": format_time(time.time()),
        }
        others = [c for c in self._conditions() if c["type"] != CONDITION]
        # The CRD has no status subresource.
        changes = {"status": {"tikv": {"conditions": [*others, condition]}}}
        self.cluster = self.kube.patch(layout.TIDB_CLUSTERS, self.cluster, changes)

    def _eviction_timeout(self) -> float:
        text = dig(self.cluster, "spec", "tikv", "evictLeaderTimeout") or _DEFAULT_EVICTION_TIMEOUT
        try:
            return parse_duration(str(text))
        except ValueError as error:
            raise BadInput(f"spec.tikv.evictLeaderTimeout: {error}.") from None
