"""Samples usage, and starts the jobs that are due.

A growth is one write, which holds both the job and the file system sizes that it was decided on. So
no crash and no loss of Redis can repeat it.

`<prefix>:snapshots:volumes-usage` holds each namespace's last samples, by claim. It never expires.
Losing it costs the forecast's history.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tasks.runtime.context import Runtime
from tasks.runtime.errors import Conflict, KubetendError, NotFound
from tasks.runtime.findings import Finding
from tasks.runtime.kube import Kube, events
from tasks.runtime.objects import CLAIMS, STATEFUL_SETS, is_terminating, name_of, uid_of
from tasks.runtime.outcome import Outcome, done
from tasks.runtime.quantity import format_bytes
from tasks.runtime.store.snapshots import Snapshots
from tasks.runtime.text import plural
from tasks.volumes.annotations import JobState, Want, direct_job
from tasks.volumes.keys import CLAIM, Key
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.usage import codes, options, rules, sources
from tasks.volumes.usage.assessment import Assessment, Sample, assess
from tasks.volumes.usage.forecast import Figures, remember
from tasks.volumes.usage.workloads import Workload, find_workloads

Samples = dict[str, dict[str, Sample]]  # by namespace and claim

_ANNOUNCED = {codes.AT_LIMIT.name: "VolumeAtLimit", codes.HELD.name: "VolumeGrowthHeld"}


def stored(runtime: Runtime) -> Snapshots[dict[str, Sample]]:
    return runtime.snapshots("volumes-usage", dict[str, Sample])


def sample(
    runtime: Runtime, workloads: Sequence[Workload], settings: VolumesSettings, earlier: Samples
) -> Iterator[tuple[Workload, dict[str, Sample]]]:
    """Each workload with its claims' samples, as soon as all of its nodes have answered."""
    limits = runtime.settings.kube.model_copy(update={"timeout": settings.usage.timeout})
    credentials = runtime.kube.transport.credentials
    kube = Kube(lambda: credentials, limits)
    awaited = [workload.nodes for workload in workloads]
    on_node: dict[str, list[int]] = defaultdict(list)
    for number, nodes in enumerate(awaited):
        for node in nodes:
            on_node[node].append(number)
    figures: dict[sources.Place, Figures] = {}
    errors: dict[str, str] = {}

    def samples_of(workload: Workload) -> dict[str, Sample]:
        namespace, found = workload.key.namespace, {}
        for claim in (claim for claims in workload.volumes.values() for claim in claims):
            name, uid = name_of(claim), uid_of(claim)
            last = earlier.get(namespace, {}).get(name)
            history = last.history if last and last.uid == uid else ()
            if (new := figures.get((namespace, name))) and new.usable:
                history = remember(history, new)
            mount = workload.mounts.get(name)
            found[name] = Sample(uid, new, errors.get(mount.node, "") if mount else "", history)
        return found

    unplaced = [workload for workload in workloads if not workload.nodes]
    for reading in sources.read(kube, settings.usage, on_node):
        figures |= reading.figures
        for node in reading.nodes:
            errors[node] = reading.error
            for number in on_node[node]:
                awaited[number].discard(node)
                if not awaited[number]:
                    yield workloads[number], samples_of(workloads[number])
    for workload in unplaced:
        yield workload, samples_of(workload)


def run(runtime: Runtime, known: Sequence[Finding], wake: Callable[[Key], None]) -> Outcome:
    """`known` are the last pass's findings, and `wake` asks for a pass over a new job."""
    settings = runtime.settings.section(VolumesSettings)
    scopes = runtime.settings.scopes
    workloads = [each for scope in scopes for each in find_workloads(runtime.kube, scope)]
    earlier = {namespace: each.data for namespace, each in stored(runtime).all().items()}
    announced = {(finding.code, finding.subject) for finding in known}
    latest: Samples = defaultdict(dict)
    findings: dict[Finding, None] = {}
    started = 0
    for workload, samples in sample(runtime, workloads, settings, earlier):
        latest[workload.key.namespace] |= samples
        assessments = assess(workload, samples, settings, time.time())
        found = [finding for each in assessments for finding in each.findings()]
        findings |= dict.fromkeys(found)
        try:
            with suppress(Conflict, NotFound):  # it has changed; the next sample decides afresh
                if _act(runtime, workload, assessments):
                    started += 1
                    wake(workload.key)
            for new in (f for f in found if (f.code, f.subject) not in announced):
                if reason := _ANNOUNCED.get(new.code):
                    events.emit(runtime.kube, workload.subject, reason, new.message, warning=True)
        except KubetendError as error:  # one object's trouble must not cost the others their growth
            action = "Remove that cause. It is tried again at the next sample."
            findings[codes.HELD.about(str(workload.key), str(error), action)] = None
    for namespace, samples in latest.items():
        stored(runtime).put(namespace, samples)
    stored(runtime).keep_only(latest)
    count = sum(s.figures is not None for samples in latest.values() for s in samples.values())
    summary = f"sampled {plural(count, 'claim')}, and started {plural(started, 'job')}"
    return done(summary).with_findings(findings)


def _act(runtime: Runtime, workload: Workload, assessments: Sequence[Assessment]) -> bool:
    subject = workload.subject
    due = [each for each in assessments if each.decision.action in ("grow", "catch-up")]
    hurried = next((each for each in assessments if each.must_hurry), None)
    if not (due or hurried) or is_terminating(subject) or runtime.pause.holds("volumes"):
        return False
    if hurried and hurried.job:
        message = "A claim would fill before its turn, so the rest now grow at once."
        events.emit(
            runtime.kube, subject, "GrowingOnUsage", message, occasion=str(hurried.grown.size)
        )
        _write(runtime.kube, workload, replace(hurried.job, urgent=True), {})
        return True
    growth, wants = options.growth_of(subject), {}
    urgent = any(each.decision.urgent for each in due)
    for each in due:
        decision = each.decision
        wants[each.volume] = Want(format_bytes(decision.size))
        if decision.action == "grow":
            growth[each.volume] = rules.after_growth(
                each.disks, decision.size, each.grown, each.timing
            )
        pace = ", all claims at once" if urgent else ""
        message = f"{decision.cause}. Growing {each.volume} to {wants[each.volume]}{pace}."
        events.emit(runtime.kube, subject, "GrowingOnUsage", message)
    job = direct_job(subject, wants, urgent=urgent)
    _write(runtime.kube, workload, job, options.as_annotation(subject, growth))
    return True


def _write(kube: Kube, workload: Workload, job: JobState, marks: Mapping[str, str]) -> None:
    metadata = job.metadata(workload.subject)
    metadata["annotations"] |= marks
    resource = CLAIMS if workload.key.kind == CLAIM else STATEFUL_SETS
    kube.patch(resource, workload.subject, {"metadata": metadata})


def look(
    runtime: Runtime, scope: str | None, settings: VolumesSettings, earlier: Samples, *, ask: bool
) -> Iterator[Assessment]:
    """For the command, which writes nothing. Without `ask`, the fleet's samples are shown."""
    workloads = list(find_workloads(runtime.kube, scope))
    remembered = ((each, earlier.get(each.key.namespace, {})) for each in workloads)
    for workload, samples in sample(runtime, workloads, settings, earlier) if ask else remembered:
        yield from assess(workload, samples, settings, time.time())
