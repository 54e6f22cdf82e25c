"""How long a check holds up writes: `python -m benchmarks.etcd_check --help`."""

import os
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import click

from benchmarks.etcd import longest_gap
from tests.tasks.etcd.members import Member, start_all
from tests.tasks.etcd.writing import PLAIN, Writers, put
from workers.local import binaries
from workers.local.fleet import KUBETEND
from workers.local.processes import ProcessGroup
from workers.systems import read_settings

VALUE_BYTES = 2**17
FILLERS = 8


def filled_trio(group, programs, etcd, mebibytes):
    """One member is filled and all three are restored from it, which takes a third of the time."""
    source, value = Member(group, programs).start(program=etcd).wait(), os.urandom(VALUE_BYTES)

    def fill(part):
        numbers = range(part, mebibytes * 2**20 // VALUE_BYTES, FILLERS)
        assert put(source.url, PLAIN, ((f"/registry/secrets/a/{n:06}", value) for n in numbers))

    snapshot, trio = group.folder / "snapshot.db", [Member(group, programs) for _ in range(3)]
    with ThreadPoolExecutor(FILLERS) as pool:
        list(pool.map(fill, range(FILLERS)))
        source.etcdctl("snapshot", "save", snapshot).check_returncode()
        source.process.kill()
        list(pool.map(lambda member: member.restore(snapshot, trio), trio))
    os.sync()  # or the writers' fsyncs would wait for these files
    return start_all(trio, program=etcd, fsync=True)


def longest_wait(trio, command):
    """Of any writer, for one write. Each member has a writer, which never gives up."""
    with Writers(trio, PLAIN, every=0.005, timeout=60) as writers:
        time.sleep(0.5)
        start = time.monotonic()
        printed = subprocess.run(command, env={}, capture_output=True, text=True, check=True).stdout
        time.sleep(0.5)
        end = time.monotonic()
    assert '"hashes_compared": false' not in printed, printed
    taken = writers.acknowledged
    each = ([at for key, at in taken.items() if f"/{member.name}/" in key] for member in trio)
    return max(longest_gap(times, start, end) for times in each)


@click.command()
@click.option("--etcd", help="Another etcd program than the sandbox's.")
@click.option("--mebibytes", default=1024, show_default=True, help="Of values, on each member.")
@click.option("--rounds", default=9, show_default=True)
@click.option("--seconds", default=210, show_default=True, help="No round starts after this.")
def main(etcd, mebibytes, rounds, seconds):
    """Check three members on loopback, with a writer on each, by both tools in turn."""
    deadline = time.monotonic() + seconds
    programs = binaries.install(binaries.CONTROL_PLANE, read_settings().sandbox)
    with ProcessGroup() as group:
        trio = filled_trio(group, programs, etcd, mebibytes)
        given = (f"--endpoints={trio[0].url}", "--cluster")
        commands = {
            "kubetend etcd check": [
                *KUBETEND,
                "etcd",
                "check",
                *given,
                "--fail-on=never",
                "-ojson",
            ],
            "etcdctl endpoint hashkv": [
                *(programs / "etcdctl", "endpoint", "hashkv", *given, "--command-timeout=1m")
            ],
        }
        longest_wait(trio, commands["etcdctl endpoint hashkv"])  # the first scan maps the pages
        waits = {name: [] for name in commands}
        for number in range(rounds):
            if number and time.monotonic() > deadline:
                break
            for name in sorted(commands, reverse=number % 2):
                waits[name].append(1000 * longest_wait(trio, commands[name]))
        click.echo(f"Each database holds {trio[0].database.stat().st_size / 2**20:.0f} MiB.")
    click.echo("| Tool | A writer's longest wait | Rounds |\n|---|---|---|")
    for name, ms in waits.items():
        spread = f"{statistics.median(ms):.0f} ms ({min(ms):.0f} to {max(ms):.0f})"
        click.echo(f"| `{name} --cluster` | {spread} | {len(ms)} |")


if __name__ == "__main__":
    main()
