"""Changes the claims, one pod at a time."""

import time
from dataclasses import dataclass

from tasks.runtime.clock import format_duration, parse_time
from tasks.runtime.errors import Invalid, Refused, Throttled, Vetoed
from tasks.runtime.kube import events
from tasks.runtime.objects import (
    CLAIMS,
    PODS,
    Object,
    annotations_of,
    condition_of,
    name_of,
    uid_of,
)
from tasks.runtime.outcome import Outcome, wait
from tasks.runtime.quantity import format_bytes
from tasks.volumes.annotations import MODIFIED_UNDER, JobState
from tasks.volumes.claims import ClaimChange, capacity_bytes
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.rules import Plan, PodStep

_QUICKEST_POLL, _SLOWEST_POLL = 0.25, 10.0


@dataclass
class ClaimUpdates:
    mode: StatefulSetMode
    plan: Plan
    job: JobState

    def __post_init__(self) -> None:
        self._kube = self.mode.kube
        self._now = time.time()

    def advance(self) -> Outcome | None:
        """Take the next step and say what it waits for; None when every pod is finished."""
        if self._settle():
            return wait(0, "finished a pod")
        steps = [step for step in self.plan.steps if not step.finished]
        # Whatever has begun comes first, even if a new target has reopened earlier pods.
        current = next((s for s in steps if s.in_flight or self.mode.is_asked(s.pod)), None)
        if current is None:
            if pending := self._recovery_pending():
                return self._poll(f"waiting for {pending}")
            if not steps:
                return None
            current = min(steps, key=self._cooling)
        return self._work_on(current)

    def _settle(self) -> bool:
        wrote = False
        for step in self.plan.steps:
            for change in step.changes:
                if change.finished and (marks := self.mode.marks_at_end(change)):
                    self._kube.patch(CLAIMS, change.claim, {"metadata": {"annotations": marks}})
                    wrote = True
            idle = step.finished or (self._cooling(step) and not step.in_flight)
            if idle and step.pod and self.mode.is_asked(step.pod):
                self.mode.release(step.pod)
                wrote = True
        return wrote

    def _work_on(self, step: PodStep) -> Outcome:
        for change in step.changes:
            if change.failure:
                raise Refused(_explain_failure(change))
        cooling = self._cooling(step)
        if cooling and not step.in_flight:
            return wait(cooling, f"{step.name} cools down for {format_duration(cooling)}")
        if step.unsent and not cooling:
            if self.mode.evicts and step.needs_eviction and step.pod:
                if not self.mode.is_asked(step.pod):
                    self.mode.ask(step.pod, self._now)
                    self._emit("EvictingLeaders", f"Asked pod {step.name} to give up its leaders.")
                    return self._poll(f"evicting the leaders of {step.name}")
                if not self.mode.has_answered(step.pod, self._now):
                    return self._poll(f"evicting the leaders of {step.name}")
            for change in step.unsent:
                self._send(change, step.pod)
        elif blocked := self._restart_if_due(step):
            return self._poll(blocked)
        return self._poll(f"changing the volumes of {step.name}")

    def _send(self, change: ClaimChange, pod: Object | None) -> None:
        marks = {**self.mode.marks_at_start(change, self._now), MODIFIED_UNDER: pod and uid_of(pod)}
        changes = {"spec": change.patch, "metadata": {"annotations": marks}}
        try:
            self._kube.patch(CLAIMS, change.claim, changes)
        except (Vetoed, Invalid) as error:
            raise Refused(
                f"{error} Remove that cause, then run `kubetend volumes modify` again."
            ) from error
        want = self.mode.wants[change.template]
        self._emit("ModifyingVolume", f"Changing claim {change.name} to {want}.")

    def _restart_if_due(self, step: PodStep) -> str:
        """Some drivers grow a file system only when it is mounted again."""
        grace = self.mode.settings.restart_grace
        overdue = [
            (change, since)
            for change in step.changes
            if change.in_flight
            and (since := change.awaits_file_system_since) is not None
            and self._now - since >= grace
        ]
        if not (overdue and (pod := step.pod)):
            return ""
        born = parse_time(pod["metadata"]["creationTimestamp"]) or 0
        if not any(
            born < since or annotations_of(change.claim).get(MODIFIED_UNDER) == uid_of(pod)
            for change, since in overdue
        ):
            return ""  # it has been restarted already
        if not self.mode.may_restart:
            return f"{step.name} may need a restart to grow its file system; see --allow-restart"
        for other in self.plan.steps:
            mounted = other.finished and not other.changes[0].leftover
            if mounted and not (other.pod and condition_of(other.pod, "Ready")):
                return f"waiting for pod {other.name} to be ready before restarting {step.name}"
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name_of(pod)},
            "deleteOptions": {"preconditions": {"uid": uid_of(pod)}},
        }
        try:
            self._kube.post(PODS, pod, "eviction", eviction)
        except Throttled as error:
            return f"waiting to restart {step.name}: {error.detail}"
        self._emit("RestartingPod", f"Evicted pod {step.name} so that its file system can grow.")
        return f"restarting {step.name}"

    def _recovery_pending(self) -> str:
        if not self.job.evicts:
            return ""
        finished = [s for s in self.plan.steps if s.finished and not s.changes[0].leftover]
        return next(filter(None, (self.mode.recovery_pending(s.name, s.pod) for s in finished)), "")

    def _cooling(self, step: PodStep) -> float:
        """Seconds until this pod's claims may be changed again."""
        times = [self.mode.changed_at(c.claim) for c in step.unsent if not c.recovers]
        if not (self.mode.cooldown and any(times)):
            return 0.0
        return max(0.0, max(filter(None, times)) + self.mode.cooldown - self._now)

    def _poll(self, message: str) -> Outcome:
        """Watching every claim and pod of a cluster would cost more than asking again."""
        return wait(
            min(max((self._now - self.job.started) / 30, _QUICKEST_POLL), _SLOWEST_POLL), message
        )

    def _emit(self, reason: str, message: str) -> None:
        about = self.mode.stateful_set
        events.emit(self._kube, about, reason, message, occasion=str(self.job.started))


def _explain_failure(change: ClaimChange) -> str:
    advice = "Ask for another attributes class"
    if change.grows:
        advice = f"Ask for less, though for more than {format_bytes(capacity_bytes(change.claim))}"
    return f"The driver cannot change claim {change.name}: {change.failure.rstrip('.')}. {advice}."
