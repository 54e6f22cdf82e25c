"""Chooses the mode that governs a StatefulSet, and checks a request under it."""

from contextlib import suppress

from tasks.runtime.errors import NotServed
from tasks.runtime.kube import Kube
from tasks.runtime.objects import Object, annotations_of, namespace_of
from tasks.volumes.annotations import wants_in
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.modes.tidb_drive import DriveMode
from tasks.volumes.rules import Plan, Survey, make_plan
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb.layout import TIDB_CLUSTERS, component_of, is_driven


def mode_for(kube: Kube, settings: VolumesSettings, stateful_set: Object) -> StatefulSetMode:
    if found := component_of(stateful_set):
        cluster = None
        with suppress(NotServed):
            cluster = kube.find(TIDB_CLUSTERS, namespace_of(stateful_set), found.cluster)
        # A cluster that is no longer driven asks for nothing, which ends its job in good order.
        if (cluster and is_driven(cluster)) or not wants_in(annotations_of(stateful_set)):
            return DriveMode(kube, settings, stateful_set, cluster, found.component)
    return StatefulSetMode(kube, settings, stateful_set)


def plan_for(mode: StatefulSetMode, survey: Survey) -> Plan:
    mode.check(survey)
    return make_plan(survey, mode.wants)
