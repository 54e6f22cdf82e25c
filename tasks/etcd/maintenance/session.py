"""One `etcd maintain`: it plans, asks, and follows the run, from this process or on the fleet."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tasks.etcd.maintenance import job
from tasks.etcd.maintenance.rules import Run
from tasks.etcd.settings import Cluster
from tasks.runtime.errors import KubetendError, Transient
from tasks.runtime.fleet.client import Fleet
from tasks.runtime.operation import Operation, Progress
from tasks.runtime.passes import PAUSED
from tasks.runtime.store.connection import StoreError
from tasks.runtime.system import Job

if TYPE_CHECKING:
    from tasks.runtime.pause import Pause


@dataclass(frozen=True)
class Here:
    """Takes the steps from this process."""

    cluster: Cluster
    timeout: float  # for each quick request
    snapshot: Path | None
    discover: bool
    say: Callable[[str], None]  # told before a step that blocks
    pause: "Pause | None" = None
    patience: float = 0.0  # how long a pause is waited out

    def runs(self, run: Run) -> Iterator[Run]:
        from tasks.etcd.maintenance import backup, steps  # late: `etcd status` needs no gRPC

        place = backup.File(self.snapshot) if self.snapshot else backup.folder_of(self.cluster)
        maintainer = steps.Maintainer(
            self.cluster, self.timeout, place, self.discover, lambda begun: self.say(begun.message)
        )
        run, free_at = run.but(snapshot=bool(place)), time.monotonic()
        while run.state == "running":
            if run.busy_since or not run.changed_nothing:
                time.sleep(job.SETTLE)
            if run.dry_run or not (why := self._why_held()):
                yield (run := maintainer.advance(run))
                free_at = time.monotonic()
            elif time.monotonic() - free_at > self.patience:
                yield (run := run.but(state="stopped", message=f"{why} Then run this again."))
            else:
                yield run.but(message=why)
                time.sleep(job.SETTLE)

    def _why_held(self) -> str:
        try:
            is_paused = self.pause and self.pause.holds("etcd")
        except Transient as error:
            return f"A pause could not be seen, so this waits. {error}"
        return "etcd is paused, so this waits. Run `kubetend resume etcd`." if is_paused else ""

    def snapshot_alone(self, path: Path) -> str:
        """A cluster that is too ill for the repair needs its backup the most."""
        from tasks.etcd.maintenance import backup

        try:
            new = backup.File(path).next_path()
            return backup.save_from_any(self.cluster, new, self.timeout, self.discover)[1]
        except KubetendError as error:
            return f"saved no snapshot: {error}"


@dataclass(frozen=True)
class OnFleet:
    """Has the fleet take the steps."""

    fleet: Fleet
    maintain: Job
    cluster: Cluster
    timeout: float

    def submit(self, run: Run) -> int:
        job.request(self.fleet.runtime, self.cluster.name, run)
        return self.fleet.runtime.ledger.add(self.maintain, [self.cluster.name])

    def runs(self, run: Run) -> Iterator[Run]:
        name, limit = self.cluster.name, self.timeout
        for answers in self.fleet.run(
            self.maintain,
            [name],
            lambda *_: False,
            timeout=limit,
            since=self.submit(run),
            patience=limit,
        ):
            with suppress(StoreError):
                stored = job.latest(self.fleet.runtime, name)
                if not stored or stored.id != run.id:
                    raise KubetendError(
                        f"The fleet no longer has this request for {name}: Redis lost it, or "
                        "another replaced it. Run this again; it goes on from the present state."
                    )
                last = answers.get(name)
                held = last and (last.verdict == "failed" or last.reason == PAUSED.reason)
                yield stored.but(message=last.message) if last and held else stored
                if stored.state != "running":
                    return


def plan_and_ask(
    runner: Here | OnFleet, here: Here | None, asked: Run, confirm: Callable[[], None]
) -> Operation[Run]:
    """The run to go on with, or one that is over. `here` also takes the fleet's first snapshot."""
    snapshot = here.snapshot if here else None
    run = yield from follow((here or runner).runs(asked.but(id=uuid.uuid4().hex, dry_run=True)))
    if run.plan:
        yield Progress(f"The plan for {runner.cluster.name}:")
    for number, step in enumerate(run.plan, 1):
        yield Progress(f"  {number}. {step}")
    if run.plan and snapshot and snapshot.exists():
        yield Progress(
            f"{snapshot} is kept. The snapshot goes beside it, with the date in its name."
        )
    if asked.dry_run:
        return run
    if run.state == "stopped" and here and snapshot:
        yield Progress(line := here.snapshot_alone(snapshot))
        return run.but(log=(*run.log, line))
    if run.state != "done" or not run.plan:
        return run
    confirm()
    if here and here is not runner:
        return (yield from follow(here.runs(asked), until=lambda run: run.saved))
    return asked


def follow(
    runs: Iterator[Run], shown: int = 0, until: Callable[[Run], bool] = lambda _run: False
) -> Operation[Run]:
    """Tells each new line of the log after the first `shown`, and why the run waits."""
    said = ""
    for run in runs:
        yield from map(Progress, () if run.dry_run else run.log[shown:])
        if run.state == "running" and run.message not in (said, ""):
            yield Progress(run.message)
        shown, said = len(run.log), run.message
        if until(run):
            break
    return run
