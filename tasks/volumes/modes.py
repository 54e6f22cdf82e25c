"""Chooses the mode that governs a StatefulSet, and checks a request under it."""

from contextlib import suppress

from tasks.runtime.errors import NotServed, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.objects import Object, annotations_of, namespace_of
from tasks.volumes.annotations import wants_in
from tasks.volumes.plain import PlainMode
from tasks.volumes.preflight import check_quotas, try_writes
from tasks.volumes.rules import Plan, Survey, make_plan
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb.drive import DriveMode
from tasks.volumes.tidb.follow import FollowMode
from tasks.volumes.tidb.layout import TIDB_CLUSTERS, component_of, is_driven


def mode_for(kube: Kube, settings: VolumesSettings, stateful_set: Object) -> PlainMode:
    if found := component_of(stateful_set):
        cluster = None
        with suppress(NotServed):
            cluster = kube.find(TIDB_CLUSTERS, namespace_of(stateful_set), found.cluster)
        # A cluster that is no longer driven asks for nothing, which ends its job in good order.
        if (cluster and is_driven(cluster)) or not wants_in(annotations_of(stateful_set)):
            return DriveMode(kube, settings, stateful_set, cluster, found.component)
    return PlainMode(kube, settings, stateful_set)


def plan_for(mode: PlainMode, survey: Survey) -> Plan:
    mode.check(survey)
    return make_plan(survey, mode.wants)


def check_start(mode: PlainMode, survey: Survey, plan: Plan) -> None:
    """Everything that is refused before the first write."""
    if held := mode.hold(survey, recreates=bool(plan.edits)):
        raise Refused(f"No change can start while {held}. Wait for that to pass.")
    others_can_go_on = mode.skips_obstacles and not all(step.finished for step in plan.steps)
    if plan.obstacles and not others_can_go_on:
        raise Refused(plan.obstacles[0])
    check_quotas(mode.kube, survey.stateful_set, plan)
    if not isinstance(mode, FollowMode):  # where the operator writes, our dry runs prove nothing
        try_writes(mode.kube, survey.stateful_set, plan)
