"""Lowers the sizes that would grow a shrunk claim back."""

from dataclasses import replace

from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import STATEFUL_SETS, annotations_of
from tasks.volumes.annotations import JOB, Want, Wants, record, wants_in
from tasks.volumes.deploys import standing
from tasks.volumes.deploys.standing import StandingRequest
from tasks.volumes.rules import Survey, size_in
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.usage.options import growth_of
from tasks.volumes.usage.rules import Grown
from tasks.volumes.workloads.statefulset import StatefulSet


def lower_floors(kube: Kube, settings: VolumesSettings, survey: Survey, wants: Wants) -> None:
    """The move's size then overrules `modify`'s, growth on usage, and the set's annotation."""
    subject = survey.subject
    workload = StatefulSet(kube, settings, subject)
    asked, annotated = workload.wants_of(survey.claims), wants_in(annotations_of(subject))
    requests, lowered = standing.requests_of(subject, survey.claims), {}
    for name, want in wants.items():
        recorded = 0 if name in requests else growth_of(subject).get(name, Grown()).size
        floor = max(size_in(name, asked.get(name, Want())) or 0, recorded)
        if (size := size_in(name, want)) and floor > size:
            request = requests.get(name, StandingRequest()).next(grown=None)
            lowered[name] = request.with_typed(Want(want.size), annotated.get(name, Want()))
    if lowered:
        marks = standing.as_annotations(lowered)
        if job := workload.job:  # or the smaller size would pass for a correction of the template
            marks[JOB] = record(replace(job, raised_from={}), subject)
        kube.patch(STATEFUL_SETS, subject, {"metadata": {"annotations": marks}})
