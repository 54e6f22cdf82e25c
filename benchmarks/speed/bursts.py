"""One round of each comparison of writing statuses."""

import time

from benchmarks.speed.bench import Figures, Round
from benchmarks.speed.rig import Burst, Rig
from benchmarks.speed.witness import PeakMemory, Witness
from tasks.runtime.values.objects import STATEFUL_SETS, Object, annotations_of, name_of
from tasks.volumes.annotations import JOB, SIZE
from workers.sandbox import samples


def burst(this: Round) -> Figures:
    rig, site = this.rig, this.site(2000)
    runs = this.in_turn(
        threads=lambda: rig.bare("threads", site, len(site.routes)),
        kubetend=lambda: rig.kubetend(site),
        kopf=lambda: rig.kopf(site),
    )
    return {
        "rate / kopf's": runs["kubetend"].rate / runs["kopf"].rate,
        "rate / threads'": runs["kubetend"].rate / runs["threads"].rate,
        **_figures(runs),
    }


def distant(this: Round) -> Figures:
    rig, site = this.rig, this.site(2000)
    runs = this.in_turn(
        kubetend=lambda: rig.kubetend(site, delay=0.02),
        # Its rate is steady from the first route, and all of them would take minutes.
        loop=lambda: rig.bare("loop", site, this.scaled(100), delay=0.02),
    )
    return {"rate / loop's": runs["kubetend"].rate / runs["loop"].rate, **_figures(runs)}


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


def _figures(runs: dict[str, Burst]) -> Figures:
    return {key: value for name, run in runs.items() for key, value in run.figures(name).items()}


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
