"""Asks the API server, without writing, whether a plan could be carried out."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from tasks.runtime.errors import Forbidden, Invalid, Refused, Vetoed
from tasks.runtime.kube import Kube
from tasks.runtime.objects import (
    CLAIMS,
    QUOTAS,
    Object,
    dig,
    name_of,
    namespace_of,
)
from tasks.runtime.quantity import format_bytes, parse_bytes
from tasks.volumes.claims import ClaimChange, class_of, requested_bytes
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.modes.tidb_follow import FollowMode
from tasks.volumes.recreation import backups
from tasks.volumes.recreation.preflight import check_successor
from tasks.volumes.rules import Plan, Survey


def try_writes(kube: Kube, subject: Object, plan: Plan) -> None:
    try:
        for change in plan.unsent:
            kube.patch(CLAIMS, change.claim, {"spec": change.patch}, dry_run=True)
        if plan.edits:
            backups.try_writes(kube, backups.new_backup(subject, plan.templates, []))
    except (Vetoed, Invalid) as error:
        raise Refused(f"A dry run failed. {error} Remove that cause and ask again.") from error
    if plan.edits:
        check_successor(kube, subject, plan.templates)


def check_quotas(kube: Kube, subject: Object, plan: Plan) -> None:
    with suppress(Forbidden):  # the dry runs still catch a claim that exceeds a quota alone
        quotas = kube.list(QUOTAS, namespace_of(subject))
        if obstacle := next(quota_obstacles(plan.unsent, quotas), None):
            raise Refused(obstacle)


def check_start(mode: StatefulSetMode, survey: Survey, plan: Plan) -> None:
    """Everything that is refused before the first write."""
    if held := mode.hold(survey, recreates=bool(plan.edits)):
        raise Refused(f"No change can start while {held}. Wait for that to pass.")
    others_can_go_on = mode.skips_obstacles and not all(step.finished for step in plan.steps)
    if plan.obstacles and not others_can_go_on:
        raise Refused(plan.obstacles[0])
    check_quotas(mode.kube, survey.subject, plan)
    if not isinstance(mode, FollowMode):  # where the operator writes, our dry runs prove nothing
        try_writes(mode.kube, survey.subject, plan)


def quota_obstacles(changes: Iterable[ClaimChange], quotas: Iterable[Object]) -> Iterator[str]:
    """Summed, because dry runs that each fit a quota may not fit it together."""
    needed: dict[str, int] = {}
    for change in changes:
        if change.size and "resources" in change.patch:
            growth = max(0, change.size - requested_bytes(change.claim))
            by_class = f"{class_of(change.claim)}.storageclass.storage.k8s.io"
            for resource in ("requests.storage", f"{by_class}/requests.storage"):
                needed[resource] = needed.get(resource, 0) + growth
    for quota in quotas:
        if quota["spec"].get("scopes") or quota["spec"].get("scopeSelector"):
            continue  # left to the dry runs, since it may not cover these claims
        for resource, limit in (quota["spec"].get("hard") or {}).items():
            if needed.get(resource):
                free = parse_bytes(limit) - parse_bytes(dig(quota, "status", "used", resource) or 0)
                if needed[resource] > free:
                    yield (
                        f"The claims need {format_bytes(needed[resource])} more, but quota "
                        f"{name_of(quota)} has {format_bytes(max(free, 0))} of {resource} left. "
                        "Raise the quota or ask for less."
                    )
