"""Measures kubetend against kopf and bare clients. See docs/internals/performance.md."""

import os
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import click
import orjson

from benchmarks.speed import report
from benchmarks.speed.rig import Rig
from benchmarks.speed.rows import ROWS, Round
from tasks.runtime.logs import configure_logging
from workers.cli import render
from workers.sandbox.cluster import OWN_CRDS, Sandbox
from workers.systems import read_settings


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--rounds", type=click.IntRange(1), default=6, show_default=True)
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Multiplies every size. The targets are for 1.",
)
@click.option(
    "--crds",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The Gateway API's CRDs. By default crds/gateway-api in KUBETEND_TEST_DATA.",
)
@click.option(
    "--release",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="An earlier release's source, for the row `start`.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="dist/speed",
    show_default=True,
    help="Keeps each row's latest rounds, and the chart of them all.",
)
def main(
    rows: tuple[str, ...],
    rounds: int,
    scale: float,
    crds: Path | None,
    release: Path | None,
    out: Path,
) -> None:
    """Measure the named rows, or all."""
    settings = read_settings()
    configure_logging(settings.log)
    out.mkdir(parents=True, exist_ok=True)
    with Sandbox(settings.sandbox) as sandbox, ExitStack() as stack:
        sandbox.install_crds(crds or _default_crds())
        rig = Rig(sandbox, stack, release)
        render.note("warming up")
        ROWS["burst"](Round(rig, 0, scale=0.01))
        if release:
            ROWS["start"](Round(rig, 0, scale=0.01))
        for row in rows or [row for row in ROWS if release or row != "start"]:
            results = defaultdict(list)
            for number in range(rounds):
                figures = ROWS[row](Round(rig, number, scale))
                for figure, value in figures.items():
                    results[figure].append(value)
                headline, value = next(iter(figures.items()))
                render.note(f"{row}, round {number + 1} of {rounds}: {headline} = {value:.2f}")
                (out / f"{row}.json").write_bytes(orjson.dumps(results))
    report.show(report.load(out))
    report.draw(report.load(out), out / "performance.png")


def _default_crds() -> Path:
    if data := os.environ.get("KUBETEND_TEST_DATA"):
        return Path(data, "crds", "gateway-api")
    render.note("No --crds: the schemaless stand-ins cost the server far less than the real CRDs.")
    return OWN_CRDS / "gateway-api"


if __name__ == "__main__":
    main()
