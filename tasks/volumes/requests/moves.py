"""What a user can do about a move: propose, submit, observe and cancel."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tasks.runtime.errors import BadInput, NotFound, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.values import clock
from tasks.runtime.values.objects import Object, name_of
from tasks.runtime.values.quantity import format_bytes
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.annotations import ALLOW_OWNED, describe, opted_in
from tasks.volumes.claims import capacity_bytes, class_of
from tasks.volumes.keys import CLAIM, command_for
from tasks.volumes.move import preflight, rules
from tasks.volumes.move.holds import hold_for
from tasks.volumes.move.observed import Observed
from tasks.volumes.move.reconciler import report
from tasks.volumes.move.records import Record, find_record
from tasks.volumes.move.rules import ClaimMove, Replica
from tasks.volumes.move.state import Move
from tasks.volumes.requests.status import Status
from tasks.volumes.settings import VolumesSettings

_STAGES = {
    "copying": "copying beside its pod",
    "holding": "down for the final copy",
    "switching": "down for the switch",
    "undoing": "going back to its old disk",
    "starting": "starting",
}


def propose(
    kube: Kube, settings: VolumesSettings, key: ObjectRef, asked: Move, used: Mapping[str, int]
) -> tuple[Record, Status]:
    """The record to save, and its plan. With nothing asked, the last move is taken up again."""
    last = find_record(kube, key)
    if last and last.move.is_open:
        if last.move.ending or asked.wants not in ({}, last.move.wants):
            raise Refused(
                f"It is being moved: {describe(last.move.wants)}. Wait for that to end, or run "
                f"`{command_for('cancel', key)}`."
            )
        return last, status_of_move(kube, settings, last)
    seen = Observed(kube, key)
    if not seen.subject:
        raise NotFound(f"{key.kind} {key.path} does not exist. Check the name and the namespace.")
    if asked.evicts and key.kind == CLAIM:
        raise BadInput("Only a StatefulSet's pods are asked to evict. Leave that flag out.")
    before, now = last.move if last else Move("done"), round(clock.now(), 3)
    if not asked.wants and before.phase != "done":
        evicts, allow_owned = asked.evicts or before.evicts, asked.allow_owned or before.allow_owned
        asked = replace(asked, wants=before.wants, evicts=evicts, allow_owned=allow_owned)
    move = replace(
        asked,
        allow_owned=asked.allow_owned or opted_in(seen.subject, ALLOW_OWNED),
        started=now,
        since=now,
        kept=before.kept,
        unfinished=before.unfinished,
    )
    replicas = preflight.check_start(seen, move, settings.move.image or "kubetend", used)
    rows = _rows(replicas, move, used)
    record = Record(key, move, last.object if last else None)
    if not any(replica.unmoved for replica in replicas):
        return record, Status(key, "done", "It needs no move.", rows, verb="move")
    notes = [*_describe_plan(replicas, used), *rules.advice(seen.survey, move.wants)]
    return record, Status(key, "pending", "", rows, notes=notes, verb="move")


def _describe_plan(replicas: Sequence[Replica], used: Mapping[str, int]) -> list[str]:
    waiting = [replica for replica in replicas if replica.unmoved]
    claims = [each for replica in waiting for each in replica.unmoved]
    said = ["Each disk is copied while it serves."]
    if pods := ", then ".join(name_of(replica.pod) for replica in waiting if replica.pod):
        said = [
            f"Down, one at a time: {pods}. Each is copied while it serves, and then stopped until "
            "what has changed since is copied and verified."
        ]
    if cold := [each.name for each in claims if rules.is_exclusive(each.claim)]:
        said.append(f"Only one pod may mount {', '.join(cold)}, so it is down for the whole copy.")
    if any(each.most_bytes and each.name not in used for each in claims):
        said.append("No statistics say whether the data fits, so it is measured first.")
    size = format_bytes(sum(capacity_bytes(each.claim) for each in claims))
    return [*said, f"Kept until you pass --release-old: the old disks, {size} in all."]


def status_of_move(kube: Kube, settings: VolumesSettings, record: Record) -> Status:
    move, seen, rows = record.move, Observed(kube, record.key), []
    if seen.subject:
        rows = _rows(rules.replicas_of(seen.survey, move.wants, move.unfinished), move, move.used)
    found = list(report(kube, record, seen.claims, settings))
    return Status(record.key, move.phase, move.message, rows, findings=found, verb="move")


def cancel(kube: Kube, key: ObjectRef) -> None:
    """A replica that is down comes back at once, unless it is being switched. The fleet tidies."""
    if not (record := find_record(kube, key)) or (move := record.move).phase == "done":
        return
    if move.phase == "running":
        record.save(kube, ending="cancelled", message="Cancelled.")
    else:
        record.save(kube, phase="cancelled", ending="", message="Cancelled.")
    if move.turn and move.turn.is_down and not move.turn.replaces:
        hold_for(Observed(kube, record.key), record, move.turn).release()


def _rows(replicas: Sequence[Replica], move: Move, used: Mapping[str, int]) -> list[Object]:
    def progress(each: ClaimMove) -> str:
        if move.turn and each.name in [disk.name for disk in move.turn.disks]:
            return _STAGES[move.turn.stage]
        return "done" if each.is_done else "pending"

    return [
        {
            "pod": replica.pod and name_of(replica.pod),
            "claim": each.name,
            "template": each.template,
            "capacity": format_bytes(capacity_bytes(each.claim)),
            "storageClass": class_of(each.claim),
            "attributesClass": None,
            "targetSize": format_bytes(each.size),
            "targetStorageClass": each.storage_class,
            "targetAttributesClass": None,
            "usedBytes": used.get(each.name),
            "progress": progress(each),
            "driverError": None,
        }
        for replica in replicas
        for each in replica.claims
    ]
