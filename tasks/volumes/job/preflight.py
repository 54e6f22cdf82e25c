"""Asks the API server, without writing, whether a plan could be carried out."""

from contextlib import suppress

from tasks.runtime.errors import AlreadyExists, Forbidden, Invalid, Refused, Vetoed
from tasks.runtime.kube import Kube
from tasks.runtime.objects import (
    CLAIMS,
    QUOTAS,
    REVISIONS,
    Object,
    namespace_of,
)
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.modes.tidb_follow import FollowMode
from tasks.volumes.recreation import backups
from tasks.volumes.recreation.preflight import check_successor
from tasks.volumes.rules import Plan, Survey, quota_obstacles


def try_writes(kube: Kube, stateful_set: Object, plan: Plan) -> None:
    unsent = [change for step in plan.steps for change in step.unsent]
    try:
        for change in unsent:
            kube.patch(CLAIMS, change.claim, {"spec": change.patch}, dry_run=True)
        if plan.edits:
            backup = backups.new_backup(stateful_set, plan.templates, [])
            with suppress(AlreadyExists):
                kube.create(REVISIONS, backup.object, dry_run=True)
    except (Vetoed, Invalid) as error:
        raise Refused(f"A dry run failed. {error} Remove that cause and ask again.") from error
    if plan.edits:
        check_successor(kube, stateful_set, plan.templates)


def check_quotas(kube: Kube, stateful_set: Object, plan: Plan) -> None:
    with suppress(Forbidden):  # the dry runs still catch a claim that exceeds a quota alone
        quotas = kube.list(QUOTAS, namespace_of(stateful_set))
        if obstacle := next(quota_obstacles(plan.changes, quotas), None):
            raise Refused(obstacle)


def check_start(mode: StatefulSetMode, survey: Survey, plan: Plan) -> None:
    """Everything that is refused before the first write."""
    if held := mode.hold(survey, recreates=bool(plan.edits)):
        raise Refused(f"No change can start while {held}. Wait for that to pass.")
    others_can_go_on = mode.skips_obstacles and not all(step.finished for step in plan.steps)
    if plan.obstacles and not others_can_go_on:
        raise Refused(plan.obstacles[0])
    check_quotas(mode.kube, survey.stateful_set, plan)
    if not isinstance(mode, FollowMode):  # where the operator writes, our dry runs prove nothing
        try_writes(mode.kube, survey.stateful_set, plan)
