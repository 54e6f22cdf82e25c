"""What a move has to report. The fleet, `volumes status` and `check` all ask here. No I/O."""

from collections.abc import Iterator, Mapping

from tasks.runtime.findings.finding import Finding
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.objects import Object, dig
from tasks.runtime.values.quantity import format_bytes, parse_bytes
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural
from tasks.volumes import codes
from tasks.volumes.keys import CLAIM, command_for
from tasks.volumes.move.state import Kept, Move

HEARTBEAT = 30.0  # how often a running mover is recorded as progress
_LONGEST_HOLD = 120.0  # with no progress


def assess(
    key: ObjectRef, move: Move, claims: Mapping[str, Object], stall_after: float, now: float
) -> Iterator[Finding]:
    turn, idle = move.turn, now - move.since
    status, since = command_for("status", key), format_time(move.since)
    for disk in turn.disks if turn and turn.replaces and turn.is_down else ():
        volume = dig(claims.get(disk.name), "spec", "volumeName")
        if volume and volume not in (disk.old.name, disk.new and disk.new.name):
            yield codes.CLAIM_REPLACED.about(
                ObjectRef(CLAIM, key.namespace, disk.name),
                f"Someone created it again during its move, on disk {volume}, which does not have "
                f"its data. That is safe on volume {disk.old.name}.",
            )
    if turn and turn.is_down and idle > min(stall_after, _LONGEST_HOLD):
        yield codes.REPLICA_HELD.about(
            key,
            f"{turn.replica} is down for its move, which has made no progress since {since}.",
            f"See `{status}`. With no fleet, run `{command_for('move', key)} --standalone`.",
        )
    elif move.phase == "running" and idle > stall_after:
        action = f"See what it waits for with `{status}`. It goes on by itself."
        yield codes.STALLED.about(key, f"Its move has made no progress since {since}.", action)
    elif move.phase == "stopped":
        action = f"Remove the cause and run `{command_for('move', key)}`, or cancel the move."
        yield codes.STOPPED.about(key, move.message, action)


def about_kept(key: ObjectRef, kept: list[Kept]) -> Iterator[Finding]:
    if kept:
        yield codes.OLD_DISKS_KEPT.about(
            key,
            f"Its move has kept {describe_kept(kept)}.",
            f"Once you trust the new ones, run `{command_for('move', key)} --release-old`.",
        )


def describe_kept(kept: list[Kept]) -> str:
    size = format_bytes(sum(parse_bytes(each.volume.capacity) for each in kept))
    names = ", ".join(each.volume.name for each in kept)
    return f"{plural(len(kept), 'old disk')}, {size} in all: {names}"
