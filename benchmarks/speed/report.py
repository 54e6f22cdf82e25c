"""The targets, and the rounds' medians against them, as text and as a chart."""

from dataclasses import dataclass
from math import comb
from pathlib import Path
from statistics import median

import orjson

from workers.cli import render

Rounds = dict[str, list[float]]  # each figure, with its value in each round


@dataclass(frozen=True)
class Target:
    figure: str
    title: str
    bound: float
    unit: str
    at_least: bool = False

    def is_met(self, value: float) -> bool:
        return value >= self.bound if self.at_least else value <= self.bound

    def __str__(self) -> str:
        return f"{'at least' if self.at_least else 'at most'} {self.bound:g}{self.unit}"


TARGETS = (
    Target("rate / kopf's", "Publish 2,000: rate against kopf", 1.15, "x", at_least=True),
    Target("rate / threads'", "Publish 2,000: against 8 bare threads", 0.8, "x", at_least=True),
    Target("first write / release's", "Time to the first write, against 0.1.0", 0.5, "x"),
    Target("rate / loop's", "20 ms away: against a GET and PUT loop", 6, "x", at_least=True),
    Target("rate of four / one", "200 ms away: 4 workers against 1", 3.6, "x", at_least=True),
    Target("rate of one / kopf's", "200 ms away: 1 worker against kopf", 1, "x", at_least=True),
    Target("p50 / kopf's", "Repair: p50 against kopf", 1.2, "x"),
    Target("p99 / kopf's", "Repair: p99 against kopf", 3, "x"),
    Target("volume start, % of burst", "Volume job's wait, as part of a burst", 10, "%"),
    Target("time of large / small", "Time for 50,000 against 5,000", 12, "x"),
    Target("leader MB", "Leader's memory with 50,000", 300, " MB"),
    Target("worker MB", "Worker's memory with 50,000", 300, " MB"),
    Target("rest: % of a core", "At rest: part of a core", 3, "%"),
    Target("rest: writes", "At rest: writes", 0, ""),
)


def load(folder: Path) -> dict[str, Rounds]:
    return {path.stem: orjson.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))}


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
    verdicts = []
    for target, values in _measured(results):
        low, high, confidence = interval(values)
        met = ("NO", "undecided", "yes")[target.is_met(low) + target.is_met(high)]
        spread = f"{_number(low)} to {_number(high)} ({confidence:.0%} of {len(values)} rounds)"
        verdicts.append((target.title, _number(median(values)) + target.unit, spread, target, met))
    render.table(["work", "median", "interval", "target", "met"], verdicts)


def interval(values: list[float]) -> tuple[float, float, float]:
    """The narrowest pair of rounds that holds the true median with 95% confidence, and that
    confidence. It assumes no distribution. With under six rounds it is their range, and less sure.
    """
    ordered, count = sorted(values), len(values)

    def confidence(left_out: int) -> float:
        return 1 - 2 * sum(comb(count, below) for below in range(left_out + 1)) / 2**count

    left_out = max((each for each in range(count // 2) if confidence(each) >= 0.95), default=0)
    return ordered[left_out], ordered[-1 - left_out], confidence(left_out)


def draw(results: dict[str, Rounds], path: Path) -> None:
    """Each bar is a median as a part of its target, so that one line stands for all targets."""
    from matplotlib.figure import Figure

    measured = [(target, values) for target, values in _measured(results) if target.bound]
    groups = {
        title: members
        for title, at_least in (("Longer is better", True), ("Shorter is better", False))
        if (members := [pair for pair in measured if pair[0].at_least == at_least])
    }
    heights = [len(members) for members in groups.values()]
    figure = Figure(figsize=(9, 1.2 + 0.38 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)
    for axes, (title, members) in zip(panels[:, 0], groups.items(), strict=True):
        for place, (target, values) in enumerate(members):
            value = median(values)
            colour = "#4c8fbd" if target.is_met(value) else "#e08a3c"
            axes.barh(place, value / target.bound, height=0.6, color=colour)
            axes.plot([each / target.bound for each in values], [place] * len(values), "k.", ms=4)
            verdict = "" if target.is_met(value) else ", missed"
            label = f"{_number(value)}{target.unit} ({target}{verdict})"
            axes.text(1.02, place, label, va="center", transform=axes.get_yaxis_transform())
        axes.axvline(1, color="black", linestyle="--", linewidth=1)
        axes.set_yticks(range(len(members)), [target.title for target, _ in members])
        axes.invert_yaxis()
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Measured / target. Bars are medians; dots are rounds.")
    figure.savefig(path, dpi=130)


def _measured(results: dict[str, Rounds]) -> list[tuple[Target, list[float]]]:
    found = {figure: values for rounds in results.values() for figure, values in rounds.items()}
    return [(target, found[target.figure]) for target in TARGETS if target.figure in found]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
