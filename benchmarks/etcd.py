"""How long writes stop during a defragmentation: `python -m benchmarks.etcd --help`."""

import os
import statistics
import subprocess
import time
from itertools import pairwise

import click

from tests.tasks.etcd.members import Member, endpoints, start_all
from tests.tasks.etcd.writing import PLAIN, Writers, put
from workers.local import binaries
from workers.local.fleet import KUBETEND
from workers.local.processes import ProcessGroup
from workers.systems import read_settings

VALUE_BYTES = 100_000


def longest_gap(times, start, end):
    inside = [start, *sorted(t for t in times if start < t < end), end]
    return max(later - earlier for earlier, later in pairwise(inside))


def measure(contender, programs, etcd, megabytes):
    """The longest time with no write accepted by any member, and by the worst single member."""
    with ProcessGroup() as group:
        trio = start_all([Member(group, programs) for _ in range(3)], program=etcd, fsync=True)
        count, value = megabytes * 10**6 // VALUE_BYTES, os.urandom(VALUE_BYTES)
        assert put(trio[0].url, PLAIN, ((f"{'ab'[n % 2]}/{n}", value) for n in range(count)))
        trio[0].etcdctl("del", "--prefix", "a/").check_returncode()
        trio[0].etcdctl("compact", "--physical", str(count + 2)).check_returncode()
        etcdctl = [programs / "etcdctl", f"--endpoints={trio[0].url}", "--command-timeout=5m"]
        commands = {
            "kubetend": [*KUBETEND, "etcd", "maintain", *endpoints(trio), "-y"],
            "etcdctl": [*etcdctl, "defrag", "--cluster"],
        }
        commands["kubetend"].append("--accept-old-version")
        # As an API server would, a writer gives up on a request and sends another.
        with Writers(trio, PLAIN, every=0.01, timeout=0.5) as writers:
            time.sleep(5)
            start = time.monotonic()
            subprocess.run(commands[contender], check=True, capture_output=True)
            time.sleep(1)
            end = time.monotonic()
        assert all(each.database.stat().st_size < 0.75 * megabytes * 10**6 for each in trio)
        taken = writers.acknowledged
        each = ([at for key, at in taken.items() if f"/{m.name}/" in key] for m in trio)
        return longest_gap(taken.values(), start, end), max(
            longest_gap(t, start, end) for t in each
        )


@click.command()
@click.option("--etcd", help="Another etcd program than the sandbox's.")
@click.option("--megabytes", default=600, show_default=True, help="Per member; half is unused.")
@click.option("--rounds", default=5, show_default=True)
def main(etcd, megabytes, rounds):
    """Defragment three members on loopback, with a writer on each, by both tools in turn."""
    programs = binaries.install(binaries.CONTROL_PLANE, read_settings().sandbox)
    results = {"kubetend": [], "etcdctl": []}
    for number in range(rounds):
        for name in sorted(results, reverse=number % 2):
            results[name].append(measure(name, programs, etcd, megabytes))
    click.echo("| Tool | No member accepts a write | One member does not |\n|---|---|---|")
    for name, gaps in results.items():
        cells = (
            f"{statistics.median(g) * 1000:.0f} ms ({min(g) * 1000:.0f} to {max(g) * 1000:.0f})"
            for g in zip(*gaps, strict=True)
        )
        click.echo(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
