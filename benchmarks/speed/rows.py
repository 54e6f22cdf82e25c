"""One round of each comparison. Contenders take turns, in an order that each round shifts."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import click

from benchmarks.speed import statuses
from benchmarks.speed.rest import at_rest
from benchmarks.speed.rig import ROUTES, Burst, Rig, Site
from benchmarks.speed.witness import PeakMemory, Witness
from tasks.runtime.objects import STATEFUL_SETS, Object, annotations_of, name_of
from tasks.volumes.annotations import JOB, SIZE
from workers.sandbox import samples

T = TypeVar("T")
Figures = dict[str, float]

_OVERWRITES_A_SECOND = 20


@dataclass(frozen=True)
class Round:
    rig: Rig
    number: int
    scale: float

    def scaled(self, count: int) -> int:
        return max(10, round(count * self.scale))

    def site(self, size: int) -> Site:
        return self.rig.site(self.scaled(size))

    def in_turn(self, **contenders: Callable[[], T]) -> dict[str, T]:
        names = list(contenders)
        shift = self.number % len(names)
        return {name: contenders[name]() for name in names[shift:] + names[:shift]}


def burst(this: Round) -> Figures:
    rig, site = this.rig, this.site(2000)
    runs = this.in_turn(
        threads=lambda: rig.bare("threads", site, len(site.routes)),
        kubetend=lambda: rig.kubetend(site),
        kopf=lambda: _kopf(rig, site),
    )
    return {
        "rate / kopf's": runs["kubetend"].rate / runs["kopf"].rate,
        "rate / threads'": runs["kubetend"].rate / runs["threads"].rate,
        **_figures(runs),
    }


def start(this: Round) -> Figures:
    rig, site = this.rig, this.site(2000)
    if not rig.release:
        raise click.UsageError("The row `start` needs --release.")
    times = this.in_turn(
        today=lambda: rig.first_write(site), release=lambda: rig.first_write(site, rig.release)
    )
    each = {f"{name}: ms to the first write": 1000 * seconds for name, seconds in times.items()}
    return {"first write / release's": times["today"] / times["release"], **each}


def distant(this: Round) -> Figures:
    rig, site = this.rig, this.site(2000)
    runs = this.in_turn(
        kubetend=lambda: rig.kubetend(site, delay=0.02),
        # Its rate is steady from the first route, and all of them would take minutes.
        loop=lambda: rig.bare("loop", site, this.scaled(100), delay=0.02),
    )
    return {"rate / loop's": runs["kubetend"].rate / runs["loop"].rate, **_figures(runs)}


def workers(this: Round) -> Figures:
    rig, site = this.rig, this.site(2000)
    runs = this.in_turn(
        one=lambda: rig.kubetend(site, delay=0.2),
        four=lambda: rig.kubetend(site, delay=0.2, workers=4),
        kopf=lambda: _kopf(rig, site, delay=0.2),
    )
    return {
        "rate of four / one": runs["four"].rate / runs["one"].rate,
        "rate of one / kopf's": runs["one"].rate / runs["kopf"].rate,
        **_figures(runs),
    }


def repair(this: Round) -> Figures:
    rig, site = this.rig, this.site(300)

    def kubetend() -> list[float]:
        with rig.fleet(site) as fleet:
            message = rig.publish(fleet, site).message
            return _repair_times(rig, site, message, fleet.members[0].check)

    def kopf() -> list[float]:
        with rig.kopf(site) as (written, operator):
            return _repair_times(rig, site, written.message, operator.check)

    figures: Figures = {}
    for name, times in this.in_turn(kubetend=kubetend, kopf=kopf).items():
        cuts = statistics.quantiles(times, n=100, method="inclusive")
        figures |= {f"{name}: p50 ms": 1000 * cuts[49], f"{name}: p99 ms": 1000 * cuts[98]}
    ratios = {
        f"{p} / kopf's": figures[f"kubetend: {p} ms"] / figures[f"kopf: {p} ms"]
        for p in ("p50", "p99")
    }
    return ratios | figures


def large(this: Round) -> Figures:
    """Three figures share the largest burst: its growth, its memory and a volume job's wait."""
    rig, small, site = this.rig, this.site(5000), this.site(50_000)
    figures: Figures = {}

    def ten_times() -> Burst:
        stateful_set = _stateful_set(rig, site.namespace, f"database-{this.number}")

        def resize(message: str) -> None:
            site.witness.wait(message, len(site.routes) // 4, lambda: None)
            figures["volume job: ms to start"] = 1000 * _time_to_start(rig, stateful_set)

        with (
            rig.fleet(site) as fleet,
            PeakMemory(*(member.pid for member in fleet.members)) as peak,
        ):
            written = rig.publish(fleet, site, resize)
        figures.update({"leader MB": peak.leader, "worker MB": peak.worker})
        return written

    runs = this.in_turn(small=lambda: rig.kubetend(small), large=ten_times)
    return {
        "time of large / small": runs["large"].seconds / runs["small"].seconds,
        "volume start, % of burst": figures["volume job: ms to start"] / runs["large"].seconds / 10,
        **figures,
        **_figures(runs),
    }


def rest(this: Round) -> Figures:
    return at_rest(this.rig, this.site(10_000), this.scaled(60))


ROWS = {row.__name__: row for row in (burst, start, distant, workers, repair, rest, large)}


def _kopf(rig: Rig, site: Site, delay: float = 0.0) -> Burst:
    with rig.kopf(site, delay) as (written, _):
        return written


def _figures(runs: dict[str, Burst]) -> Figures:
    return {key: value for name, run in runs.items() for key, value in run.figures(name).items()}


def _repair_times(rig: Rig, site: Site, message: str, check: Callable[[], None]) -> list[float]:
    """Between two events of one watch: the overwrite of a route, and its repair."""
    time.sleep(1)
    site.witness.forget()
    kube, started = rig.sandbox.kube, time.monotonic()
    for index, route in enumerate(list(kube.list(ROUTES, site.namespace))):
        time.sleep(max(0.0, started + 1 + index / _OVERWRITES_A_SECOND - time.monotonic()))
        status = {"parents": statuses.parents("overwritten")}
        kube.update(ROUTES, {**route, "status": status}, subresource="status")
    site.witness.wait(message, len(site.routes), check)
    repaired = site.witness.times(message)
    return [repaired[name] - at for name, at in site.witness.times("overwritten").items()]


def _stateful_set(rig: Rig, namespace: str, name: str) -> Object:
    kube = rig.sandbox.kube
    created = kube.create(STATEFUL_SETS, samples.stateful_set(namespace, name, replicas=1))
    rig.sandbox.controllers.wait_until(lambda: samples.is_up(kube, namespace, name))
    return created


def _time_to_start(rig: Rig, stateful_set: Object) -> float:
    """From sending a request for larger volumes until the set shows the fleet's job."""
    kube, namespace = rig.sandbox.kube, stateful_set["metadata"]["namespace"]
    name = name_of(stateful_set)

    def started_on(obj: Object) -> str:
        return name_of(obj) if JOB in annotations_of(obj) else ""

    with Witness(kube, STATEFUL_SETS, namespace, started_on) as witness:
        live, asked = kube.get(STATEFUL_SETS, namespace, name), time.monotonic()
        kube.patch(STATEFUL_SETS, live, {"metadata": {"annotations": {f"{SIZE}data": "2Gi"}}})
        return witness.wait(name, 1, lambda: None) - asked
