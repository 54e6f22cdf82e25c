"""Asks the API server, without writing, whether a plan could be carried out."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from tasks.runtime.errors import Forbidden, Invalid, Refused, Vetoed
from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import CLAIMS, QUOTAS, Object, namespace_of
from tasks.runtime.values.quantity import format_bytes
from tasks.volumes.annotations import option_key
from tasks.volumes.claims import ClaimChange, capacity_bytes, requested_bytes
from tasks.volumes.deploys.writes import deploy_obstacle
from tasks.volumes.job import quotas
from tasks.volumes.recreation import backups
from tasks.volumes.recreation.preflight import check_successor, check_writes
from tasks.volumes.rules import Plan, leaps
from tasks.volumes.workloads.workload import Workload


def check_start(workload: Workload, plan: Plan) -> None:
    """Everything that is refused before the first write."""
    check_plan(workload, plan)
    check_quotas(workload.kube, plan.unsent)
    if workload.is_ours_to_change:  # where the operator writes, our dry runs prove nothing
        _try_writes(workload.kube, workload.subject, plan)


def check_plan(workload: Workload, plan: Plan) -> None:
    """The part of that which asks nothing of the API server."""
    if held := workload.hold(recreates=bool(plan.edits)):
        raise Refused(f"No change can start while {held}. Wait for that to pass.")
    others_can_go_on = workload.skips_obstacles and not all(step.finished for step in plan.steps)
    if plan.obstacles and not others_can_go_on:
        raise Refused(plan.obstacles[0])
    if leap := next(
        (c for c in leaps(workload.survey, plan) if not workload.is_confirmed(c)), None
    ):
        raise Refused(
            f"Growing {describe_growth(leap)} is more than tenfold, and cannot be undone. If it is "
            "meant, confirm it with `kubetend volumes modify`, or allow it with the annotation "
            f"{option_key(workload.subject, 'max-size', leap.template)}."
        )


def describe_growth(change: ClaimChange) -> str:
    held = capacity_bytes(change.claim) or requested_bytes(change.claim)
    return f"{change.name} from {format_bytes(held)} to {format_bytes(change.size or 0)}"


def check_quotas(kube: Kube, changes: Sequence[ClaimChange]) -> None:
    """For claims of one namespace."""
    if growth := list(_growth(changes)):
        with suppress(Forbidden):  # the dry runs still catch a claim that exceeds a quota alone
            found = kube.list(QUOTAS, namespace_of(changes[0].claim))
            if obstacle := next(quotas.obstacles(growth, found), None):
                raise Refused(obstacle)


def _growth(changes: Iterable[ClaimChange]) -> Iterable[tuple[Object, int]]:
    return ((c.claim, c.size) for c in changes if c.size and "resources" in c.patch)


def _try_writes(kube: Kube, subject: Object, plan: Plan) -> None:
    for claim, _ in _growth(plan.changes):
        if obstacle := deploy_obstacle(kube, claim, subject):
            raise Refused(obstacle)
    try:
        for change in plan.unsent:
            kube.patch(CLAIMS, change.claim, {"spec": change.patch}, dry_run=True)
    except (Vetoed, Invalid) as error:
        raise Refused(f"A dry run failed. {error} Remove that cause and ask again.") from error
    if plan.edits:
        try:
            check_writes(kube, backups.new_backup(subject, plan.templates, []))
            check_successor(kube, subject, plan.templates)
        except Refused as refusal:
            raise Refused(f"{refusal} --keep-template needs no recreation.") from refusal
