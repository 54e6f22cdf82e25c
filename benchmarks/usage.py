"""Simulates growth on usage beside two other tools' rules: `python -m benchmarks.usage --help`.

Our side runs the product's own rules. The others are modelled on their documented behaviour.
"""

import math
import random
import statistics
from collections import deque

import click

from tasks.volumes.settings import UsageSettings
from tasks.volumes.usage import rules
from tasks.volumes.usage.budgets import EBS
from tasks.volumes.usage.forecast import Figures, remember

GIB, TIB, MINUTE, HOUR, DAY = 2**30, 2**40, 60, 3600, 86400
START, LIMIT, USABLE = 100 * GIB, 4096 * GIB, 0.97
TICK, DAYS = 15, 3


# Each trace gives the bytes that the workload wants to hold, at each tick.


def steady(chance):
    rate, level = chance.uniform(5, 80) * GIB / DAY, 50 * GIB
    while True:
        yield (level := level + rate * TICK * chance.uniform(0.5, 1.5))


def bursty(chance):
    """A trickle, and about four bursts a day of 5 to 40 GiB over 10 to 60 minutes."""
    level = 50 * GIB
    while True:
        for _ in range(int(chance.expovariate(1 / (6 * HOUR)) / TICK)):
            yield (level := level + 5 * GIB / DAY * TICK)
        size, ticks = chance.uniform(5, 40) * GIB, int(chance.uniform(10, 60) * MINUTE / TICK)
        for _ in range(ticks):
            yield (level := level + size / ticks)


def sawtooth(chance):
    """15 to 45 GiB pile up over 1 to 6 hours and are purged, on a floor that rises slowly."""
    floor, period = 40 * GIB, int(chance.uniform(1, 6) * HOUR / TICK)
    while True:
        height = chance.uniform(15, 45) * GIB
        for tick in range(period):
            floor += 10 * GIB / DAY * TICK
            yield floor + height * tick / period


def sudden_import(chance):
    """Quiet, until 60 to 400 GiB arrive at 20 to 120 MiB a second."""
    level = 50 * GIB
    yield from [level] * int(chance.uniform(0.5, 1.5) * DAY / TICK)
    end, rate = level + chance.uniform(60, 400) * GIB, chance.uniform(20, 120) * 2**20
    while True:
        yield (level := min(end, level + rate * TICK))


TRACES = {"steady": steady, "bursty": bursty, "sawtooth": sawtooth, "import": sudden_import}


# Each contender is asked once a minute, and answers with a size or None.


def threshold_rule(trigger, step, rounded):
    """Neither tool acts again until the statistics show its last change."""

    def make(_provider):
        acted_on = None

        def ask(_now, size, resizing, figures):
            nonlocal acted_on
            if resizing or figures.capacity == acted_on or figures.space_share < trigger:
                return None
            acted_on = figures.capacity
            return rounded(size + max(step * size, GIB))

        return ask

    return make


def whole_gib(size):
    return math.ceil(size / GIB) * GIB


def kubetend(provider):
    history, changes, grown, settings = [], [], rules.Grown(), UsageSettings()
    limits = {"changes": provider.changes, "period": provider.per, "settling": provider.settling}

    def ask(now, size, resizing, figures):
        nonlocal history, grown
        history = remember(history, figures)
        disk = rules.Disk(
            "data", size, size + resizing, figures=figures, history=history, changes=changes
        )
        timing = rules.Timing(now, settings.horizon, settings.stale_after, **limits)
        decision = rules.decide(disk, rules.Policy(LIMIT), grown, timing)
        if decision.action != "grow":
            return None
        grown = rules.after_growth([disk], decision.size, grown, timing)
        changes.append(now)
        return decision.size

    return ask


CONTENDERS = {
    "kubetend": kubetend,
    "pvc-autoresizer": threshold_rule(0.9, 0.1, whole_gib),
    "Gardener": threshold_rule(0.8, 0.1, whole_gib),
    "Either, at 80% and 25%": threshold_rule(0.8, 0.25, whole_gib),
}


def simulate(trace, contender, seed, provider):
    """Minutes in which the workload wanted more than there was, and the mean size in GiB."""
    demand, delays, ask = trace(random.Random(seed)), random.Random(-seed), contender(provider)
    size, wanted, grows_at, changes = START, None, None, deque(maxlen=provider.changes)
    measured_until, full, bought = 0, 0, 0
    for now in range(TICK, DAYS * DAY, TICK):
        is_spent = len(changes) == provider.changes and now - changes[0] < provider.per
        is_settling = changes and now - changes[-1] < provider.settling * size / TIB
        if wanted and not (grows_at or is_spent or is_settling):
            changes.append(now)  # until then the provider refuses, and the resizer retries
            grows_at = now + delays.uniform(26, 72)
        if grows_at and now >= grows_at:
            size, wanted, grows_at = wanted, None, None
        capacity, level = int(USABLE * size), int(next(demand))
        if now >= measured_until:
            used, measured_until = min(level, capacity), now + delays.uniform(64, 125)
            figures = Figures(now, capacity, used, capacity - used)
        if now % MINUTE == 0:
            wanted = ask(now, size, bool(wanted), figures) or wanted
        full, bought = full + TICK * (level > capacity), bought + TICK * size
    return full / MINUTE, bought / (DAYS * DAY) / GIB


@click.command()
@click.option("--seeds", default=40, show_default=True, help="Traces of each kind.")
@click.option("--first-seed", default=1001, show_default=True)
@click.option("--settling/--no-settling", default=True, help="EBS's wait after each change.")
def main(seeds, first_seed, settling):
    """Print the mean minutes spent full, and the mean GiB held, over three days."""
    click.echo(f"| Trace | {' | '.join(CONTENDERS)} |\n|{'---|' * (len(CONTENDERS) + 1)}")
    provider = EBS if settling else EBS.model_copy(update={"settling": 0})
    overall = {name: [] for name in CONTENDERS}

    def row(label, results):
        means = ([statistics.mean(column) for column in zip(*r, strict=True)] for r in results)
        cells = (f"{minutes:.1f} min, {gib:.0f} GiB" for minutes, gib in means)
        click.echo(f"| {label} | {' | '.join(cells)} |")

    for kind, trace in TRACES.items():
        chosen = range(first_seed, first_seed + seeds)
        results = {
            n: [simulate(trace, c, seed, provider) for seed in chosen]
            for n, c in CONTENDERS.items()
        }
        row(kind, results.values())
        for name, each in results.items():
            overall[name] += each
    row("all", overall.values())


if __name__ == "__main__":
    main()
