"""What a user can do to a StatefulSet or a claim: propose, submit, observe and cancel."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tasks.runtime.errors import BadInput, Conflict, KubetendError, NotFound, Refused
from tasks.runtime.kube import Kube, events
from tasks.runtime.objects import CLAIMS, STATEFUL_SETS, Object, annotations_of
from tasks.runtime.quantity import format_bytes
from tasks.runtime.retry import read_modify_write
from tasks.runtime.text import did_you_mean
from tasks.volumes import annotations, findings
from tasks.volumes.annotations import Want, Wants, as_annotations, job_of, next_job, wants_in
from tasks.volumes.claims import capacity_bytes, requested_bytes
from tasks.volumes.job.preflight import check_start
from tasks.volumes.keys import CLAIM, Key
from tasks.volumes.modes.choice import mode_for
from tasks.volumes.modes.claim import VOLUME
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.modes.tidb_drive import DriveMode
from tasks.volumes.modes.tidb_follow import FollowMode
from tasks.volumes.recreation.backups import read_backups
from tasks.volumes.recreation.rules import PROVISIONAL
from tasks.volumes.requests import sizes
from tasks.volumes.requests.report import Report, describe_plan, report_on, report_on_recreation
from tasks.volumes.rules import Plan
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.survey import find_subject

Annotations = Mapping[str, str | None]  # as in a merge patch: None removes one
ONLY_VOLUME = ""  # in place of a name, where the user gave none
_SUSPICIOUS_GROWTH = 10


@dataclass(frozen=True)
class Proposal:
    """A request that has passed every check, with nothing written yet."""

    reports: list[Report] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    leaps: list[str] = field(default_factory=list)  # growth so large that it may be a mistake
    object: Object = field(default_factory=dict)
    annotations: Annotations = field(default_factory=dict)
    pointers: Mapping[str, Any] = field(default_factory=dict)


class Target:
    """A StatefulSet. The other kinds vary this."""

    resource = STATEFUL_SETS
    needs_fleet = True

    def __init__(self, kube: Kube, settings: VolumesSettings, key: Key) -> None:
        self.kube = kube
        self.settings = settings
        self.key = key
        self.job_keys = [key]  # the objects on which its jobs run

    def is_being_recreated(self) -> bool:
        return any(self._recreating(key, find_subject(self.kube, key)) for key in self.job_keys)

    def resolve(self, wants: Wants) -> Wants:
        """With every volume named and every size absolute. Do it once: the claims will grow."""
        if not any(
            name == ONLY_VOLUME or sizes.is_relative(w.size or "") for name, w in wants.items()
        ):
            return wants
        bases, resolved = self._base_sizes(), {}
        for given, want in wants.items():
            name = min(bases) if given == ONLY_VOLUME and len(bases) == 1 else given
            if name == ONLY_VOLUME or name in resolved:
                raise BadInput(
                    f"{self.key}: name each volume once, like data=20Gi. "
                    f"It has: {', '.join(bases)}."
                )
            if name not in bases:
                raise Refused(f"{self.key}: It has no volume {name!r}. {did_you_mean(name, bases)}")
            if want.size and sizes.is_relative(want.size):
                want = replace(want, size=sizes.grown(bases[name], want.size))
            resolved[name] = want
        return resolved

    def propose(self, wants: Wants, options: Annotations, *, delegate: bool = False) -> Proposal:
        live = self._get(self.key)
        changes = self._changes(live, wants, options)
        mode = self._mode(annotated(live, changes))
        if isinstance(mode, DriveMode) and mode.wants:
            raise Refused(f"{self.key} is part of a TidbCluster. Name that: tidbcluster/NAME.")
        if not mode.wants:
            hints = [
                f"{f.message} {f.action}" for f in findings.unrequested(mode.survey(), mode.job)
            ]
            advice = " ".join(hints) or "Say what, for example data=20Gi."
            raise BadInput(f"{self.key}: nothing is requested. {advice}")
        return replace(self._vet([mode], wants), object=live, annotations=changes)

    def submit(self, proposal: Proposal) -> None:
        self._annotate(proposal.object, proposal.annotations)

    def observe(self, *, dry_runs: bool = False) -> list[Report]:
        """With `dry_runs`, it also finds out whether what has not started can start."""
        reports = []
        for key in self.job_keys:
            live = find_subject(self.kube, key)
            if not self._recreating(key, live):
                # It may have come back between the two reads.
                reports.append(report_on(self._mode(live or self._get(key)), dry_runs=dry_runs))
            else:
                found = read_backups(self.kube, key.namespace, key.name) if dry_runs else []
                reports.append(report_on_recreation(self.kube, self.settings, key, live, found))
        return reports

    def confirm(self, wants: Wants) -> None:
        """Raise unless the claims have what was asked, whatever became of the request."""
        for key in self.job_keys:
            mode = self._mode(self._get(key))
            if short := [c for c in mode.measure(mode.survey(), wants).changes if not c.finished]:
                raise Refused(
                    f"{key}: {', '.join(c.name for c in short)} did not get "
                    f"{wants[short[0].template]}, because the request was replaced or removed, "
                    "perhaps by a sync. Put it where the sync reads it, or run this again."
                )

    def cancel(self) -> bool:
        """Whether there was anything to cancel. Changes that a driver has begun run on."""
        if self.is_being_recreated():
            raise KubetendError(
                f"{self.key} is being recreated, which takes seconds and cannot stop halfway. "
                "If no fleet is running, finish it with `kubetend volumes modify --standalone`."
            )
        cancelled = False
        for key in self.job_keys:
            cancelled |= read_modify_write(partial(self._mark_cancelled, key), on=Conflict)
            read_modify_write(partial(self._release, key), on=Conflict)
        return cancelled

    def _base_sizes(self) -> dict[str, int]:
        """The largest claim; but the smallest in an unfinished job, so that a rerun resumes it."""
        bases = {}
        for key in self.job_keys:
            mode = self._mode(self._get(key))
            survey = mode.survey()
            halfway = mode.job and mode.job.phase in ("running", "stopped")
            pick = min if halfway or findings.is_interrupted(survey, Plan(), mode.job) else max
            for name, template in templates_of(mode.subject).items():
                held = map(capacity_bytes, survey.claims_in_use(name))
                bases[name] = pick(held, default=requested_bytes(template))
        return bases

    def _changes(self, live: Object, wants: Wants, options: Annotations) -> Annotations:
        standing = wants_in(annotations_of(live))
        stale = {name: want for name, want in standing.items() if name not in templates_of(live)}
        # Either kind of class replaces an earlier request for the other.
        stale |= {
            name: Want(None, "", "")
            for name, want in wants.items()
            if replace(want, size=None).given()
        }
        dropped = dict.fromkeys(as_annotations(stale))
        return {**dropped, **as_annotations(wants), **options, **reopening(live, wants)}

    def _annotate(self, live: Object, changes: Annotations) -> None:
        if annotated(live, changes) != live:
            self.kube.patch(self.resource, live, {"metadata": {"annotations": changes}})

    def _release(self, key: Key) -> None:
        mode = self._mode(self._get(key))
        mode.release_evictions(mode.survey())

    def _mark_cancelled(self, key: Key) -> bool:
        mode = self._mode(live := self._get(key))
        is_open = report_on(mode).state not in ("done", "cancelled")
        if is_open:
            own = as_annotations(wants_in(annotations_of(live)))
            # A TidbCluster's spec goes on asking, so the state must name what was cancelled.
            still_asked = as_annotations(mode.wants) if isinstance(mode, DriveMode) else {}
            metadata = next_job(live, "cancelled", still_asked, message="Cancelled.").metadata(live)
            options = annotations.ALLOW_RESTART, annotations.URGENT
            metadata["annotations"] |= dict.fromkeys([*own, *options])
            self.kube.patch(self.resource, live, {"metadata": metadata})
            version = live["metadata"]["resourceVersion"]
            events.emit(self.kube, live, "VolumesCancelled", "Cancelled.", occasion=version)
        return is_open

    def _vet(self, modes: list[StatefulSetMode], typed: Wants) -> Proposal:
        proposal = Proposal()
        for mode in modes:
            with naming(Key.of(mode.subject)):
                survey = mode.survey()
                mode.check_sizes(survey, typed)
                plan = mode.plan(survey)
                if not plan.finished or isinstance(mode, FollowMode):
                    check_start(mode, survey, plan)
            state, advice = ("done", "") if plan.finished else ("pending", mode.advice(plan))
            proposal.reports.append(describe_plan(mode, survey, plan, state, advice))
            if (warning := mode.warning(plan)) and warning not in proposal.warnings:
                proposal.warnings.append(warning)
            proposal.leaps.extend(
                f"{c.name} from {format_bytes(held)} to {format_bytes(c.size)}"
                for c in plan.unsent
                if c.size and c.size > _SUSPICIOUS_GROWTH * (held := capacity_bytes(c.claim))
            )
        return proposal

    def _mode(self, live: Object) -> StatefulSetMode:
        return mode_for(self.kube, self.settings, live)

    def _get(self, key: Key) -> Object:
        if live := find_subject(self.kube, key):
            return live
        raise NotFound(f"{self.resource.kind} {key.namespace}/{key.name} does not exist.")

    def _recreating(self, key: Key, live: Object | None) -> bool:
        if live and PROVISIONAL in annotations_of(live):
            return True
        return key.kind != CLAIM and bool(read_backups(self.kube, key.namespace, key.name))


class ClaimTarget(Target):
    """A claim by itself."""

    resource = CLAIMS

    def resolve(self, wants: Wants) -> Wants:
        """It has one volume, so any name will do."""
        given = [part for want in wants.values() for part in want.given().items()]
        if len(given) > len(dict(given)):
            raise BadInput(f"{self.key} is one volume, but is given two values. Give one.")
        return super().resolve({VOLUME: Want(**dict(given))}) if given else {}

    def _base_sizes(self) -> dict[str, int]:
        claim = self._get(self.key)
        return {VOLUME: capacity_bytes(claim) or requested_bytes(claim)}

    def _changes(self, live: Object, wants: Wants, options: Annotations) -> Annotations:
        if options.get(annotations.ALLOW_RESTART) or options.get(annotations.EVICT_LEADERS):
            raise BadInput(
                f"{self.key}: only a StatefulSet's pods are restarted or asked to evict. "
                "Leave that flag out."
            )
        job = job_of(live)
        wants = wants or wants_in(job.request if job else {})
        urgent = bool(options.get(annotations.URGENT))
        if not wants:
            return {}
        if job and job.phase == "running":  # it keeps its slot, and takes up the new request
            job = replace(job, request=as_annotations(wants), urgent=urgent)
        else:
            job = annotations.direct_job(live, wants, urgent=urgent)
        return dict(job.metadata(live)["annotations"])


@contextmanager
def naming(subject: Key) -> Iterator[None]:
    """A refusal is worded for an Event on its object. In a shell it needs the name."""
    try:
        yield
    except Refused as refusal:
        raise type(refusal)(f"{subject}: {refusal}") from refusal


def annotated(obj: Object, changes: Annotations) -> Object:
    result = copy.deepcopy(obj)
    merged = {**annotations_of(obj), **changes}
    if kept := {key: value for key, value in merged.items() if value is not None}:
        result["metadata"]["annotations"] = kept
    else:
        result["metadata"].pop("annotations", None)
    return result


def reopening(live: Object, wants: Wants) -> Annotations:
    """Asking from the shell restarts a job that has ended, and applies a finished class anew."""
    job = job_of(live)
    classes = as_annotations({name: replace(want, size=None) for name, want in wants.items()})
    if job is None or job.phase != "running":
        if job and job.phase == "done" and not classes:
            return {}
        job = next_job(live, "pending", {})
    fulfilled = {key: value for key, value in job.fulfilled.items() if key not in classes}
    job = replace(job, fulfilled=fulfilled, direct=False)
    return {annotations.JOB: job.metadata(live)["annotations"][annotations.JOB]}
