"""A file system's figures, and how fast it fills. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

Point = tuple[float, int]  # a time, and the bytes in use

_DETAILED, _SPACING, _KEPT = 900, 900, 6 * 3600  # older points are thinned, then dropped
_SHORTEST_TREND = 1800  # over less, one jump would pass for a trend
_PURGE = 0.02  # a fall by this part of the file system ends a trend


@dataclass(frozen=True)
class Figures:
    at: float
    capacity: int
    used: int
    available: int
    inodes: int = 0
    inodes_used: int = 0
    delay: float = 0.0  # how much older than `at` they may be

    @property
    def usable(self) -> int:
        """Less than the capacity, by the blocks that are reserved for root."""
        return self.used + self.available

    @property
    def space_share(self) -> float:
        return self.used / self.usable if self.usable else 0.0

    @property
    def inode_share(self) -> float:
        return self.inodes_used / self.inodes if self.inodes else 0.0


def remember(history: Sequence[Point], figures: Figures) -> list[Point]:
    """A kubelet repeats its figures for a minute or two; only their first time counts."""
    if (
        history
        and 0 <= figures.at - history[-1][0] <= figures.delay
        and figures.used == history[-1][1]
    ):
        return list(history)
    kept: list[Point] = []
    for point in history:
        age = figures.at - point[0]
        if 0 < age <= _KEPT and (
            age <= _DETAILED or not kept or point[0] - kept[-1][0] >= _SPACING
        ):
            kept.append(point)
    return [*kept, (figures.at, figures.used)]


@dataclass(frozen=True)
class Rates:
    """Bytes a second."""

    now: float  # sustained over the last three points, so that one jump is no trend
    lately: float  # over the last hours

    @property
    def higher(self) -> float:
        return max(self.now, self.lately, 0.0)


def rates_of(history: Sequence[Point], figures: Figures) -> Rates | None:
    if len(history) < 3:
        return None
    points = list(history)
    while len(points) > 3 and figures.space_share > 0.995 and points[-1][1] <= points[-2][1]:
        points.pop()  # a full disk stands still, but what filled it has not stopped
    slopes = [_slope(*pair) for pair in pairwise(points[-3:])]
    purged = any(b - a < -_PURGE * figures.usable for (_, a), (_, b) in pairwise(points))
    # Where space is freed from time to time, only what is left from peak to peak is growth.
    levels, half = [used for _, used in points], len(points) // 2
    gain = max(levels[half:]) - max(levels[:half]) if purged else levels[-1] - levels[0]
    span, now = points[-1][0] - points[0][0], min(slopes)
    return Rates(now, gain / span if span >= _SHORTEST_TREND else min(now, gain / span))


def full_in(figures: Figures, rates: Rates | None, now: float) -> float | None:
    if not (rates and rates.higher):
        return None if figures.available else 0.0
    return max(0.0, figures.available / rates.higher - (now - figures.at))


def _slope(earlier: Point, later: Point) -> float:
    return (later[1] - earlier[1]) / (later[0] - earlier[0])
