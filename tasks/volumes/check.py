"""The read-only check of volumes: requests, usage and waste."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import cast

from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError, Refused
from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.kube import Kube
from tasks.runtime.reading.reader import Reader
from tasks.runtime.values import clock
from tasks.runtime.values.objects import CLAIMS, STATEFUL_SETS, Object, annotations_of, namespace_of
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural
from tasks.volumes import findings
from tasks.volumes.annotations import JOB, MOVES
from tasks.volumes.discovery import list_revisions
from tasks.volumes.inventory import FOR_CHECK, MALFORMED, PLACE, Inventory
from tasks.volumes.job.preflight import check_plan
from tasks.volumes.move import reconciler as moves
from tasks.volumes.move import records
from tasks.volumes.recreation import backups
from tasks.volumes.requests.status import status_of, status_of_recreation
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb.layout import TIDB_CLUSTERS
from tasks.volumes.usage import reconciler as usage
from tasks.volumes.usage.assessment import Assessment
from tasks.volumes.usage.disks import assess
from tasks.volumes.usage.groups import find_groups
from tasks.volumes.waste import unused_claims
from tasks.volumes.workloads.choice import workload_of


def subscribe(runtime: Runtime, reader: Reader) -> Callable[[], Report]:
    return partial(_judge, runtime, Inventory(reader, FOR_CHECK, reader.chosen_scopes))


def _judge(runtime: Runtime, inventory: Inventory) -> Report:
    settings, is_live = runtime.settings.section(VolumesSettings), bool(inventory.reader.kube)
    sets, claims = ([*inventory.every(kind)] for kind in (STATEFUL_SETS, CLAIMS))
    found: list[Finding] = []
    gaps = [*inventory.malformed]
    for subject in (*sets, *(claim for claim in claims if JOB in annotations_of(claim))):
        try:
            found += _placed(subject, _about_requests(inventory, settings, subject))
        except MALFORMED:
            if is_live:
                raise
            what, why = str(ObjectRef.of(subject)), "The API server would not accept it."
            gaps.append(NotChecked("volumes", what, why, "Correct it.", namespace_of(subject)))
    found += _about_recreations(inventory, settings)
    found += _about_moves(inventory, settings)
    found += unused_claims(inventory, clock.now())
    coverage = inventory.source.coverage
    if is_live:
        try:
            assessments = measure(runtime, inventory, settings)
        except KubetendError as error:
            gaps.append(NotChecked("volumes", "How full the disks are", str(error)))
        else:
            found += (finding for each in assessments for finding in each.findings())
            gaps += usage.not_checked_in(assessments)
        gaps += coverage.not_checked()
    elif sets or claims:
        gaps.append(NotChecked("volumes", "How full the disks are", "Files do not say."))
        gaps += coverage.not_checked("Pod", "PersistentVolumeClaim", "StorageClass")
    else:
        gaps += coverage.not_checked("StatefulSet", "PersistentVolumeClaim")
    counts = ((STATEFUL_SETS, sets, "StatefulSet"), (CLAIMS, claims, "claim"))
    scopes = inventory.reader.chosen_scopes
    checked = [
        plural(len(objects), noun)
        for resource, objects, noun in counts
        if any(coverage.knows(resource.kind, scope) for scope in scopes)
    ]
    return Report(findings=found, not_checked=gaps, checked=checked)


def _about_requests(
    inventory: Inventory, settings: VolumesSettings, subject: Object
) -> Iterator[Finding]:
    clusters = inventory.within(TIDB_CLUSTERS, namespace_of(subject))
    unused = cast(Kube, None)  # with its survey at hand, a workload reads nothing
    try:
        workload = workload_of(unused, settings, subject, inventory.survey(subject), clusters.get)
        yield from status_of(workload, check_plan).findings
    except Refused as refusal:
        yield findings.refused(ObjectRef.of(subject), str(refusal))


def _about_recreations(inventory: Inventory, settings: VolumesSettings) -> Iterator[Finding]:
    stored = list_revisions(inventory, backups.LABEL)
    for key in filter(None, dict.fromkeys(map(backups.key_of, stored))):
        kube = cast(Kube, inventory.reader.kube)
        live = kube.find(STATEFUL_SETS, key.namespace, key.name)
        saved = backups.read_backups(kube, key.namespace, key.name)
        yield from status_of_recreation(kube, settings, key, live, saved).findings


def _about_moves(inventory: Inventory, settings: VolumesSettings) -> Iterator[Finding]:
    for revision in list_revisions(inventory, MOVES):
        try:
            if record := records.opened(revision):
                claims = inventory.within(CLAIMS, record.key.namespace)
                yield from moves.report(cast(Kube, inventory.reader.kube), record, claims, settings)
        except Refused as refusal:
            yield findings.refused(records.key_of(revision) or ObjectRef.of(revision), str(refusal))


def _placed(subject: Object, found: Iterator[Finding]) -> Iterator[Finding]:
    file, line = subject.get(PLACE, (None, None))
    return (replace(finding, file=file, line=line) for finding in found)


def measure(
    runtime: Runtime,
    inventory: Inventory,
    settings: VolumesSettings,
    earlier: usage.Samples | None = None,
    only: ObjectRef | None = None,
) -> list[Assessment]:
    """With the caller's own rights: from their Prometheus, or else from the kubelets."""
    own = runtime.settings.section(VolumesSettings).usage.source
    source = {"source": "prometheus" if own == "prometheus" else "kubelet"}
    settings = settings.model_copy(update={"usage": settings.usage.model_copy(update=source)})
    groups = [group for group in find_groups(inventory, runtime.kube) if only in (None, group.key)]
    return [
        replace(assessment, is_the_fleets=False)
        for group, samples in usage.sample(runtime, groups, settings, earlier or {})
        for assessment in assess(group, samples, settings, clock.now())
    ]
