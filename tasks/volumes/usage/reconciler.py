"""Samples usage, and grows what is due.

`<prefix>:snapshots:volumes-usage` holds each namespace's last samples, by claim. It never expires.
Losing it costs the forecast's history.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tasks.runtime.context import Runtime
from tasks.runtime.errors import Conflict, KubetendError, NotFound
from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.kube import Kube, events
from tasks.runtime.operation import complete
from tasks.runtime.outcome import Outcome, done
from tasks.runtime.reading.reader import Reader
from tasks.runtime.store.snapshots import Snapshots
from tasks.runtime.values import clock
from tasks.runtime.values.objects import CLAIMS, PODS, is_terminating, namespace_of, uid_of
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural
from tasks.volumes import codes
from tasks.volumes.inventory import FOR_WASTE, Inventory
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.usage import growth, sources
from tasks.volumes.usage.assessment import Assessment
from tasks.volumes.usage.disks import Sample, assess
from tasks.volumes.usage.forecast import Figures, remember
from tasks.volumes.usage.groups import Group, find_groups
from tasks.volumes.waste import ownerless_claims, unused_claims

Samples = dict[str, dict[str, Sample]]  # by namespace and claim

_MOST_LISTS = 50  # past this many namespaces, their round trips cost more than one list of all
_ANNOUNCED = {codes.AT_LIMIT.name: "VolumeAtLimit", codes.HELD.name: "VolumeGrowthHeld"}


def stored(runtime: Runtime) -> Snapshots[dict[str, Sample]]:
    return runtime.snapshots("volumes-usage", dict[str, Sample])


def sample(
    runtime: Runtime, groups: Sequence[Group], settings: VolumesSettings, earlier: Samples
) -> Iterator[tuple[Group, dict[str, Sample]]]:
    """Each group with its claims' samples, as soon as all of its nodes have answered."""
    limits = runtime.settings.kube.model_copy(update={"timeout": settings.usage.timeout})
    credentials = runtime.kube.transport.credentials
    kube = Kube(lambda: credentials, limits)
    awaited = [group.nodes for group in groups]
    on_node: dict[str, list[int]] = defaultdict(list)
    for number, nodes in enumerate(awaited):
        for node in nodes:
            on_node[node].append(number)
    figures: dict[sources.Place, Figures] = {}
    errors: dict[str, str] = {}

    def samples_of(group: Group) -> dict[str, Sample]:
        namespace, found = group.key.namespace, {}
        for name, claim in group.claims.items():
            uid, last = uid_of(claim), earlier.get(namespace, {}).get(name)
            history = last.history if last and last.uid == uid else ()
            if (new := figures.get((namespace, name))) and new.usable:
                history = remember(history, new)
            mount = group.mounts.get(name)
            found[name] = Sample(uid, new, errors.get(mount.node, "") if mount else "", history)
        return found

    unplaced = [group for group in groups if not group.nodes]
    for reading in sources.read(kube, settings.usage, on_node):
        figures |= reading.figures
        for node in reading.nodes:
            errors[node] = reading.error
            for number in on_node[node]:
                awaited[number].discard(node)
                if not awaited[number]:
                    yield groups[number], samples_of(groups[number])
    for group in unplaced:
        yield group, samples_of(group)


def run(runtime: Runtime, known: Sequence[Finding], wake: Callable[[ObjectRef], None]) -> Outcome:
    """`known` are the last pass's findings, and `wake` asks for a pass over a new job."""
    settings = runtime.settings.section(VolumesSettings)
    is_off = settings.usage.source == "off"
    inventory = _read(runtime, samples_usage=not is_off)
    groups = [] if is_off else list(find_groups(inventory, runtime.kube))
    earlier = {namespace: each.data for namespace, each in stored(runtime).all().items()}
    announced = {(finding.code, finding.subject) for finding in known}
    latest: Samples = defaultdict(dict)
    findings = dict.fromkeys(unused_claims(inventory, clock.now()))
    judged: list[Assessment] = []
    started = 0

    def act(group: Group, assessments: list[Assessment]) -> None:
        nonlocal started
        due = [each for each in assessments if each.due or each.peers_size]
        if due and runtime.pause.holds("volumes"):
            assessments, due = [replace(each, is_paused=True) for each in assessments], []
        found = [finding for each in assessments for finding in each.findings()]
        try:
            with suppress(Conflict, NotFound):  # it has changed; the next sample decides afresh
                if due and not is_terminating(group.subject):
                    growth.grow(runtime.kube, group, due, wake)
                    started += 1
            for new in (f for f in found if (f.code, f.subject) not in announced):
                if reason := _ANNOUNCED.get(new.code):
                    events.emit(runtime.kube, group.subject, reason, new.message, warning=True)
        except KubetendError as error:  # one object's trouble must not cost the others their growth
            found.append(codes.HELD.about(group.key, str(error)))
        findings.update(dict.fromkeys(found))
        judged.extend(assessments)

    sharing_a_quota = []
    for group, samples in sample(runtime, groups, settings, earlier) if groups else ():
        latest[group.key.namespace] |= samples
        assessments = assess(group, samples, settings, clock.now())
        if group.quotas:
            sharing_a_quota.append((group, assessments))
        else:
            act(group, assessments)
    for group, assessments in sorted(sharing_a_quota, key=lambda each: -_fullest(each[1])):
        act(group, assessments)
    for namespace, samples in latest.items():
        stored(runtime).put(namespace, samples)
    stored(runtime).keep_only(latest)
    count = sum(s.figures is not None for samples in latest.values() for s in samples.values())
    summary = f"sampled {plural(count, 'claim')}, and started {plural(started, 'job')}"
    gaps = [*inventory.source.coverage.not_checked(), *not_checked_in(judged)]
    report = Report(findings=[*findings], not_checked=gaps)
    return done("looked for unused claims" if is_off else summary).with_report(report)


def _read(runtime: Runtime, *, samples_usage: bool) -> Inventory:
    """Pods are most of a cluster, so they are read only where they can tell something."""
    reader = Reader(runtime.kube, runtime.settings.scopes)
    inventory = Inventory(reader, (each for each in FOR_WASTE if each != PODS), reader.scopes)
    complete(reader.read())
    inventory.require()
    claims = (
        inventory.every(CLAIMS) if samples_usage else (c for c, _ in ownerless_claims(inventory))
    )
    if homes := sorted({*map(namespace_of, claims)}):
        inventory.source.want([PODS], homes if len(homes) <= _MOST_LISTS else reader.scopes)
        complete(reader.read())
    return inventory


def not_checked_in(assessments: Sequence[Assessment]) -> Iterator[NotChecked]:
    yield from (gap for each in assessments for gap in each.not_checked())
    if causes := [why for each in assessments for why in each.unmeasured]:
        why = causes[0][0].upper() + causes[0][1:].rstrip(".")
        yield NotChecked(
            "volumes",
            f"How full {plural(len(causes), 'disk is', 'disks are')}",
            f"{why}.",
            "Set volumes.usage.source to prometheus, or grant `get` on nodes/proxy.",
        )


def _fullest(assessments: Sequence[Assessment]) -> float:
    return max((disk.fullness for each in assessments for disk, _ in each.due), default=0.0)
