"""Turns a group's claims, samples and records into what the rules judge. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tasks.runtime.errors import Refused
from tasks.runtime.values.clock import parse_time
from tasks.runtime.values.objects import Object, annotations_of, dig, name_of
from tasks.runtime.values.quantity import parse_bytes
from tasks.runtime.values.text import did_you_mean
from tasks.volumes.annotations import job_of, option_key
from tasks.volumes.claims import (
    capacity_bytes,
    changes_of,
    modified_at,
    requested_bytes,
)
from tasks.volumes.deploys import standing
from tasks.volumes.job import quotas
from tasks.volumes.keys import CLAIM
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb.layout import component_of
from tasks.volumes.usage import options
from tasks.volumes.usage.assessment import Assessment
from tasks.volumes.usage.budgets import budget_for
from tasks.volumes.usage.forecast import Figures, Point
from tasks.volumes.usage.groups import Group
from tasks.volumes.usage.rules import Disk, Grown, Timing


@dataclass(frozen=True)
class Sample:
    """What is known of one claim's use. It is also the format of its snapshot."""

    uid: str = ""
    figures: Figures | None = None
    unread: str = ""
    history: Sequence[Point] = ()


def assess(
    group: Group,
    samples: Mapping[str, Sample],
    settings: VolumesSettings,
    now: float,
    *,
    is_paused: bool = False,
) -> list[Assessment]:
    """`samples` are by claim name."""
    subject, usage, assessments = group.subject, settings.usage, []
    for volume, claims in group.volumes.items():
        timing = Timing(now, usage.horizon, usage.stale_after, settings.cooldown)
        budgets = (budget_for(claim, group.classes, usage.budgets) for claim in claims)
        if budget := next(filter(None, budgets), None):
            settling = budget.settling or 0
            timing = replace(timing, changes=budget.changes, period=budget.per, settling=settling)
        disks = [_disk(claim, group, samples.get(name_of(claim), Sample())) for claim in claims]
        plain = Assessment(group, volume, disks, timing, Grown(), is_paused=is_paused)
        try:
            policy = options.policy_of(subject, volume)
            _check(group, opted_in=bool(policy))
            assessments.append(_with_records(replace(plain, policy=policy)))
        except Refused as refusal:
            assessments.append(replace(plain, refusal=str(refusal)))
    return assessments


def _with_records(plain: Assessment) -> Assessment:
    group, volume = plain.group, plain.volume
    subject, claims = group.subject, group.volumes[volume]
    grown, size = options.growth_of(subject).get(volume, Grown()), 0
    if group.key.kind == CLAIM:
        size = grown.size
    elif request := standing.requests_of(subject, claims).get(volume):
        grown = replace(grown, size=(size := parse_bytes(request.grown or 0)))
    elif (job := job_of(subject)) and job.phase in ("cancelled", "stopped"):
        size = grown.size  # 0.2.0's growth was ended by hand, so the peers are not asked again
    # The last of the record's times is the one that the claim has too.
    disks = [replace(d, changes=(*grown.times[:-1], *d.changes)) for d in plain.disks]
    return replace(plain, disks=disks, grown=grown, standing_size=size)


def _check(group: Group, *, opted_in: bool) -> None:
    subject = group.subject
    if opted_in and group.key.kind != CLAIM and component_of(subject):
        raise Refused(
            "TiDB Operator may replace a disk that differs from the TidbCluster's spec, so its "
            "volumes do not grow on usage. Use `kubetend volumes modify tidbcluster/NAME`."
        )
    prefix = option_key(subject, "max-size", "")
    named = {k.removeprefix(prefix) for k in annotations_of(subject) if k.startswith(prefix)}
    if not opted_in and (unknown := named - {"", *group.volumes}):
        advice = did_you_mean(min(unknown), group.volumes)
        raise Refused(f"Its annotation {prefix}{min(unknown)} names no volume template. {advice}")


def _disk(claim: Object, group: Group, sample: Sample) -> Disk:
    mount = group.mounts.get(name_of(claim))
    was_resized = modified_at(claim) or dig(claim, "status", "allocatedResources")
    writers = (claim["metadata"].get("managedFields") or []) if was_resized else []
    times = (parse_time(w.get("time")) or 0 for w in writers if w.get("subresource") == "status")
    is_mounted = mount is not None and (mount.is_placed or sample.figures is not None)
    return Disk(
        name_of(claim),
        capacity_bytes(claim),
        requested_bytes(claim),
        resized_at=max(times, default=modified_at(claim)),
        mounted_at=mount.since if mount and is_mounted else None,
        figures=sample.figures if is_mounted else None,
        unread=sample.unread,
        history=sample.history,
        changes=changes_of(claim),
        room=quotas.room_for(claim, group.quotas),
        obstacle=group.obstacles.get(name_of(claim), ""),
    )
