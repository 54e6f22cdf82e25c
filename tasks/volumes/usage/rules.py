"""Decides whether a disk grows, and to what size. No I/O."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from tasks.runtime.values.clock import format_duration
from tasks.runtime.values.text import format_size
from tasks.volumes.usage.forecast import Figures, Point, Rates, full_in, rates_of

_MIB, _GIB, _TIB = 2**20, 2**30, 2**40
# A file system is smaller than its disk, but not by more than this.
_SMALLEST_FILE_SYSTEM, _LARGEST_FILE_SYSTEM = 0.75, 1.05
_CLOCK_SKEW = 120.0
NEARLY_FULL = 0.95
_FORECAST_FROM = 0.5  # an emptier disk does not grow on a forecast alone
_LONGEST_STRIDE = 0.75  # of what is in use: the most that a trend adds in one change
_TO_GROW = 210.0  # seconds from a decision to a larger file system, under a real kubelet
_LEAST_STEP = 0.05  # under a tight quota; a smaller one is not worth a change
_LONGEST_BURST = 7200.0  # no more of a burst is bought to outlast a provider's wait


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
    requested: int = 0
    resized_at: float = 0.0  # when its capacity last changed, if it ever did
    mounted_at: float | None = None
    figures: Figures | None = None
    unread: str = ""  # why there are no figures
    history: Sequence[Point] = ()
    changes: Sequence[float] = ()  # when we changed it, oldest first
    room: int | None = None  # how much more its quota allows
    obstacle: str = ""  # why it can never grow

    @property
    def resizing(self) -> bool:
        return self.requested > self.size

    @property
    def fullness(self) -> float:
        return max(self.figures.space_share, self.figures.inode_share) if self.figures else 0.0

    @cached_property
    def rates(self) -> Rates | None:
        return rates_of(self.history, self.figures) if self.figures else None

    def full_in(self, now: float) -> float | None:
        return full_in(self.figures, self.rates, now) if self.figures else None


@dataclass(frozen=True)
class Grown:
    """What the last growth was decided on. It is stored in the cluster, before that growth."""

    size: int = 0  # that all replicas are brought to
    file_systems: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # bytes, inodes
    times: tuple[float, ...] = ()  # of the changes that 0.2.0 made; later ones are on each claim
    sizes: Mapping[str, int] = field(default_factory=dict)  # of the disks under those file systems


@dataclass(frozen=True)
class Timing:
    now: float
    horizon: float
    stale_after: float
    cooldown: float = 0.0
    changes: int = 0  # that the provider allows in `period`; 0 for any number
    period: float = 0.0
    settling: float = 0.0  # for each TiB, how long the provider refuses the next change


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
    is_new = figures.at - figures.delay > disk.resized_at
    if _has_grown_since(disk, grown):
        is_ours = disk.size <= _LARGEST_FILE_SYSTEM * grown.size
        is_new = (is_new or is_ours) and figures.capacity > grown.file_systems[disk.name][0]
    if not is_new or figures.capacity < _SMALLEST_FILE_SYSTEM * disk.size:
        return f"its statistics do not show the last growth yet ({sizes})"
    return ""


def decide(disk: Disk, policy: Policy, grown: Grown, timing: Timing) -> Decision:
    now = timing.now
    is_due = _is_due(disk, policy, grown, timing)
    cause, urgent = describe(disk, now) if is_due else "", is_due and is_urgent(disk, now)
    if disk.obstacle:
        return Decision("halted", cause, urgent=urgent)
    if disk.resizing:
        return Decision("growing", cause, disk.requested, urgent)
    if not is_due or doubt_about(disk, grown, timing):
        return Decision("none")
    if (size := min(_size_for(disk, policy, grown, timing), policy.limit)) <= disk.size:
        return Decision("at-limit", cause, policy.limit, urgent)
    if disk.room is not None and size > (most := max(disk.requested, disk.size) + disk.room):
        if disk.room < _LEAST_STEP * disk.size:
            return Decision("halted", cause, size, urgent)
        size = most // _unit(most) * _unit(most)
    if (until := _free_at(disk, timing)) > now:
        return Decision("wait", cause, size, urgent, until)
    return Decision("grow", cause, size, urgent)


def after_growth(disks: Sequence[Disk], size: int, grown: Grown, timing: Timing) -> Grown:
    """A disk whose figures are in doubt keeps what was known of it, or the doubt would go."""
    file_systems, sizes = {}, {}
    for disk in disks:
        if disk.figures and not disk.resizing and not doubt_about(disk, grown, timing):
            file_systems[disk.name] = disk.figures.capacity, disk.figures.inodes
            sizes[disk.name] = disk.size
        elif disk.name in grown.file_systems:
            file_systems[disk.name] = grown.file_systems[disk.name]
            sizes[disk.name] = grown.sizes.get(disk.name, grown.size - 1)
    return Grown(size or grown.size, file_systems, grown.times, sizes)


def _has_grown_since(disk: Disk, grown: Grown) -> bool:
    before = grown.sizes.get(disk.name, grown.size - 1)  # 0.2.0 stored only the size after
    return disk.name in grown.file_systems and disk.size > before


def is_urgent(disk: Disk, now: float) -> bool:
    """Whether it is nearly full, or would be full before a growth that began now has ended."""
    left = disk.full_in(now)
    return disk.fullness >= NEARLY_FULL or (left is not None and left < _TO_GROW)


def due_in(disk: Disk, policy: Policy, timing: Timing) -> float | None:
    """When it reaches the trigger, at its present rate."""
    if not (disk.figures and disk.rates and disk.rates.higher):
        return None
    left = policy.grow_at * disk.figures.usable - disk.figures.used
    return max(0.0, min(left / disk.rates.higher, (disk.full_in(timing.now) or 0) - timing.horizon))


def growth_added_no_inodes(disk: Disk, grown: Grown) -> bool:
    _, before = grown.file_systems[disk.name] if _has_grown_since(disk, grown) else (0, 0)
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


def _size_for(disk: Disk, policy: Policy, grown: Grown, timing: Timing) -> int:
    """One step, and enough to last until the next change can be afforded."""
    size = disk.size + max(policy.by_share * disk.size, policy.by_bytes)
    if (figures := disk.figures) and disk.rates and disk.rates.higher:
        # One import can raise the hours' average, which must not then be taken for a day's.
        trend = min(disk.rates.lately * _cover(disk, timing), _LONGEST_STRIDE * figures.used)
        cooling = disk.rates.lately * timing.cooldown
        gain = max(disk.rates.now * _burst_cover(disk, timing), trend, cooling)
        per_byte = disk.size / figures.usable
        size = max(size, (figures.used + gain) * per_byte)
        if timing.settling:
            size = max(size, _outlasting(disk, disk.rates.now * per_byte, timing))
    return max(math.ceil(size / _unit(size)) * _unit(size), grown.size)


def _outlasting(disk: Disk, rate: float, timing: Timing) -> float:
    """The size that lasts through its own settling, which is the longer the larger the disk.

    At a high enough rate there is none, so a burst is taken to end within `_LONGEST_BURST`.
    """
    used = disk.fullness * disk.size
    filled_while_settling = rate * timing.settling / _TIB
    outlasting = (used + rate * _TO_GROW) / max(1 - filled_while_settling, 1e-9)
    return min(outlasting, used + rate * _LONGEST_BURST)


def _unit(size: float) -> int:
    return _GIB if size >= 10 * _GIB else _MIB


def _spent(disk: Disk, timing: Timing) -> list[float]:
    return [at for at in disk.changes if timing.now - at < timing.period]


def _cover(disk: Disk, timing: Timing) -> float:
    """How long this change must last: an even part of the time until the budget refills."""
    spent, share = _spent(disk, timing), 0.0
    if timing.changes:
        refills_in = min(spent, default=timing.now) + timing.period - timing.now
        share = refills_in / max(1, timing.changes - len(spent))
    return max(timing.cooldown, share) + timing.horizon


def _burst_cover(disk: Disk, timing: Timing) -> float:
    """Most bursts end soon. One that has already used up changes gets twice as long each time."""
    latest = enumerate(disk.changes[: -max(timing.changes, 1) - 1 : -1])
    recent = sum(timing.now - at < 4 * timing.horizon * 2**n for n, at in latest)
    return timing.cooldown + min(_cover(disk, timing), 2 * timing.horizon * 2.0**recent)


def _free_at(disk: Disk, timing: Timing) -> float:
    spent = _spent(disk, timing)
    is_spent = timing.changes and len(spent) >= timing.changes
    refill = spent[-timing.changes] + timing.period if is_spent else 0.0
    pause = max(timing.cooldown, timing.settling * disk.size / _TIB)
    return max(refill, disk.changes[-1] + pause if disk.changes else 0.0)
