"""One pass over an open move: start it, take a replica one step further, or end it."""

import secrets
from collections.abc import Iterator

from tasks.runtime.context import Runtime
from tasks.runtime.errors import Forbidden, Invalid, Refused
from tasks.runtime.findings.finding import Finding
from tasks.runtime.kube import Kube
from tasks.runtime.outcome import Outcome, failed, wait
from tasks.runtime.passes import PAUSED
from tasks.runtime.values import clock
from tasks.runtime.values.objects import VOLUMES, Object, uid_of
from tasks.volumes import reasons
from tasks.volumes.annotations import describe
from tasks.volumes.job.queue import Queue
from tasks.volumes.move import bindings, findings, manifests, movers, preflight, rules
from tasks.volumes.move.kept import still_kept
from tasks.volumes.move.movers import Setback
from tasks.volumes.move.observed import Observed
from tasks.volumes.move.records import Record
from tasks.volumes.move.rules import Replica
from tasks.volumes.move.state import Turn
from tasks.volumes.move.stepping import Stepper
from tasks.volumes.move.turns import TurnPass
from tasks.volumes.settings import NO_MOVER_IMAGE, VolumesSettings

_HICCUP = 20.0  # a quota needs a moment to count a deleted claim as gone


def reconcile(runtime: Runtime, record: Record) -> Outcome:
    settings = runtime.settings.section(VolumesSettings)
    stepper = Stepper(Observed(runtime.kube, record.key), record, settings)
    if not settings.move.image:  # it may be a temporary fleet's
        outcome = wait(30, NO_MOVER_IMAGE, reason=reasons.BLOCKED)
    else:
        try:
            outcome = _step(runtime, stepper)
        except (Refused, Forbidden, Invalid) as error:
            outcome = _give_up(stepper, error)
    return outcome.with_findings(report(runtime.kube, record, stepper.seen.claims, settings))


def report(
    kube: Kube, record: Record, claims: dict[str, Object], settings: VolumesSettings
) -> Iterator[Finding]:
    move = record.move
    yield from findings.assess(record.key, move, claims, settings.stall_after, clock.now())
    yield from findings.about_kept(record.key, [] if move.is_open else still_kept(kube, record))


def _step(runtime: Runtime, stepper: Stepper) -> Outcome:
    move, turn = stepper.record.move, stepper.record.move.turn
    # A pause must not leave a replica down.
    may_rest = not move.ending and (turn is None or turn.stage == "copying")
    if may_rest and runtime.pause.holds("volumes"):
        return PAUSED
    if turn:
        return TurnPass(stepper, turn).run()
    if move.ending:
        movers.delete_all(stepper.seen)
        is_stopped = move.ending == "stopped"
        stepper.emit(f"Volumes{move.ending.title()}", move.message, warning=is_stopped)
        return stepper.progress(phase=move.ending, ending="")
    if move.phase == "pending":
        return _start(runtime, stepper)
    try:
        return _next_turn(stepper)
    except Setback as setback:
        return stepper.set_back(setback)


def _give_up(stepper: Stepper, error: Exception) -> Outcome:
    move, turn = stepper.record.move, stepper.record.move.turn
    if not isinstance(error, Refused) and clock.now() - move.since < _HICCUP:
        return stepper.down(str(error))
    if move.ending and not (turn and turn.stage in ("copying", "holding", "switching")):
        return failed(str(error), reason=reasons.BLOCKED)  # not even undoing works
    ending = {"ending": move.ending or "stopped", "message": str(error)}
    return stepper.advance(
        ending, stage="starting" if turn and turn.stage == "starting" else "undoing"
    )


def _start(runtime: Runtime, stepper: Stepper) -> Outcome:
    record, queue = stepper.record, Queue(runtime)
    if not record.move.urgent and (queued := queue.still_waiting(record.key)):
        return queued
    preflight.check_start(stepper.seen, record.move, stepper.settings.move.image or "", {})
    if record.move.urgent:
        outcome = stepper.progress(phase="running")
    else:
        with queue.slot(record.key) as queued:
            if queued:
                return queued
            outcome = stepper.progress(phase="running")
    stepper.emit("VolumesStarted", f"Moving {describe(record.move.wants)}, one replica at a time.")
    return outcome


def _next_turn(stepper: Stepper) -> Outcome:
    seen, move = stepper.seen, stepper.record.move
    replicas = rules.replicas_of(seen.survey, move.wants, move.unfinished)
    if not (waiting := [replica for replica in replicas if replica.unmoved]):
        movers.delete_all(seen)
        said = [f"Moved {describe(move.wants)}.", *rules.advice(seen.survey, move.wants)]
        stepper.emit("VolumesMoved", " ".join(said))
        return stepper.progress(phase="done", message=" ".join(said), unfinished=[])
    if why := rules.disturbance(seen.survey):
        movers.delete_all(seen)
        return stepper.blocked(f"waiting, because {why}")
    # All are measured before any is stopped, so that the set does not end up half moved.
    for replica in waiting:
        preflight.check_claims(seen, replica, move.used)
        if outcome := _measure(stepper, replica):
            return outcome
    disks = []
    for each in waiting[0].unmoved:
        volume = seen.kube.get(VOLUMES, None, each.claim["spec"]["volumeName"])
        disks.append(preflight.disk_for(each, bindings.as_found(volume)))
    return stepper.progress(turn=Turn(waiting[0].name, secrets.token_hex(4), disks))


def _measure(stepper: Stepper, replica: Replica) -> Outcome | None:
    used, pod = stepper.record.move.used, replica.pod
    shrinking = [each for each in replica.unmoved if each.most_bytes]
    names = [c.name for c in shrinking if c.name not in used and not rules.is_exclusive(c.claim)]
    if not names:
        return None
    copies = [manifests.Copy(name, None, 0) for name in names]
    taken, under = pod and manifests.taken_from(pod, names), uid_of(pod) if pod else ""
    answer = stepper.run_mover("measure", names, copies, taken, under, "")
    if isinstance(answer, Outcome):
        return answer
    return stepper.progress(used=used | dict(zip(names, answer, strict=True)))
