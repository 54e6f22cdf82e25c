"""One pass over one object: finish a recreation, or take a move or a job one step further."""

from dataclasses import replace

from tasks.runtime.context import Runtime
from tasks.runtime.errors import ApiError, Conflict, NotFound, Refused, Transient
from tasks.runtime.kube import Kube, events
from tasks.runtime.outcome import Outcome, done, failed, refused, wait
from tasks.runtime.passes import PAUSED
from tasks.runtime.values import clock
from tasks.runtime.values.objects import CLAIMS, Object, is_terminating
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes import findings, reasons
from tasks.volumes.annotations import URGENT, JobState, as_annotations, describe, next_job
from tasks.volumes.claims import requested_bytes
from tasks.volumes.deploys.manifest_sizes import differing_sizes
from tasks.volumes.deploys.writes import copy_requests_to_claims, give_back_fields
from tasks.volumes.job.claim_updates import ClaimUpdates
from tasks.volumes.job.preflight import check_start
from tasks.volumes.job.queue import Queue
from tasks.volumes.keys import STATEFUL_SET
from tasks.volumes.move import reconciler as moves
from tasks.volumes.move.kept import forget
from tasks.volumes.move.records import find_record
from tasks.volumes.pacing import last_progress
from tasks.volumes.recreation import reconciler as recreation
from tasks.volumes.recreation.backups import read_backups
from tasks.volumes.recreation.git_first import align_templates
from tasks.volumes.recreation.preflight import exceeds_set_quota
from tasks.volumes.rules import Plan
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.steps import Step
from tasks.volumes.survey import find_subject
from tasks.volumes.workloads.choice import workload_of
from tasks.volumes.workloads.workload import Workload

_HOLD_POLL = 5.0
_HICCUP = 5.0  # a quota needs a moment to count the deleted set as gone
_NOTHING_ASKED = done("nothing is asked of it", reason=reasons.NOTHING_ASKED)


def reconcile(runtime: Runtime, key: ObjectRef) -> Outcome:
    """While a move is open, any other request waits."""
    kube, settings = runtime.kube, runtime.settings.section(VolumesSettings)
    try:
        record = find_record(kube, key)
        if record and record.move.is_open:
            return moves.reconcile(runtime, record)
        outcome = _reconcile_requests(runtime, key)
        if not record:
            return outcome
        if not (found := list(moves.report(kube, record, {}, settings))):
            forget(kube, record)
    except Refused as refusal:  # the record cannot be read
        return refused(str(refusal)).with_findings([findings.refused(key, str(refusal))])
    except NotFound as error:
        raise Conflict(str(error)) from error  # it was there a moment ago: read again
    if found and outcome.reason == reasons.NOTHING_ASKED:
        ending = refused if record.move.phase == "stopped" else done
        outcome = replace(
            ending(record.move.message, reason=reasons.MOVE_ENDED), findings=outcome.findings
        )
    return outcome.with_findings([*(outcome.findings or ()), *found]) if found else outcome


def _reconcile_requests(runtime: Runtime, key: ObjectRef) -> Outcome:
    kube, settings = runtime.kube, runtime.settings.section(VolumesSettings)
    live = find_subject(kube, key)
    try:
        # Even while paused: a pause must not leave a set deleted.
        if key.kind == STATEFUL_SET and (outcome := _resume_recreation(kube, settings, key, live)):
            return outcome
        if live is None or is_terminating(live):
            return _NOTHING_ASKED
        workload = workload_of(kube, settings, live)
        asks_itself = workload.wants_of(())  # known without reading its claims
        if not (asks_itself or workload.job or workload.wants or differing_sizes(live)):
            return _NOTHING_ASKED.with_findings(findings.unrequested(workload.survey, None))
        if runtime.pause.holds("volumes"):
            return PAUSED
        queue = Queue(runtime)
        is_running = workload.job and workload.job.phase == "running"
        if (
            asks_itself
            and not (is_running or workload.urgent)
            and (queued := queue.still_waiting(key))
        ):
            return queued
        if _secure_against_deploys(workload):
            return wait(0, "made the request safe from the next deploy", reason=reasons.PROGRESSING)
        return _JobPass(workload, queue).run()
    except Refused as refusal:
        if live:
            events.emit(kube, live, "VolumesRefused", str(refusal), warning=True)
        outcome = refused(str(refusal), reason=type(refusal).__name__)
        return outcome.with_findings([findings.refused(key, str(refusal))])


def _secure_against_deploys(workload: Workload) -> bool:
    """Whether it wrote. Whoever asks does this at once; here it is finished after a crash."""
    kube, claims = workload.kube, workload.survey.claims
    return (
        copy_requests_to_claims(kube, workload.subject, claims)
        or give_back_fields(kube, workload.resource, workload.subject)
        or any(give_back_fields(kube, CLAIMS, claim) for claim in claims)
    )


def _resume_recreation(
    kube: Kube, settings: VolumesSettings, key: ObjectRef, live: Object | None
) -> Outcome | None:
    found = read_backups(kube, key.namespace, key.name)
    try:
        outcome = recreation.resume(kube, live, found, recreation.stuck_after(settings))
    except (Conflict, NotFound):
        raise
    except ApiError as error:
        may_pass = isinstance(error, Transient) or exceeds_set_quota(error)
        if not found or (may_pass and clock.now() - found[-1].saved_at < _HICCUP):
            raise
        finding = (findings.recreation_stuck if live else findings.absent)(key, str(error))
        text = f"{finding.message} {finding.action}"
        event = "RecreationStuck" if live else "StatefulSetAbsent"
        events.emit(kube, live or found[-1].predecessor, event, text, warning=True)
        reason = reasons.BLOCKED if live else reasons.ABSENT
        return failed(text, reason=reason).with_findings([finding])
    return outcome and outcome.with_findings(outcome.findings or ())


class _JobPass:
    def __init__(self, workload: Workload, queue: Queue) -> None:
        self._workload = workload
        self._queue = queue
        self._key = ObjectRef.of(workload.subject)
        self._request = as_annotations(workload.wants)
        self._job = workload.job  # as last recorded
        self._survey = workload.survey
        self._plan = Plan()

    def run(self) -> Outcome:
        outcome = self._step()
        workload = self._workload
        found = [
            *findings.assess(self._survey, self._plan, self._job, workload.settings, clock.now())
        ]
        if outcome.verdict == "refused":
            found.append(findings.stopped(self._key, outcome.message))
        outcome = outcome.with_findings(found)
        if outcome.verdict != "done":
            return outcome
        return align_templates(
            workload.kube, replace(self._survey, subject=workload.subject), outcome
        )

    def _step(self) -> Outcome:
        workload, job = self._workload, self._job
        step, self._plan, cause = workload.next_step()
        running = job if job and job.phase == "running" else None
        try:
            match step:
                case Step.INTERRUPT if running:
                    return self._interrupt(running)
                case Step.HOLD if running:
                    held = wait(_HOLD_POLL, f"held while {cause}", reason=reasons.BLOCKED)
                    return self._unless_stalled(running, held)
                case Step.CONTINUE if running:
                    return self._continue(running)
                case Step.REST if job:
                    return self._rest(job)
                case Step.LEFT_HALFWAY:
                    return self._rest(JobState("cancelled", message="Interrupted."))
                case Step.FULFILLED:
                    return self._already_done()
                case Step.NOTHING:
                    return done("nothing is asked of its claims")
                case Step.REFUSE:
                    raise Refused(cause)
            check_start(workload, self._plan)
        except Refused as refusal:
            if running is None:
                workload.release_evictions()
                raise
            stopped = replace(running, phase="stopped", request=self._request, message=str(refusal))
            return self._stop(stopped)
        recovers = any(change.recovers for change in self._plan.changes)
        keeps_slot = running and (recovers or not running.stalled)
        return self._begin(self._new_job(running), queues=not keeps_slot)

    def _new_job(self, replaced: JobState | None) -> JobState:
        workload, plan = self._workload, self._plan
        job = next_job(
            workload.subject,
            "running",
            self._request,
            started=round(clock.now(), 3),
            evicts=workload.eviction.is_wanted and any(step.needs_eviction for step in plan.steps),
            message=workload.advice(plan),  # for the result, when the edits are history
            direct=bool(workload.direct_job),
            urgent=workload.urgent,
            restarted=replaced.restarted if replaced else {},
        )
        raised = {
            name: requested_bytes(old)
            for (name, old), new in zip(
                templates_of(workload.subject).items(), plan.templates, strict=True
            )
            if requested_bytes(new) > requested_bytes(old)
        }
        return replace(job, raised_from=job.raised_from | raised)

    def _begin(self, job: JobState, *, queues: bool = True) -> Outcome:
        if self._workload.urgent or not queues:
            self._record(job)
        else:
            with self._queue.slot(self._key) as queued:
                if queued:
                    return queued
                self._record(job)
        pace = "all at once" if job.urgent else "pod by pod"
        self._emit(job, "VolumesStarted", f"Changing {describe(self._workload.wants)}, {pace}.")
        if warning := self._workload.warning(self._plan):
            self._emit(job, "RecreationAhead", warning, warning=True)
        return wait(0, "started", reason=reasons.PROGRESSING)

    def _continue(self, job: JobState) -> Outcome:
        workload, plan = self._workload, self._plan
        if plan.obstacles and not workload.skips_obstacles:
            raise Refused(plan.obstacles[0])
        updates = ClaimUpdates(workload, plan, job, self._record)
        if job.stalled and updates.begins_a_pod:
            is_rescue = any(step.is_down and step.grows and step.unsent for step in plan.steps)
            if not is_rescue:
                return self._begin(replace(job, stalled=0.0, reason="", resumed=clock.now()))
        if outcome := updates.advance():
            return outcome if updates.progressed else self._unless_stalled(updates.job, outcome)
        workload.release_evictions()
        if plan.obstacles:
            raise Refused(plan.obstacles[0])
        if plan.edits:
            outcome = recreation.begin(workload.kube, self._survey, plan.templates)
            is_blocked = outcome.reason == reasons.BLOCKED
            return self._unless_stalled(job, outcome) if is_blocked else outcome
        said = [f"Changed {describe(workload.wants)}.", job.message]
        if unmounted := [c.name for c in plan.changes if c.progress != "done"]:
            said.append(f"Not mounted, so finished when next used: {', '.join(unmounted)}.")
        result = " ".join(filter(None, said))
        self._emit(job, "VolumesModified", result)
        self._record(replace(job, phase="done", message=result, stalled=0.0, reason=""))
        return done(result)

    def _unless_stalled(self, job: JobState, outcome: Outcome) -> Outcome:
        """Gives up the slot of a job that has waited too long, or is about to."""
        now = clock.now()
        until = now + outcome.delay if outcome.reason == reasons.COOLING else now
        too_long = until - last_progress(job, self._plan) > self._workload.settings.stall_after
        if too_long and not job.stalled:
            message = f"Gave up its slot to other jobs, and goes on: {outcome.message}."
            self._emit(job, "VolumesStalled", message, warning=outcome.reason != reasons.COOLING)
            self._record(replace(job, stalled=now, reason=outcome.reason))
        return outcome

    def _already_done(self) -> Outcome:
        """Recorded if the request has a class, so that a later change by hand is left alone."""
        job, workload = self._job, self._workload
        workload.release_evictions()
        has_class = any(w.attributes_class or w.storage_class for w in workload.wants.values())
        is_new = has_class and not (job and self._request.items() <= job.finished_requests.items())
        if job and job.has_failed_alone:
            return refused(job.message)
        if is_new or (job and job.phase != "done"):
            self._record(next_job(workload.subject, "done", self._request))
        return done("the volumes are as requested")

    def _interrupt(self, job: JobState) -> Outcome:
        self._emit(job, "VolumesCancelled", "The request was removed or replaced.", warning=True)
        subject, reason = self._workload.subject, reasons.INTERRUPTED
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
        self._workload.release_evictions()
        return refused(job.message) if job.phase == "stopped" else done(job.message)

    def _record(self, job: JobState) -> None:
        workload = self._workload
        metadata = job.metadata(workload.subject)
        if job.phase == "done":
            metadata["annotations"][URGENT] = None
        workload.subject = workload.kube.patch(
            workload.resource, workload.subject, {"metadata": metadata}
        )
        self._job = job

    def _emit(self, job: JobState, reason: str, message: str, *, warning: bool = False) -> None:
        workload, occasion = self._workload, str(job.started)
        events.emit(
            workload.kube, workload.subject, reason, message, warning=warning, occasion=occasion
        )
