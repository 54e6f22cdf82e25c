"""What a user can ask of volumes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput, Conflict, KubetendError, Refused, Unreachable
from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.fleet.client import Fleet
from tasks.runtime.operation import Operation, Progress
from tasks.runtime.reading.reader import Reader
from tasks.runtime.retry import read_modify_write
from tasks.runtime.store.connection import StoreError
from tasks.runtime.values import clock
from tasks.runtime.values.objects import Object
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural
from tasks.volumes import annotations, check, codes, discovery
from tasks.volumes.annotations import Want, Wants
from tasks.volumes.deploys import policy
from tasks.volumes.inventory import FOR_REQUESTS, FOR_USAGE, Inventory
from tasks.volumes.job.preflight import check_quotas
from tasks.volumes.keys import TIDB_CLUSTER
from tasks.volumes.move import kept
from tasks.volumes.move.bindings import RETAIN
from tasks.volumes.move.findings import describe_kept
from tasks.volumes.move.records import Record, find_record
from tasks.volumes.move.state import Move
from tasks.volumes.report import RequestsReport, UsageReport
from tasks.volumes.requests import moves
from tasks.volumes.requests.progress import Follower
from tasks.volumes.requests.relative import is_relative
from tasks.volumes.requests.selection import Selection
from tasks.volumes.requests.status import Status
from tasks.volumes.requests.target import ONLY_VOLUME as ONLY_VOLUME
from tasks.volumes.requests.target import MoveTarget, Proposal, Target, naming
from tasks.volumes.settings import NO_MOVER_IMAGE, VolumesSettings
from tasks.volumes.tasks import RECONCILE, SAMPLE
from tasks.volumes.usage import reconciler as sampling
from tasks.volumes.usage.assessment import Assessment
from tasks.volumes.usage.disks import assess
from tasks.volumes.usage.groups import find_groups
from tasks.volumes.usage.rules import Grown, doubt_about

POLICY_VERSIONS = policy.VERSIONS


@dataclass(frozen=True)
class Change:
    """A request as it was typed. None leaves an option as the object has it."""

    namespace: str
    names: Sequence[str]
    selector: str | None
    values: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # Want's, by volume
    keep_template: bool | None = None
    evict_leaders: bool | None = None
    urgent: bool = False
    allow_restart: bool = False
    allow_owned: bool = False
    delegate: bool = False

    def targets(self, selection: Selection) -> dict[Target, Wants]:
        wants = {volume: Want(**parts) for volume, parts in self.values.items()}
        chosen = selection.chosen(self.namespace, self.names, self.selector, wants)
        return {selection.open(key): its for key, its in chosen.items()}

    def one_to_move(self, selection: Selection) -> tuple[MoveTarget, Wants]:
        (target, wants), *others = self.targets(selection).items()
        if others:
            raise BadInput("Volumes are moved for one object at a time. Name one, or one volume.")
        if target.key.kind == TIDB_CLUSTER:
            raise Refused(
                f"{target.key}: TiDB Operator may replace a disk that is not the one it made. "
                "Let it refill each replica instead."
            )
        if any(is_relative(want.size) for want in wants.values()):
            raise BadInput("A move takes the size itself, such as data=20Gi.")
        moving = MoveTarget(selection.kube, selection.settings, target.key)
        return moving, moving.resolve(wants)

    def propose(self, target: Target, wants: Wants) -> Proposal:
        flags = {annotations.ALLOW_RESTART: self.allow_restart, annotations.URGENT: self.urgent}
        if self.evict_leaders is not None:
            flags[annotations.EVICT_LEADERS] = self.evict_leaders
        if self.allow_owned:
            flags[annotations.ALLOW_OWNED] = True
        options = {name: "true" if is_on else None for name, is_on in flags.items()}
        if self.keep_template is not None:
            options[annotations.TEMPLATE] = "keep" if self.keep_template else "recreate"
        return target.propose(wants, options, delegate=self.delegate)


def plan(runtime: Runtime, fleet: Fleet, change: Change) -> Operation[RequestsReport]:
    typed = change.targets(_selection(runtime, fleet))
    asked = {target: target.resolve(wants) for target, wants in typed.items()}
    proposals, leaps = yield from _propose(runtime, change, asked)
    if leaps:
        yield Progress(f"{leaps} `modify` asks first, or takes --yes.", "warning")
    return _report([status for proposal in proposals for status in proposal.statuses])


def modify(
    runtime: Runtime,
    judge_by: Fleet | None,
    change: Change,
    reach_fleet: Callable[[Sequence[ObjectRef]], Fleet],
    confirm: Callable[[str], None],
    show: Callable[[RequestsReport], None],
    *,
    wait: bool,
    timeout: float,
) -> Operation[None]:
    """`show` gets the result before it counts as answered, so that no interruption loses it."""
    typed = change.targets(_selection(runtime, judge_by))
    served = [target.key for target in typed if target.needs_fleet]
    follower = Follower(RECONCILE, timeout)
    if recreating := [target for target in typed if target.is_being_recreated()]:
        follower.fleet = reach_fleet(served)
        yield from follower.await_recreation(recreating)
    asked = {target: target.resolve(wants) for target, wants in typed.items()}
    _, leaps = yield from _propose(runtime, change, asked)  # before a fleet is started for nothing
    if leaps:
        confirm(leaps)
    if served and not follower.fleet:
        follower.fleet = reach_fleet(served)

    def submit(target: Target) -> None:
        target.submit(change.propose(target, asked[target]))

    for target in asked:
        read_modify_write(partial(submit, target), on=Conflict)
    if wait:
        statuses = yield from follower.follow(asked)
    else:
        if follower.fleet:  # no watch reports a change to a claim
            follower.fleet.runtime.ledger.add(RECONCILE, map(str, served))
        statuses = [status for target in asked for status in target.observe()]
    show(_report(statuses))
    for target in asked:
        target.acknowledge(finished=wait)


def _propose(
    runtime: Runtime, change: Change, asked: Mapping[Target, Wants]
) -> Operation[tuple[list[Proposal], str]]:
    """With a sentence on any growth that must be confirmed."""
    # A claim that is being changed can fail a dry run by having a newer version.
    proposals = [
        read_modify_write(partial(change.propose, target, wants), on=Conflict)
        for target, wants in asked.items()
    ]
    if len(proposals) > 1:
        check_quotas(runtime.kube, [each for proposal in proposals for each in proposal.changes])
    yield from (Progress(text) for target in asked for text in target.resumed)
    yield from (Progress(text, "warning") for each in proposals for text in each.warnings)
    leaps = ", ".join(leap for proposal in proposals for leap in proposal.leaps)
    return proposals, leaps and f"This grows more than tenfold, and cannot be undone: {leaps}."


def move(
    runtime: Runtime,
    judge_by: Fleet | None,
    change: Change,
    reach_fleet: Callable[[Sequence[ObjectRef]], Fleet],
    confirm: Callable[[RequestsReport], None] | None,
    *,
    wait: bool,
    timeout: float,
) -> Operation[RequestsReport]:
    """`confirm` gets the plan before anything is written. With none, the plan is the result."""
    selection = _selection(runtime, judge_by)
    target, wants = change.one_to_move(selection)
    kube, settings, key = selection.kube, selection.settings, target.key
    evicts = bool(change.evict_leaders)
    asked = Move("pending", dict(wants), evicts, change.allow_owned, change.urgent)
    used = yield from _used_bytes(runtime, settings, key)

    def propose() -> tuple[Record, Status]:
        with naming(key):
            return moves.propose(kube, settings, key, asked, used)

    def submit() -> Wants:
        record, status = propose()  # the answer may have taken a while
        if status.state == "pending":
            record.save(kube)
        return record.move.wants

    _, planned = read_modify_write(propose, on=Conflict)
    if not (confirm or settings.move.image):
        yield Progress(NO_MOVER_IMAGE, "warning")
    if not confirm or planned.state == "done":
        return _report([planned])
    follower = Follower(RECONCILE, timeout)
    if judge_by:  # a fleet that is away has not said what its settings are
        follower.fleet = reach_fleet([key])
    if not settings.move.image:
        raise Refused(NO_MOVER_IMAGE)
    if planned.notes:  # one that is under way has been confirmed
        confirm(_report([planned]))
    follower.fleet = follower.fleet or reach_fleet([key])
    wants = read_modify_write(submit, on=Conflict)
    if wait:
        return _report((yield from follower.follow({target: wants})))
    follower.fleet.runtime.ledger.add(RECONCILE, [str(key)])
    return _report(target.observe())


def _used_bytes(
    runtime: Runtime, settings: VolumesSettings, key: ObjectRef
) -> Operation[dict[str, int]]:
    """By claim, where the statistics are fresh and are of that disk alone."""
    reader = Reader(runtime.kube, [key.namespace])
    inventory = Inventory(reader, FOR_USAGE, [key.namespace])
    yield from reader.read()
    with suppress(KubetendError):
        return {
            disk.name: disk.figures.used
            for each in check.measure(runtime, inventory, settings, only=key)
            for disk in each.disks
            if disk.figures and not doubt_about(disk, Grown(), each.timing)
        }
    return {}


def release_old(runtime: Runtime, change: Change, confirm: Callable[[str], bool]) -> str:
    """`confirm` gets what would go, and says whether to go on."""
    target, _ = change.one_to_move(_selection(runtime, None))
    record = find_record(runtime.kube, target.key)
    with naming(target.key):
        disks = kept.to_release(runtime.kube, record) if record else []
    if not (record and disks):
        return f"{target.key} keeps no old disk."
    if not confirm(f"This lets go of {describe_kept(disks)}. It cannot be undone."):
        return "Nothing was changed."
    kept.release(runtime.kube, record, disks)
    said = f"Released {describe_kept(disks)}."
    if retained := [each.volume.name for each in disks if each.volume.reclaim_policy == RETAIN]:
        said += f" Their own policy is Retain, so delete these yourself: {', '.join(retained)}."
    return said


def status(
    runtime: Runtime, fleet: Fleet, reader: Reader, change: Change
) -> Operation[RequestsReport]:
    selection, gaps = _selection(runtime, fleet), []
    if change.names:
        keys = list(selection.chosen(change.namespace, change.names, change.selector, {}))
    elif change.selector:
        keys = selection.labelled(reader.namespace, change.selector, {})
    else:
        inventory = Inventory(reader, FOR_REQUESTS, reader.chosen_scopes)
        yield from reader.read()
        inventory.require()
        keys = sorted(discovery.find_keys(inventory))
        gaps = inventory.source.coverage.not_checked()
    statuses = []
    for key in keys:
        try:
            statuses += read_modify_write(selection.open(key).observe_with_move, on=Conflict)
        except KubetendError as error:  # one object's error does not hide the others
            if isinstance(error, Unreachable) or len(change.names) == len(keys) == 1:
                raise
            statuses.append(Status(key, "unknown", str(error)))
            gaps.append(NotChecked("volumes", str(key), str(error), namespace=key.namespace))
    return replace(_report(_with_last_passes(runtime, statuses)), not_checked=gaps)


def cancel(runtime: Runtime, change: Change) -> Iterator[tuple[ObjectRef, bool]]:
    """Each object, and whether it had anything to cancel."""
    return ((target.key, target.cancel()) for target in change.targets(_selection(runtime, None)))


def usage(runtime: Runtime, fleet: Fleet, reader: Reader, *, fresh: bool) -> Operation[UsageReport]:
    running = fleet.runtime_or_own
    settings = running.settings.section(VolumesSettings)
    is_sampled, earlier = running is not runtime and settings.usage.source != "off", {}
    with suppress(StoreError):
        earlier = {name: each.data for name, each in sampling.stored(runtime).all().items()}
    inventory = Inventory(reader, FOR_USAGE, reader.chosen_scopes)
    yield from reader.read()
    inventory.require()
    is_stored = reader.namespace in earlier if reader.namespace else bool(earlier)
    if fresh or not (is_sampled and is_stored):
        found = check.measure(runtime, inventory, settings, earlier)
    else:
        found = [
            each
            for group in find_groups(inventory, runtime.kube)
            for each in assess(group, earlier.get(group.key.namespace, {}), settings, clock.now())
        ]
    if not is_sampled:
        yield Progress(
            "No fleet samples usage, so nothing grows by itself: set volumes.usage.source."
        )
    held = _held_elsewhere(runtime, found, is_sampled=is_sampled)
    return UsageReport(
        assessments=found,
        is_sampled_by_fleet=is_sampled,
        findings=[*dict.fromkeys([*held, *(f for each in found for f in each.findings())])],
        not_checked=[*inventory.source.coverage.not_checked(), *sampling.not_checked_in(found)],
        checked=[plural(sum(len(each.disks) for each in found), "claim")],
    )


def git_first_policy(runtime: Callable[[], Runtime], version: str | None) -> list[Object]:
    return policy.manifests(version or policy.served_version(runtime().kube))


def _held_elsewhere(
    runtime: Runtime, found: Sequence[Assessment], *, is_sampled: bool
) -> Iterator[Finding]:
    """What keeps a disk that is due from growing, and cannot be seen on the disk."""
    if not is_sampled:
        for each in found:
            yield from each.held("no fleet samples usage.", "Set volumes.usage.source.")
    elif due := {str(each.group.key) for each in found if each.due}:
        for _, stored in runtime.findings.of(SAMPLE.name):  # a pause, or a write that was refused
            yield from (f for f in stored if f.code == codes.HELD.name and f.subject in due)


def _selection(runtime: Runtime, fleet: Fleet | None) -> Selection:
    """Judges by the fleet's settings where there is a fleet, since it does the work."""
    settings = runtime.settings
    with suppress(StoreError, KubetendError):
        settings = fleet.runtime.settings if fleet else settings
    return Selection(runtime.kube, settings.section(VolumesSettings))


def _report(statuses: Sequence[Status]) -> RequestsReport:
    found = [finding for status in statuses for finding in status.findings]
    return RequestsReport(
        statuses=statuses, findings=found, checked=[plural(len(statuses), "request")]
    )


def _with_last_passes(runtime: Runtime, statuses: list[Status]) -> list[Status]:
    """Only the fleet knows what a job is waiting for. Without it, the cluster's story stands."""
    keys = [str(s.key) for s in statuses if s.state in ("pending", "running", "recreating")]
    last = {}
    with suppress(StoreError):
        answers = runtime.ledger.answers(RECONCILE, keys, since=0)
        last = {key: f"Last pass: {a.message}" for key, a in answers.items() if a.message}
    return [replace(s, message=last.get(str(s.key), s.message)) for s in statuses]
