"""Measures kubetend against kubectl, kopf and bare clients. See docs/internals/performance.md."""

import os
from collections import defaultdict
from pathlib import Path

import click

from benchmarks.speed import bursts, checks, report
from benchmarks.speed.bench import Bench, Round
from benchmarks.speed.rest import rest
from tasks.runtime.logs import configure_logging
from workers.cli import render
from workers.systems import read_settings

# Each with its usual rounds. The large cluster comes late, since it burdens the shared etcd.
ROWS = {
    "manifests": (checks.manifests, 9),
    "dump": (checks.dump, 3),
    "burst": (bursts.burst, 9),
    "distant": (bursts.distant, 6),
    "large": (bursts.large, 2),
    "cluster": (checks.cluster, 2),
    "rest": (rest, 2),
}
_DATA = os.environ.get("KUBETEND_TEST_DATA")


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--rounds", type=click.IntRange(1), help="By default 2 to 9, by the row's length.")
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Multiplies every size. The targets are for 1.",
)
@click.option(
    "--crds",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=_DATA and Path(_DATA, "crds", "gateway-api"),
    help="The Gateway API's CRDs. By default crds/gateway-api in KUBETEND_TEST_DATA.",
)
def main(rows: tuple[str, ...], rounds: int | None, scale: float, crds: Path | None) -> None:
    """Measure the named rows, or all."""
    rows = tuple(row for row in ROWS if row in rows or not rows)
    if not crds and {"burst", "distant", "large"} & {*rows}:
        raise click.UsageError("Statuses need --crds: stand-ins would cost the server far less.")
    settings = read_settings()
    configure_logging(settings.log)
    results: dict[str, report.Rounds] = defaultdict(lambda: defaultdict(list))
    try:
        with Bench(settings.sandbox, crds, scale) as bench:
            for row in rows:
                measure, usual = ROWS[row]
                for number in range(rounds or usual):
                    figures = measure(Round(bench, number))
                    for figure, value in figures.items():
                        results[row][figure].append(value)
                    headline, value = next(iter(figures.items()))
                    render.note(f"{row}, round {number + 1}: {headline} = {value:.2f}")
    finally:
        report.show(results)


if __name__ == "__main__":
    main()
