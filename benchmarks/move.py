"""How long a move keeps a replica down, and its mover's memory: `python -m benchmarks.move`."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from statistics import median

import click
import psutil

from tasks.runtime.values.objects import (
    CLAIMS,
    PODS,
    STATEFUL_SETS,
    annotations_of,
    dig,
    is_terminating,
    name_of,
    uid_of,
)
from tasks.volumes.move.manifests import COMMAND
from tasks.volumes.rules import is_ready
from tasks.volumes.survey import has_ended
from tasks.volumes.workloads.evictions import EVICT_LEADER, LEADER_EVICTED
from workers.demo.stage import Stage
from workers.leader.watcher import Watcher
from workers.local.fleet import KUBETEND
from workers.sandbox import samples
from workers.sandbox.cluster import Sandbox
from workers.systems import read_settings

GIB = 2**30


def fill(top, count, size):
    paths = [top / f"{number // 100}/{number}" for number in range(count)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(size))
    os.sync()
    return paths


def cold_copy(sandbox, top, paths):
    """What a tool that stops the workload waits for: rsync from the disk, and a sync. No check."""
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    copy, started = sandbox.group.folder / "cold", time.monotonic()
    subprocess.run([sandbox.binaries / "rsync", "-aHXS", f"{top}/", copy], check=True)
    os.sync()
    took = time.monotonic() - started
    shutil.rmtree(copy)
    os.sync()
    return took


def downtime(stage, paths, size, *, new_size):
    """Seconds from the eviction to each later step. The handshake says when the warm copy ends."""
    kube, seen = stage.kube, {}
    first = kube.get(PODS, "default", "db-0")

    def note(changes):
        for pod in (change.object for change in changes):
            steps = {
                "evicted": uid_of(pod) == uid_of(first) and is_terminating(pod),
                "copying": "-final-" in name_of(pod) and dig(pod, "status", "phase") == "Running",
                "verified": "-final-" in name_of(pod) and has_ended(pod),
                "ready": name_of(pod) == "db-0" and uid_of(pod) != uid_of(first) and is_ready(pod),
            }
            for step in filter(steps.get, steps):
                seen.setdefault(step, time.monotonic())

    def question():
        return annotations_of(kube.get(PODS, "default", "db-0")).get(EVICT_LEADER)

    (watcher := Watcher(kube, PODS, note, namespace="default")).start()
    move = [*KUBETEND, "volumes", "move", "statefulset/db", "--yes"]
    env = stage.sandbox.environment() | stage.exports
    quiet = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*move, new_size, "--evict-leaders"], **quiet) as command:
        stage.wait_until("the warm copy", question, timeout=900)
        for path in paths[::100]:
            path.write_bytes(os.urandom(size))
        os.sync()
        answer = {"metadata": {"annotations": {LEADER_EVICTED: question()}}}
        kube.patch(PODS, kube.get(PODS, "default", "db-0"), answer)
    watcher.stop()
    if command.returncode:
        raise click.ClickException("The move failed.")
    subprocess.run([*move, "--release-old"], check=True, **quiet)
    return {step: at - seen["evicted"] for step, at in seen.items()}


def most_memory(sandbox, task, old, new):
    """The peak sum of the mover's and its rsync processes' resident sizes."""
    given = [f"--report={sandbox.group.folder}/report", "--notes=.notes", "--volume", old, new, "0"]
    argv, most = [sys.executable, *COMMAND[1:], task, *given], 0
    with psutil.Popen(argv, env=sandbox.environment(), stdout=subprocess.DEVNULL) as mover:
        while mover.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [mover, *mover.children(recursive=True)]
                most = max(most, sum(each.memory_info().rss for each in family))
            time.sleep(0.02)
    if mover.returncode:
        raise click.ClickException("The mover failed.")
    return most


@click.command()
@click.option("--rounds", default=3, show_default=True)
@click.option("--files", default=20_000, show_default=True, help="Together they have 2 GiB.")
def main(rounds, files):
    """Move a replica with a real fleet, whose movers the sandbox runs on folders."""
    with Sandbox(read_settings().sandbox) as sandbox:
        stage, kube, size = Stage(sandbox), sandbox.kube, 2 * GIB // files
        template = samples.claim_template("data", f"{rounds + 4}Gi")
        kube.create(STATEFUL_SETS, samples.stateful_set("default", "db", template, replicas=1))
        stage.wait_until("db to start", lambda: samples.is_up(kube, "default", "db"))
        settings = {"systems": ["volumes"], "volumes": {"move": {"image": "kubetend"}}}
        stage.start_fleet(settings, flower=False)

        def disk():
            claim = kube.get(CLAIMS, "default", "data-db-0")
            return sandbox.disks.folder_of(claim["spec"]["volumeName"])

        names, ratios = [path.relative_to(disk()) for path in fill(disk(), files, size)], []
        for number in range(rounds):
            paths = [top / name for top in [disk()] for name in names]
            cold = cold_copy(sandbox, disk(), paths)
            at = downtime(stage, paths, size, new_size=f"{rounds + 3 - number}Gi")
            ratios.append(at["ready"] / cold)
            click.echo(
                f"cold copy {cold:.1f} s; down {at['ready']:.2f} s: {at['copying']:.2f} until the "
                f"mover ran, {at['verified'] - at['copying']:.2f} to copy and verify, "
                f"{at['ready'] - at['verified']:.2f} to switch and start"
            )
        click.echo(f"down for {median(ratios):.2f} of a cold copy")

        old, new = sandbox.disks.folder_of("many"), sandbox.disks.folder_of("their-copy")
        fill(old, 10 * files, 1024)
        time.sleep(2)  # the warm copy vouches only for files that have been quiet
        for task in ("warm", "final"):
            most = most_memory(sandbox, task, old, new)
            click.echo(f"{task} copy of {10 * files:,} files: {most / 1e6:.0f} MB at most")


if __name__ == "__main__":
    main()
