"""What a user can do to the object that they name: propose, submit, observe and cancel."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from tasks.runtime.errors import BadInput, Conflict, KubetendError, NotFound, Refused
from tasks.runtime.kube import Kube, events
from tasks.runtime.retry import read_modify_write
from tasks.runtime.values.objects import Object, annotations_of, is_terminating
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import did_you_mean
from tasks.volumes import annotations, findings
from tasks.volumes.annotations import Want, Wants, annotated, as_annotations, next_job, wants_in
from tasks.volumes.claims import ClaimChange
from tasks.volumes.deploys import standing
from tasks.volumes.deploys.standing import StandingRequest
from tasks.volumes.deploys.writes import copy_requests_to_claims, give_back_fields
from tasks.volumes.job.preflight import check_start, describe_growth
from tasks.volumes.keys import CLAIM, STATEFUL_SET, TIDB_CLUSTER, VOLUME, command_for
from tasks.volumes.move.records import Record, find_record
from tasks.volumes.recreation.backups import read_backups
from tasks.volumes.recreation.rules import PROVISIONAL, RETAINED
from tasks.volumes.requests import moves, relative
from tasks.volumes.requests.status import Status, describe_plan, status_of, status_of_recreation
from tasks.volumes.rules import leaps
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.survey import find_subject
from tasks.volumes.tidb import layout
from tasks.volumes.tidb.spec import SpecEdit, edit_spec
from tasks.volumes.workloads.choice import workload_of
from tasks.volumes.workloads.tidb import TidbComponent
from tasks.volumes.workloads.workload import Annotations, Workload

ONLY_VOLUME = ""  # in place of a name, where the user gave none


@dataclass
class Proposal:
    """A request that has passed every check, with nothing written yet."""

    statuses: list[Status] = field(default_factory=list)
    warnings: dict[str, None] = field(default_factory=dict)
    leaps: list[str] = field(default_factory=list)  # growth so large that it must be confirmed
    changes: list[ClaimChange] = field(default_factory=list)
    writes: list[tuple[Workload, Annotations]] = field(default_factory=list)
    edit: SpecEdit | None = None


class Target:
    """A StatefulSet or a claim, which is one workload; or a TidbCluster, which is several."""

    def __init__(self, kube: Kube, settings: VolumesSettings, key: ObjectRef) -> None:
        self.kube = kube
        self.settings = settings
        self.key = key
        self.job_keys = [key]  # the objects on which its jobs run
        self.needs_fleet = True
        self.resumed: list[str] = []  # relative sizes that an earlier command left unfinished
        self._notes: dict[str, relative.Note | None] = {}  # by volume
        if cluster := self._cluster():
            self.needs_fleet = layout.is_driven(cluster)
            self.job_keys = [
                ObjectRef(STATEFUL_SET, key.namespace, f"{key.name}-{component}")
                for component in layout.components_in(cluster)
                if layout.wants_of(cluster, component)
            ]

    def is_being_recreated(self) -> bool:
        return any(self._recreating(key, find_subject(self.kube, key)) for key in self.job_keys)

    def resolve(self, typed: Wants) -> Wants:
        """With every volume named and every size absolute. Do it once: the claims will grow."""
        wants = self._by_real_names(typed)
        self._notes = {name: None for name, want in wants.items() if want.size}
        if not any(n == ONLY_VOLUME or relative.is_relative(w.size) for n, w in wants.items()):
            return wants
        volumes = {name: each for each in self._workloads() for name in each.claims_by_volume()}
        resolved = {}
        for given, want in wants.items():
            name = min(volumes) if given == ONLY_VOLUME and len(volumes) == 1 else given
            if name == ONLY_VOLUME or name in resolved:
                raise BadInput(
                    f"{self.key}: name each volume once, like data=20Gi. "
                    f"It has: {', '.join(volumes)}."
                )
            if name not in volumes:
                advice = did_you_mean(name, volumes)
                raise Refused(f"{self.key}: It has no volume {name!r}. {advice}")
            if want.size and relative.is_relative(want.size):
                note, is_resumed = relative.note_for(volumes[name], name, str(self.key), want.size)
                if is_resumed:
                    said = f"{want.size} was asked of {self.key} before, and still means"
                    self.resumed.append(f"{said} {note.size}.")
                self._notes[name], want = note, replace(want, size=note.size)
            elif want.size:
                self._notes[name] = None
            resolved[name] = want
        return resolved

    def _by_real_names(self, wants: Wants) -> Wants:
        if self.key.kind == TIDB_CLUSTER:  # pump's volume is better known by its component
            return {"data" if name == "pump" else name: want for name, want in wants.items()}
        if self.key.kind != CLAIM or not wants:
            return wants
        given = [part for want in wants.values() for part in want.given().items()]
        if len(given) > len(dict(given)):
            raise BadInput(f"{self.key} is one volume, but is given two values. Give one.")
        return {VOLUME: Want(**dict(given))}

    def propose(self, wants: Wants, options: Annotations, *, delegate: bool = False) -> Proposal:
        proposal = Proposal()
        if (record := self._move()) and record.move.is_open:
            cancel = command_for("cancel", self.key)
            raise Refused(f"{self.key} is being moved. Wait for that to end, or run `{cancel}`.")
        if cluster := self._cluster():
            with naming(self.key):
                proposal.edit = edit = edit_spec(cluster, wants, options, delegate=delegate)
            touched = [k for k in self.job_keys if k.name.rpartition("-")[2] in edit.components]
            cluster, self.job_keys = edit.after, touched if wants else self.job_keys
        for key in self.job_keys:
            before = self._workload(self._get(key), cluster)
            if isinstance(before, TidbComponent) and before.wants and not cluster:
                raise Refused(f"{key} is part of a TidbCluster. Name that: tidbcluster/NAME.")
            with naming(key):
                marks = before.asking_for(wants, options)
                _vet(self._workload(annotated(before.subject, marks), cluster), wants, proposal)
            proposal.writes.append((before, marks))
        return proposal

    def submit(self, proposal: Proposal) -> None:
        """The notes go first. A lone claim's share its one write."""
        own: dict[str, str | None] = {}
        if self.key.kind != CLAIM:
            self._write_notes(self._notes)
        elif VOLUME in self._notes:
            own = relative.as_annotation(self._notes[VOLUME])
        if proposal.edit:
            give_back_fields(self.kube, layout.TIDB_CLUSTERS, proposal.edit.write(self.kube))
        for workload, marks in proposal.writes:
            if annotated(workload.subject, marks := {**marks, **own}) != workload.subject:
                self._write(workload, {"annotations": marks})

    def acknowledge(self, *, finished: bool) -> None:
        """The user has their answer, so from now on the same relative size means more."""
        notes = {
            name: None if finished else replace(note, answered=True)
            for name, note in self._notes.items()
            if note
        }
        read_modify_write(partial(self._write_notes, notes), on=Conflict)

    def observe(self, *, dry_runs: bool = False) -> list[Status]:
        """With `dry_runs`, it also finds out whether what has not started can start."""
        statuses, cluster = [], self._cluster()
        check = check_start if dry_runs and self.needs_fleet else None
        for key in self.job_keys:
            live = find_subject(self.kube, key)
            if self._recreating(key, live):
                found = read_backups(self.kube, key.namespace, key.name) if check else []
                statuses.append(status_of_recreation(self.kube, self.settings, key, live, found))
            elif live or self.needs_fleet:  # it may have come back between the two reads
                statuses.append(status_of(self._workload(live or self._get(key), cluster), check))
            else:
                statuses.append(Status(key, "recreating", "Its operator creates it again."))
        return statuses

    def observe_with_move(self) -> list[Status]:
        """A move is shown unless it has ended and another request is under way."""
        if not (record := self._move()):
            return self.observe(dry_runs=True)
        moved = moves.status_of_move(self.kube, self.settings, record)
        if record.move.is_open or not find_subject(self.kube, self.key):
            return [moved]
        (other,) = self.observe(dry_runs=True)
        shown = moved if other.state == "done" else other
        return [replace(shown, findings=[*other.findings, *moved.findings])]

    def confirm(self, wants: Wants) -> None:
        """Raise unless the claims have what was asked, whatever became of the request."""
        for workload in self._workloads():
            if short := [c for c in workload.measure(wants).changes if not c.finished]:
                raise Refused(
                    f"{workload.key}: {', '.join(c.name for c in short)} did not get "
                    f"{wants[short[0].template]}, because someone replaced or cancelled the "
                    "request. Run this again."
                )

    def cancel(self) -> bool:
        """Whether there was anything to cancel. Changes that a driver has begun run on."""
        if not self.needs_fleet:
            raise Refused(f"{self.key} is changed by its operator, which cannot be told to stop.")
        if (record := self._move()) and (record.move.is_open or record.move.phase == "stopped"):
            read_modify_write(partial(moves.cancel, self.kube, self.key), on=Conflict)
            return True
        if any(map(self._is_past_cancelling, self.job_keys)):
            raise KubetendError(
                f"{self.key} is being recreated, which takes seconds and cannot stop halfway. "
                "If no fleet is running, finish it with `kubetend volumes modify --standalone`."
            )
        cancelled = False
        for key in self.job_keys:
            cancelled |= read_modify_write(partial(self._mark_cancelled, key), on=Conflict)
            read_modify_write(partial(self._release, key), on=Conflict)
        return cancelled

    def _is_past_cancelling(self, key: ObjectRef) -> bool:
        """While a set only releases its claims, any write to it stops its deletion."""
        live = find_subject(self.kube, key)
        is_releasing = live and RETAINED in annotations_of(live) and not is_terminating(live)
        return self._recreating(key, live) and not is_releasing

    def _mark_cancelled(self, key: ObjectRef) -> bool:
        workload = self._workload(live := self._get(key), cluster := self._cluster())
        if status_of(workload).state in ("done", "cancelled"):
            return False
        own = as_annotations(wants_in(annotations_of(live)))
        options = annotations.ALLOW_RESTART, annotations.URGENT
        requests = standing.requests_of(live, workload.survey.claims).items()
        withdrawn = {name: StandingRequest(request.number + 1) for name, request in requests}
        marks = dict.fromkeys([*own, *options, annotations.JOB])
        marks |= standing.as_annotations(withdrawn)
        # A manifest or a TidbCluster goes on asking, so the state must name what was cancelled.
        still_asked = as_annotations(self._workload(annotated(live, marks), cluster).wants)
        metadata = next_job(live, "cancelled", still_asked, message="Cancelled.").metadata(live)
        self._write(workload, {**metadata, "annotations": marks | metadata["annotations"]})
        version = live["metadata"]["resourceVersion"]
        events.emit(self.kube, live, "VolumesCancelled", "Cancelled.", occasion=version)
        return True

    def _release(self, key: ObjectRef) -> None:
        self._workload(self._get(key), self._cluster()).release_evictions()

    def _write(self, workload: Workload, metadata: Object) -> None:
        changed = self.kube.patch(workload.resource, workload.subject, {"metadata": metadata})
        # The fleet would do these too, but a deploy may come first.
        give_back_fields(self.kube, workload.resource, changed)
        if standing.is_held_by(changed):
            claims = self._workload(changed, None).survey.claims
            copy_requests_to_claims(self.kube, changed, claims)

    def _write_notes(self, notes: Mapping[str, relative.Note | None]) -> None:
        for workload in self._workloads() if notes else ():
            for name, claims in workload.claims_by_volume().items():
                if name in notes:
                    relative.write_note(self.kube, claims, notes[name])

    def _workloads(self) -> list[Workload]:
        cluster = self._cluster()
        return [self._workload(self._get(key), cluster) for key in self.job_keys]

    def _workload(self, live: Object, cluster: Object | None) -> Workload:
        if not cluster:
            return workload_of(self.kube, self.settings, live)
        return TidbComponent(self.kube, self.settings, live, cluster, follows=not self.needs_fleet)

    def _move(self) -> Record | None:
        return None if self.key.kind == TIDB_CLUSTER else find_record(self.kube, self.key)

    def _cluster(self) -> Object | None:
        kind, namespace, name = self.key
        return (
            self.kube.get(layout.TIDB_CLUSTERS, namespace, name) if kind == TIDB_CLUSTER else None
        )

    def _get(self, key: ObjectRef) -> Object:
        if live := find_subject(self.kube, key):
            return live
        raise NotFound(f"{key.kind} {key.path} does not exist.")

    def _recreating(self, key: ObjectRef, live: Object | None) -> bool:
        if live and PROVISIONAL in annotations_of(live):
            return True
        return key.kind != CLAIM and bool(read_backups(self.kube, key.namespace, key.name))


class MoveTarget(Target):
    """The same object, for a command that follows its move."""

    def observe(self, *, dry_runs: bool = False) -> list[Status]:
        if record := self._move():
            return [moves.status_of_move(self.kube, self.settings, record)]
        return [Status(self.key, "cancelled", "Cancelled.", verb="move")]

    def confirm(self, wants: Wants) -> None:
        if (record := self._move()) and record.move.wants != wants:
            raise Refused(f"{self.key}: someone replaced the request. Run this again.")


def _vet(workload: Workload, typed: Wants, proposal: Proposal) -> None:
    if not workload.wants:
        amiss = findings.unrequested(workload.survey, workload.job)
        advice = " ".join(f"{finding.message} {finding.action}" for finding in amiss)
        raise BadInput(f"nothing is requested. {advice or 'Say what, for example data=20Gi.'}")
    workload.check_sizes(typed)
    plan = workload.plan()
    if not (plan.finished and workload.is_ours_to_change):
        check_start(workload, plan)
    state, advice = ("done", "") if plan.finished else ("pending", workload.advice(plan))
    proposal.statuses.append(describe_plan(workload, plan, state, advice))
    proposal.warnings |= dict.fromkeys(filter(None, [workload.warning(plan)]))
    proposal.leaps += map(describe_growth, leaps(workload.survey, plan))
    proposal.changes += plan.unsent


@contextmanager
def naming(subject: ObjectRef) -> Iterator[None]:
    """A refusal is worded for an Event on its object. In a shell it needs the name."""
    try:
        yield
    except Refused as refusal:
        raise type(refusal)(f"{subject}: {refusal}") from refusal
