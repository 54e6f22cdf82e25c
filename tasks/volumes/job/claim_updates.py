"""Changes the claims: one pod at a time, or all at once if the job is urgent."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tasks.runtime.errors import Invalid, Refused, Throttled, Vetoed
from tasks.runtime.kube import events
from tasks.runtime.outcome import Outcome, wait
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_duration
from tasks.runtime.values.objects import CLAIMS, Object, uid_of
from tasks.runtime.values.quantity import format_bytes
from tasks.volumes import pacing
from tasks.volumes.annotations import JobState
from tasks.volumes.claims import ClaimChange, capacity_bytes, marks_for
from tasks.volumes.deploys.writes import give_back_fields
from tasks.volumes.reasons import BLOCKED, COOLING, PROGRESSING
from tasks.volumes.rules import Plan, PodStep
from tasks.volumes.workloads.evictions import evict
from tasks.volumes.workloads.workload import Workload

_QUICKEST_POLL, _SLOWEST_POLL = 0.25, 10.0


@dataclass
class ClaimUpdates:
    workload: Workload
    plan: Plan
    job: JobState
    record: Callable[[JobState], None]
    progressed: bool = False  # whether this pass wrote to a claim or a pod

    def __post_init__(self) -> None:
        self._kube, self._eviction = self.workload.kube, self.workload.eviction
        self._now = clock.now()

    @property
    def begins_a_pod(self) -> bool:
        return any(not (self._has_begun(s) or self._cooling(s)) for s in self._current())

    def advance(self) -> Outcome | None:
        """Take the next step and say what it waits for; None when every pod is finished."""
        if self._settle():
            return wait(0, "finished a pod", reason=PROGRESSING)
        if steps := self._current():
            outcomes = [self._work_on(step) for step in steps]
            restart = None if self.progressed else self._restart_if_due(steps)
            return restart or min(outcomes, key=lambda outcome: outcome.delay)
        if pending := self._recovery_pending():
            return self._poll(f"waiting for {pending}", BLOCKED)
        if unbound := next((c for c in self.plan.changes if c.awaits_binding), None):
            return self._poll(f"waiting for claim {unbound.name} to be bound", BLOCKED)
        return None

    def _current(self) -> list[PodStep]:
        steps = pacing.in_order(step for step in self.plan.steps if not step.finished)
        if self.workload.urgent and (at_once := [s for s in steps if not self._evicts(s)]):
            return at_once
        # Whatever has begun comes first, even if a new target has reopened earlier pods.
        begun = [step for step in steps if self._has_begun(step)]
        following = min((s for s in steps if s not in begun), key=self._cooling, default=None)
        if following is None or (not following.grows and self._recovery_pending()):
            return begun
        stalled = bool(self.job.stalled)
        is_free = all(pacing.may_overtake(following, step, stalled=stalled) for step in begun)
        return [*begun, following] if is_free else begun

    def _has_begun(self, step: PodStep) -> bool:
        return step.in_flight or self._eviction.is_asked(step.pod)

    def _evicts(self, step: PodStep) -> bool:
        return self._eviction.is_wanted and step.needs_eviction

    def _settle(self) -> bool:
        for step in self.plan.steps:
            for change in step.changes:
                if change.finished and (marks := self.workload.marks_at_end(change)):
                    self._kube.patch(CLAIMS, change.claim, {"metadata": {"annotations": marks}})
                    self.progressed = True
            idle = step.finished or (self._cooling(step) and not step.in_flight)
            if idle and step.pod and self._eviction.is_asked(step.pod):
                self._eviction.release(step.pod)
                self.progressed = True
        return self.progressed

    def _work_on(self, step: PodStep) -> Outcome:
        for change in step.changes:
            if change.failure:
                raise Refused(_explain_failure(change))
        cooling = self._cooling(step)
        if cooling and not step.in_flight:
            message = f"{step.name} cools down for {format_duration(cooling)}"
            return wait(cooling, message, reason=COOLING)
        if step.unsent and not cooling:
            if self._evicts(step) and step.pod:
                if not self._eviction.is_asked(step.pod):
                    self._eviction.ask(step.pod, self._now)
                    self._emit("EvictingLeaders", f"Asked pod {step.name} to give up its leaders.")
                    return self._poll(f"evicting the leaders of {step.name}")
                if not self._eviction.has_answered(step.pod, self._now):
                    return self._poll(f"evicting the leaders of {step.name}")
            for change in step.unsent:
                self._send(change, step.pod)
        return self._poll(f"changing the volumes of {step.name}")

    def _send(self, change: ClaimChange, pod: Object | None) -> None:
        spec = change.patch
        marks = marks_for(change.claim, spec, uid_of(pod) if pod else None, self._now)
        marks |= self.workload.marks_at_start(change, self._now)
        try:
            sent = self._kube.patch(
                CLAIMS, change.claim, {"spec": spec, "metadata": {"annotations": marks}}
            )
        except (Vetoed, Invalid) as error:
            raise Refused(
                f"{error} Remove that cause, then run `kubetend volumes modify` again."
            ) from error
        give_back_fields(self._kube, CLAIMS, sent)
        want = self.workload.wants[change.template]
        self._emit("ModifyingVolume", f"Changing claim {change.name} to {want}.")

    def _restart_if_due(self, steps: list[PodStep]) -> Outcome | None:
        grace = self.workload.settings.restart_grace
        step = next((s for s in steps if pacing.wants_restart(s, self.job, grace, self._now)), None)
        if not (step and (pod := step.pod) and self.workload.may_restart):
            return None
        if peer := pacing.peer_down(self.workload.survey, step):
            message = f"waiting for pod {peer} to be ready before restarting {step.name}"
            return self._poll(message, BLOCKED)
        if step.name not in self.job.restarted:  # first, so that no crash allows a second one
            self.job = replace(self.job, restarted={**self.job.restarted, step.name: uid_of(pod)})
            self.record(self.job)
        try:
            evict(self._kube, pod)
        except Throttled as error:
            return self._poll(f"waiting to restart {step.name}: {error.detail}", BLOCKED)
        self._emit("RestartingPod", f"Evicted pod {step.name} so that its file system can grow.")
        return self._poll(f"restarting {step.name}", BLOCKED)

    def _recovery_pending(self) -> str:
        if not self.job.evicts:
            return ""
        finished = [s for s in self.plan.steps if s.finished and not s.changes[0].leftover]
        return next(
            filter(None, (self._eviction.recovery_pending(s.name, s.pod) for s in finished)), ""
        )

    def _cooling(self, step: PodStep) -> float:
        """Seconds until this pod's claims may be changed again."""
        times = [self.workload.changed_at(c.claim) for c in step.unsent if not c.recovers]
        if self.workload.urgent or not (self.workload.cooldown and any(times)):
            return 0.0
        return max(0.0, max(filter(None, times)) + self.workload.cooldown - self._now)

    def _poll(self, message: str, reason: str = PROGRESSING) -> Outcome:
        """Watching every claim and pod of a cluster would cost more than asking again."""
        idle = 0 if self.progressed else self._now - pacing.last_progress(self.job, self.plan)
        delay = min(max(idle / 6, _QUICKEST_POLL), _SLOWEST_POLL)
        return wait(delay, message, reason=reason)

    def _emit(self, reason: str, message: str) -> None:
        """Every step that is worth an Event is progress."""
        self.progressed = True
        events.emit(
            self._kube, self.workload.subject, reason, message, occasion=str(self.job.started)
        )


def _explain_failure(change: ClaimChange) -> str:
    advice = "Ask for another attributes class"
    if change.grows and change.disk_grown:
        advice = "The disk has grown, so asking for less cannot help. Do not restart the pod"
    elif change.grows:
        advice = f"Ask for less, though for more than {format_bytes(capacity_bytes(change.claim))}"
    return f"The driver cannot change claim {change.name}: {change.failure.rstrip('.')}. {advice}."
