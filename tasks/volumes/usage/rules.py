"""Decides whether one volume's replicas grow, and to what size. No I/O."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from tasks.runtime.clock import format_duration
from tasks.runtime.text import format_size
from tasks.volumes.usage.forecast import Figures, Point, Rates, full_in, rates_of

_MIB, _GIB = 2**20, 2**30
# A file system is smaller than its disk, but not by more than this.
_SMALLEST_FILE_SYSTEM, _LARGEST_FILE_SYSTEM = 0.75, 1.05
_CLOCK_SKEW = 120.0
NEARLY_FULL = 0.95
_FORECAST_FROM = 0.5  # an emptier disk does not grow on a forecast alone
_LONGEST_STRIDE = 0.75  # of what is in use: the most that a trend adds in one change
_PER_POD, _TO_START = 90.0, 120.0  # seconds of a paced job, under a real kubelet


@dataclass(frozen=True)
class Policy:
    limit: int
    grow_at: float = 0.8
    by_share: float = 0.25
    by_bytes: int = 0


@dataclass(frozen=True)
class Disk:
    """One replica's claim."""

    name: str
    size: int
    resizing: bool = False
    resized_at: float = 0.0  # when its capacity last changed, if it ever did
    mounted_at: float | None = None
    figures: Figures | None = None
    unread: str = ""  # why there are no figures
    history: Sequence[Point] = ()

    @cached_property
    def rates(self) -> Rates | None:
        return rates_of(self.history, self.figures) if self.figures else None

    def full_in(self, now: float) -> float | None:
        return full_in(self.figures, self.rates, now) if self.figures else None


@dataclass(frozen=True)
class Grown:
    """What the last growth was decided on. It is stored in the cluster, with that job."""

    size: int = 0
    file_systems: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # bytes, inodes
    times: tuple[float, ...] = ()  # of the latest changes, oldest first


@dataclass(frozen=True)
class Timing:
    now: float
    horizon: float
    stale_after: float
    cooldown: float = 0.0
    changes: int = 0  # that the provider allows in `period`; 0 for any number
    period: float = 0.0


@dataclass(frozen=True)
class Decision:
    action: Literal["none", "grow", "catch-up", "growing", "at-limit", "wait", "halted"]
    cause: str = ""  # the figures behind it
    size: int = 0
    urgent: bool = False
    until: float = 0.0  # when a wait ends


def doubt_about(disk: Disk, grown: Grown, timing: Timing) -> str:
    """Why its figures may not be acted on; empty if they may."""
    if not (figures := disk.figures):
        return disk.unread or "there are no statistics"
    if not (
        min(figures.used, figures.available, figures.inodes_used) >= 0
        and 0 < figures.usable <= _LARGEST_FILE_SYSTEM * figures.capacity
        and figures.inodes_used <= figures.inodes
        and figures.at <= timing.now + _CLOCK_SKEW
    ):
        return "its statistics are absurd"
    if (age := timing.now - figures.at) > timing.stale_after:
        return f"its statistics are {format_duration(age)} old"
    sizes = (
        f"its file system has {format_size(figures.capacity)}, the claim {format_size(disk.size)}"
    )
    if figures.capacity > _LARGEST_FILE_SYSTEM * disk.size:
        return f"{sizes}, so it is probably shared"
    if disk.name in grown.file_systems and disk.size <= _LARGEST_FILE_SYSTEM * grown.size:
        is_new = figures.capacity > grown.file_systems[disk.name][0]
    else:
        is_new = figures.at - figures.delay > disk.resized_at
    if not is_new or figures.capacity < _SMALLEST_FILE_SYSTEM * disk.size:
        return f"its statistics do not show the last growth yet ({sizes})"
    return ""


def decide(disks: Sequence[Disk], policy: Policy, grown: Grown, timing: Timing) -> Decision:
    pressed = [
        d for d in disks if not doubt_about(d, grown, timing) and _is_due(d, policy, grown, timing)
    ]
    if any(disk.resizing for disk in disks):
        return Decision("growing", describe(pressed[0], timing.now) if pressed else "")
    if not pressed:
        size = min(grown.size, policy.limit)
        if behind := [disk.name for disk in disks if disk.size < size]:
            return Decision("catch-up", f"{behind[0]} is smaller than its peers", size)
        return Decision("none")
    worst = max(pressed, key=lambda disk: disk.figures.space_share if disk.figures else 0)
    cause, urgent = describe(worst, timing.now), is_urgent(pressed, len(disks), timing.now)
    size = max(_size_for(disk, disks, policy, grown, timing) for disk in pressed)
    if (size := min(size, policy.limit)) <= min(disk.size for disk in pressed):
        return Decision("at-limit", cause, policy.limit, urgent)
    if (until := _free_at(grown, timing)) > timing.now:
        return Decision("wait", cause, size, urgent, until)
    return Decision("grow", cause, size, urgent)


def after_growth(disks: Sequence[Disk], size: int, grown: Grown, timing: Timing) -> Grown:
    seen = {
        disk.name: (disk.figures.capacity, disk.figures.inodes)
        for disk in disks
        if disk.figures and disk.size < size and not doubt_about(disk, grown, timing)
    }
    return Grown(size, seen, (*grown.times, timing.now)[-max(timing.changes, 1) :])


def is_urgent(disks: Sequence[Disk], replicas: int, now: float) -> bool:
    """Whether one would fill before a job that takes the pods in turn has ended."""
    paced = _TO_START + _PER_POD * replicas
    return any(
        max(disk.figures.space_share, disk.figures.inode_share) >= NEARLY_FULL
        or ((left := disk.full_in(now)) is not None and left < paced)
        for disk in disks
        if disk.figures
    )


def due_in(disk: Disk, policy: Policy, timing: Timing) -> float | None:
    """When it reaches the trigger, at its present rate."""
    if not (disk.figures and disk.rates and disk.rates.higher):
        return None
    left = policy.grow_at * disk.figures.usable - disk.figures.used
    return max(0.0, min(left / disk.rates.higher, (disk.full_in(timing.now) or 0) - timing.horizon))


def growth_added_no_inodes(disk: Disk, grown: Grown) -> bool:
    _, before = grown.file_systems.get(disk.name, (0, 0))
    return bool(disk.figures and 0 < disk.figures.inodes <= before)


def describe(disk: Disk, now: float) -> str:
    if not (figures := disk.figures):
        return disk.name
    text = f"{disk.name} uses {figures.space_share:.0%} of {format_size(figures.usable)}"
    if figures.inode_share > figures.space_share:
        text += f" and {figures.inode_share:.0%} of its inodes"
    if disk.rates and (left := disk.full_in(now)):
        rate = format_size(int(3600 * disk.rates.higher))
        text += f", gains {rate} an hour, and is full in {format_duration(left)}"
    return text


def _is_due(disk: Disk, policy: Policy, grown: Grown, timing: Timing) -> bool:
    if not (figures := disk.figures):
        return False
    left = disk.full_in(timing.now)
    return (
        figures.space_share >= policy.grow_at
        or (figures.inode_share >= policy.grow_at and not growth_added_no_inodes(disk, grown))
        or (figures.space_share >= _FORECAST_FROM and left is not None and left <= timing.horizon)
    )


def _size_for(
    disk: Disk, peers: Sequence[Disk], policy: Policy, grown: Grown, timing: Timing
) -> int:
    """One step, and enough to last until the next change can be afforded."""
    size = disk.size + max(policy.by_share * disk.size, policy.by_bytes)
    if disk.figures and disk.rates and disk.rates.higher:
        # One import can raise the hours' average, which must not then be taken for a day's.
        trend = min(disk.rates.lately * _cover(grown, timing), _LONGEST_STRIDE * disk.figures.used)
        cooling = disk.rates.lately * timing.cooldown
        gain = max(disk.rates.now * _burst_cover(grown, timing), trend, cooling)
        size = max(size, (disk.figures.used + gain) * disk.size / disk.figures.usable)
    unit = _GIB if size >= 10 * _GIB else _MIB
    return max(math.ceil(size / unit) * unit, *(peer.size for peer in peers))


def _spent(grown: Grown, timing: Timing) -> list[float]:
    return [at for at in grown.times if timing.now - at < timing.period]


def _cover(grown: Grown, timing: Timing) -> float:
    """How long this change must last: an even part of the time until the budget refills."""
    spent, share = _spent(grown, timing), 0.0
    if timing.changes:
        refills_in = min(spent, default=timing.now) + timing.period - timing.now
        share = refills_in / max(1, timing.changes - len(spent))
    return max(timing.cooldown, share) + timing.horizon


def _burst_cover(grown: Grown, timing: Timing) -> float:
    """Most bursts end soon. One that has already used up changes gets twice as long each time."""
    recent = sum(
        timing.now - at < 4 * timing.horizon * 2**n for n, at in enumerate(grown.times[::-1])
    )
    return timing.cooldown + min(_cover(grown, timing), 2 * timing.horizon * 2**recent)


def _free_at(grown: Grown, timing: Timing) -> float:
    spent = _spent(grown, timing)
    is_spent = timing.changes and len(spent) >= timing.changes
    refill = spent[-timing.changes] + timing.period if is_spent else 0.0
    return max(refill, grown.times[-1] + timing.cooldown if grown.times else 0.0)
