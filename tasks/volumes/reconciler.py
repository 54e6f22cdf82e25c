"""One pass over one object: finish a recreation, or take a job one step further."""

import time
from dataclasses import replace

from tasks.runtime.context import Runtime
from tasks.runtime.errors import ApiError, Conflict, Forbidden, NotFound, Refused, Transient
from tasks.runtime.kube import Kube, events
from tasks.runtime.objects import Object, is_terminating
from tasks.runtime.outcome import Outcome, done, failed, refused, wait
from tasks.runtime.passes import PAUSED
from tasks.volumes import findings, reasons
from tasks.volumes.annotations import URGENT, JobState, as_annotations, describe, next_job
from tasks.volumes.claims import requested_bytes
from tasks.volumes.job.claim_updates import ClaimUpdates
from tasks.volumes.job.preflight import check_start
from tasks.volumes.job.queue import Queue
from tasks.volumes.keys import STATEFUL_SET, Key
from tasks.volumes.modes.choice import mode_for
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.pacing import last_progress, left_behind
from tasks.volumes.recreation import reconciler as recreation
from tasks.volumes.recreation.backups import read_backups
from tasks.volumes.recreation.preflight import exceeds_set_quota
from tasks.volumes.rules import Plan
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.survey import find_subject

_HOLD_POLL = 5.0
_HICCUP = 5.0  # a quota needs a moment to count the deleted set as gone
_NOTHING_ASKED = done("nothing is asked of it", reason=reasons.NOTHING_ASKED)


def reconcile(runtime: Runtime, key: Key) -> Outcome:
    kube, settings = runtime.kube, runtime.settings.section(VolumesSettings)
    live = find_subject(kube, key)
    try:
        # Even while paused: a pause must not leave a set deleted.
        if key.kind == STATEFUL_SET and (outcome := _resume_recreation(kube, settings, key, live)):
            return outcome
        if live is None or is_terminating(live):
            return _NOTHING_ASKED
        mode = mode_for(kube, settings, live)
        if not (mode.wants or mode.job):
            return _NOTHING_ASKED.with_findings(findings.unrequested(mode.survey(), None))
        if _is_paused(runtime):
            return PAUSED
        queue = Queue(runtime)
        is_running = mode.job and mode.job.phase == "running"
        if mode.wants and not (is_running or mode.urgent) and (queued := queue.still_waiting(key)):
            return queued
        return _JobPass(mode, queue).run()
    except Refused as refusal:
        if live:
            events.emit(kube, live, "VolumesRefused", str(refusal), warning=True)
        outcome = refused(str(refusal), reason=type(refusal).__name__)
        return outcome.with_findings([findings.refused(key, str(refusal))])
    except NotFound as error:
        raise Conflict(str(error)) from error  # it was there a moment ago: read again


def _resume_recreation(
    kube: Kube, settings: VolumesSettings, key: Key, live: Object | None
) -> Outcome | None:
    found = read_backups(kube, key.namespace, key.name)
    try:
        outcome = recreation.resume(kube, live, found, recreation.stuck_after(settings))
    except (Conflict, NotFound):
        raise
    except ApiError as error:
        may_pass = isinstance(error, Transient) or exceeds_set_quota(error)
        if not found or (may_pass and time.time() - found[-1].saved_at < _HICCUP):
            raise
        finding = (findings.recreation_stuck if live else findings.absent)(key, str(error))
        text = f"{finding.message} {finding.action}"
        event = "RecreationStuck" if live else "StatefulSetAbsent"
        events.emit(kube, live or found[-1].predecessor, event, text, warning=True)
        reason = reasons.BLOCKED if live else reasons.ABSENT
        return failed(text, reason=reason).with_findings([finding])
    return outcome and outcome.with_findings(outcome.findings or ())


def _is_paused(runtime: Runtime) -> bool:
    try:
        return runtime.pause.holds("volumes")
    except Forbidden:
        if runtime.settings.section(VolumesSettings).only:
            return False  # a user's own fleet, which may not see an installed one's pause
        raise


class _JobPass:
    def __init__(self, mode: StatefulSetMode, queue: Queue) -> None:
        self._mode = mode
        self._queue = queue
        self._key = Key.of(mode.subject)
        self._request = as_annotations(mode.wants)
        self._job = mode.job  # as last recorded
        self._survey = mode.survey()
        self._plan = Plan()

    def run(self) -> Outcome:
        outcome = self._step()
        mode = self._mode
        found = [*findings.assess(self._survey, self._plan, self._job, mode.settings, time.time())]
        if outcome.verdict == "refused":
            found.append(findings.stopped(self._key, outcome.message))
        return outcome.with_findings(found)

    def _step(self) -> Outcome:
        mode, job, request = self._mode, self._job, self._request
        running = job if job and job.phase == "running" else None
        if running and not request:
            return self._interrupt(running)
        if job and (job.blocks(request) or not request):
            return self._rest(job)
        try:
            plan = self._plan = mode.plan(self._survey)
            if running and (held := mode.hold(self._survey, recreates=bool(plan.edits))):
                return self._unless_stalled(
                    running, wait(_HOLD_POLL, f"held while {held}", reason=reasons.BLOCKED)
                )
            if running and running.request == request:
                return self._continue(running)
            if running and not plan.unsent and left_behind(self._survey, plan):
                return self._interrupt(running)
            if findings.is_interrupted(self._survey, plan, job):
                return self._rest(JobState("cancelled", message="Interrupted."))
            if plan.finished and not (running or any(map(mode.marks_at_end, plan.changes))):
                return self._already_done()
            check_start(mode, self._survey, plan)
        except Refused as refusal:
            if running is None:
                mode.release_evictions(self._survey)
                raise
            return self._stop(
                replace(running, phase="stopped", request=request, message=str(refusal))
            )
        keeps_slot = running and (not running.stalled or any(c.recovers for c in plan.changes))
        return self._begin(self._new_job(running), queues=not keeps_slot)

    def _new_job(self, replaced: JobState | None) -> JobState:
        mode, plan = self._mode, self._plan
        job = next_job(
            mode.subject,
            "running",
            self._request,
            started=round(time.time(), 3),
            evicts=mode.evicts and any(step.needs_eviction for step in plan.steps),
            message=mode.advice(plan),  # for the result, when the edits are history
            direct=bool(mode.direct_job),
            urgent=mode.urgent,
            restarted=replaced.restarted if replaced else {},
        )
        raised = {
            name: requested_bytes(old)
            for (name, old), new in zip(
                templates_of(mode.subject).items(), plan.templates, strict=True
            )
            if requested_bytes(new) > requested_bytes(old)
        }
        return replace(job, raised_from=job.raised_from | raised)

    def _begin(self, job: JobState, *, queues: bool = True) -> Outcome:
        if self._mode.urgent or not queues:
            self._record(job)
        else:
            with self._queue.slot(self._key) as queued:
                if queued:
                    return queued
                self._record(job)
        pace = "all at once" if job.urgent else "pod by pod"
        self._emit(job, "VolumesStarted", f"Changing {describe(self._mode.wants)}, {pace}.")
        if warning := self._mode.warning(self._plan):
            self._emit(job, "RecreationAhead", warning, warning=True)
        return wait(0, "started", reason=reasons.PROGRESSING)

    def _continue(self, job: JobState) -> Outcome:
        mode, plan = self._mode, self._plan
        if plan.obstacles and not mode.skips_obstacles:
            raise Refused(plan.obstacles[0])
        updates = ClaimUpdates(mode, self._survey, plan, job, self._record)
        if job.stalled and updates.begins_a_pod:
            is_rescue = any(step.is_down and step.grows and step.unsent for step in plan.steps)
            if not is_rescue:
                return self._begin(replace(job, stalled=0.0, reason="", resumed=time.time()))
        if outcome := updates.advance():
            return outcome if updates.progressed else self._unless_stalled(updates.job, outcome)
        mode.release_evictions(self._survey)
        if plan.obstacles:
            raise Refused(plan.obstacles[0])
        if plan.edits:
            outcome = recreation.begin(mode.kube, self._survey, plan)
            is_blocked = outcome.reason == reasons.BLOCKED
            return self._unless_stalled(job, outcome) if is_blocked else outcome
        said = [f"Changed {describe(mode.wants)}.", job.message]
        if unmounted := [c.name for c in plan.changes if c.progress != "done"]:
            said.append(f"Not mounted, so finished when next used: {', '.join(unmounted)}.")
        result = " ".join(filter(None, said))
        self._emit(job, "VolumesModified", result)
        self._record(replace(job, phase="done", message=result, stalled=0.0, reason=""))
        return done(result)

    def _unless_stalled(self, job: JobState, outcome: Outcome) -> Outcome:
        """Gives up the slot of a job that has waited too long, or is about to."""
        now = time.time()
        until = now + outcome.delay if outcome.reason == reasons.COOLING else now
        too_long = until - last_progress(job, self._plan) > self._mode.settings.stall_after
        if too_long and not job.stalled:
            message = f"Gave up its slot to other jobs, and goes on: {outcome.message}."
            self._emit(job, "VolumesStalled", message, warning=outcome.reason != reasons.COOLING)
            self._record(replace(job, stalled=now, reason=outcome.reason))
        return outcome

    def _already_done(self) -> Outcome:
        """Recorded if the request has a class, so that a later change by hand is left alone."""
        job, mode = self._job, self._mode
        mode.release_evictions(self._survey)
        has_class = any(w.attributes_class or w.storage_class for w in mode.wants.values())
        is_new = has_class and not (job and self._request.items() <= job.finished_requests.items())
        if job and job.direct and job.phase == "stopped":
            return refused(job.message)  # the annotations being met does not mend that job
        if is_new or (job and job.phase != "done"):
            self._record(next_job(mode.subject, "done", self._request))
        return done("the volumes are as requested")

    def _interrupt(self, job: JobState) -> Outcome:
        self._emit(job, "VolumesCancelled", "The request was removed or replaced.", warning=True)
        subject, reason = self._mode.subject, reasons.INTERRUPTED
        self._record(
            ended := next_job(subject, "cancelled", {}, message="Cancelled.", reason=reason)
        )
        return self._rest(ended)

    def _stop(self, job: JobState) -> Outcome:
        """The state is recorded first, so that a crash cannot have the eviction asked for again."""
        self._emit(job, "VolumesStopped", job.message, warning=True)
        self._record(job)
        return self._rest(job)

    def _rest(self, job: JobState) -> Outcome:
        self._mode.release_evictions(self._survey)
        return refused(job.message) if job.phase == "stopped" else done(job.message)

    def _record(self, job: JobState) -> None:
        mode = self._mode
        metadata = job.metadata(mode.subject)
        if job.phase == "done":
            metadata["annotations"][URGENT] = None
        mode.subject = mode.kube.patch(mode.resource, mode.subject, {"metadata": metadata})
        self._job = job

    def _emit(self, job: JobState, reason: str, message: str, *, warning: bool = False) -> None:
        mode, occasion = self._mode, str(job.started)
        events.emit(mode.kube, mode.subject, reason, message, warning=warning, occasion=occasion)
