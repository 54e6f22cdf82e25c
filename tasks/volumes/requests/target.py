"""What a user can do to a StatefulSet: propose, submit, observe and cancel."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tasks.runtime.errors import BadInput, Conflict, KubetendError, NotFound, Refused
from tasks.runtime.kube import Kube, events
from tasks.runtime.objects import STATEFUL_SETS, Object, annotations_of, name_of
from tasks.runtime.retry import read_modify_write
from tasks.volumes import annotations
from tasks.volumes.annotations import JobState, Wants, as_annotations, job_of
from tasks.volumes.job.preflight import check_start
from tasks.volumes.keys import STATEFUL_SET, Key
from tasks.volumes.modes.choice import mode_for, plan_for
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.modes.tidb_drive import DriveMode
from tasks.volumes.modes.tidb_follow import FollowMode
from tasks.volumes.reconciler import release_evictions
from tasks.volumes.recreation.backups import read_backups
from tasks.volumes.recreation.rules import PROVISIONAL
from tasks.volumes.requests.report import Report, describe_plan, report_on
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.survey import take_survey

Annotations = Mapping[str, str | None]  # as in a merge patch: None removes one


@dataclass(frozen=True)
class Proposal:
    """A request that has passed every check, with nothing written yet."""

    reports: list[Report]
    object: Object
    annotations: Annotations
    pointers: Mapping[str, Any] = field(default_factory=dict)
    warning: str = ""


class Target:
    """A plain StatefulSet."""

    needs_fleet = True

    def __init__(self, kube: Kube, settings: VolumesSettings, key: Key) -> None:
        self.kube = kube
        self.settings = settings
        self.key = key
        self.names = [key.name]  # of the StatefulSets concerned

    @property
    def set_keys(self) -> list[str]:
        return [str(Key(STATEFUL_SET, self.key.namespace, name)) for name in self.names]

    def is_being_recreated(self) -> bool:
        return any(self._recreating(name, self._find(name)) for name in self.names)

    def propose(self, wants: Wants, options: Annotations, *, delegate: bool = False) -> Proposal:
        live = self.kube.get(STATEFUL_SETS, self.key.namespace, self.key.name)
        changes = {**_superseded(wants), **as_annotations(wants), **options}
        mode = mode_for(self.kube, self.settings, annotated(live, changes))
        if isinstance(mode, DriveMode) and mode.wants:
            raise Refused(f"{self.key} is part of a TidbCluster. Name that: tidbcluster/NAME.")
        if not mode.wants:
            raise BadInput(f"{self.key}: nothing is requested. Say what, for example data=20Gi.")
        return Proposal([self._vet(mode)], live, changes)

    def submit(self, proposal: Proposal) -> None:
        changes = {**proposal.annotations, **reopening(proposal.object)}
        if annotated(proposal.object, changes) != proposal.object:
            self.kube.patch(STATEFUL_SETS, proposal.object, {"metadata": {"annotations": changes}})

    def observe(self, *, dry_runs: bool = False) -> list[Report]:
        reports = []
        for name in self.names:
            live = self._find(name)
            if self._recreating(name, live):
                reports.append(Report(self.key.namespace, name, "recreating"))
            elif live := live or self._find(name):  # it may have come back between the two reads
                reports.append(report_on(self.kube, self._mode(live), dry_runs=dry_runs))
            else:
                raise NotFound(f"StatefulSet {self.key.namespace}/{name} does not exist.")
        return reports

    def cancel(self) -> bool:
        """Whether there was anything to cancel. Changes that a driver has begun run on."""
        if self.is_being_recreated():
            raise KubetendError(
                f"{self.key} is being recreated, which takes seconds and cannot stop halfway. "
                "If no fleet is running, finish it with `kubetend volumes modify --standalone`."
            )
        cancelled = False
        for name in self.names:
            cancelled |= read_modify_write(partial(self._mark_cancelled, name), on=Conflict)
            read_modify_write(partial(self._release, name), on=Conflict)
        return cancelled

    def _release(self, name: str) -> None:
        mode = self._live_mode(name)
        release_evictions(mode, take_survey(self.kube, mode.stateful_set))

    def _live_mode(self, name: str) -> StatefulSetMode:
        return mode_for(
            self.kube, self.settings, self.kube.get(STATEFUL_SETS, self.key.namespace, name)
        )

    def _mark_cancelled(self, name: str) -> bool:
        mode = self._live_mode(name)
        live = mode.stateful_set
        is_open = report_on(self.kube, mode).state not in ("done", "cancelled")
        if is_open:
            own = as_annotations(annotations.wants_in(annotations_of(live)))
            # A TidbCluster's spec goes on asking, so the state must name what was cancelled.
            still_asked = as_annotations(mode.wants) if isinstance(mode, DriveMode) else {}
            metadata = JobState("cancelled", still_asked, message="Cancelled.").metadata(live)
            metadata["annotations"] |= dict.fromkeys([*own, annotations.ALLOW_RESTART])
            self.kube.patch(STATEFUL_SETS, live, {"metadata": metadata})
            version = live["metadata"]["resourceVersion"]
            events.emit(self.kube, live, "VolumesCancelled", "Cancelled.", occasion=version)
        return is_open

    def _vet(self, mode: StatefulSetMode) -> Report:
        live = mode.stateful_set
        with naming(f"{STATEFUL_SET}/{self.key.namespace}/{name_of(live)}"):
            survey = take_survey(self.kube, live)
            plan = plan_for(mode, survey)
            if not plan.finished or isinstance(mode, FollowMode):
                check_start(mode, survey, plan)
        state = "done" if plan.finished else "pending"
        advice = mode.advice(list(plan.edits))
        return describe_plan(mode, plan, Report(self.key.namespace, name_of(live), state, advice))

    def _mode(self, live: Object) -> StatefulSetMode:
        return mode_for(self.kube, self.settings, live)

    def _find(self, name: str) -> Object | None:
        return self.kube.find(STATEFUL_SETS, self.key.namespace, name)

    def _recreating(self, name: str, live: Object | None) -> bool:
        if live and PROVISIONAL in annotations_of(live):
            return True
        return bool(read_backups(self.kube, self.key.namespace, name))


@contextmanager
def naming(subject: str) -> Iterator[None]:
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


def _superseded(wants: Wants) -> Annotations:
    """Either kind of class replaces an earlier request for the other."""
    return {
        prefix + template: None
        for template, want in wants.items()
        if replace(want, size=None).given()
        for prefix in (annotations.ATTRIBUTES_CLASS, annotations.STORAGE_CLASS)
    }


def reopening(live: Object) -> Annotations:
    """Asking again from the shell is what restarts a stopped or cancelled job."""
    job = job_of(live)
    return {annotations.JOB: None} if job and job.phase in ("stopped", "cancelled") else {}
