"""The targets, and the rounds' medians against them as the table in the docs."""

from dataclasses import dataclass
from math import comb
from statistics import median

from workers.cli import render

Rounds = dict[str, list[float]]  # each figure, with its value in each round


@dataclass(frozen=True)
class Target:
    row: str
    figure: str
    title: str
    bound: float
    unit: str
    at_least: bool = False

    def is_met(self, value: float) -> bool:
        return value >= self.bound if self.at_least else value <= self.bound

    def __str__(self) -> str:
        if not self.bound:
            return "none"
        return f"{'at least' if self.at_least else 'at most'} {self.bound:,g}{self.unit}"


_X = " \N{MULTIPLICATION SIGN}"
TARGETS = (
    Target("manifests", "CPU / kubectl's", "CPU, against `kubectl label --local`", 1, _X),
    Target("cluster", "time / kubectl's", "Time, against `kubectl get`", 1, _X),
    Target("cluster", "memory / kubectl's", "Memory, against `kubectl get`", 0.25, _X),
    Target("dump", "CPU / a tenth's", "CPU, against a tenth of the dump", 11, _X),
    Target("dump", "whole: megabytes", "Memory", 1000, " MB"),
    Target("burst", "rate / kopf's", "Rate, against kopf", 1.15, _X, at_least=True),
    Target("burst", "rate / threads'", "Rate, against 8 bare threads", 0.8, _X, at_least=True),
    Target("rest", "% of a core", "Part of a core", 5, "%"),
    Target("rest", "writes", "Writes", 0, ""),
    Target("distant", "rate / loop's", "Rate, against a GET and PUT loop", 6, _X, at_least=True),
    Target("large", "time of large / small", "Time, against 5,000", 12, _X),
    Target("large", "volume start, % of burst", "A volume job's wait, of that time", 10, "%"),
    Target("large", "leader MB", "The leader's RSS", 300, " MB"),
    Target("large", "worker MB", "A worker and its 4 children, PSS", 300, " MB"),
)


def show(results: dict[str, Rounds]) -> None:
    render.table(
        ["row", "figure", "median", "rounds"],
        (
            (row, figure, _number(median(values)), " ".join(map(_number, values)))
            for row, rounds in results.items()
            for figure, values in sorted(rounds.items())
        ),
    )
    render.line()
    render.line("| Row | Figure | Median | Interval | Rounds | Target | Met |")
    render.line("|---|---|---|---|---|---|---|")
    for target in (each for each in TARGETS if each.row in results):
        values = results[target.row][target.figure]
        low, high = interval(values)
        met = ("**no**", "undecided", "yes")[target.is_met(low) + target.is_met(high)]
        middle, spread = _number(median(values)) + target.unit, f"{_number(low)} to {_number(high)}"
        cells = (f"`{target.row}`", target.title, middle, spread, len(values), target, met)
        render.line(f"| {' | '.join(map(str, cells))} |")


def interval(values: list[float]) -> tuple[float, float]:
    """The narrowest pair of rounds that holds the true median with 95% confidence.

    It assumes no distribution. With under six rounds it is their range, and less sure.
    """
    ordered, count = sorted(values), len(values)

    def confidence(left_out: int) -> float:
        return 1 - 2 * sum(comb(count, below) for below in range(left_out + 1)) / 2**count

    left_out = max((each for each in range(count // 2) if confidence(each) >= 0.95), default=0)
    return ordered[left_out], ordered[-1 - left_out]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
