"""The old disks that moves have left, which stay until the user lets them go."""

from contextlib import suppress

from tasks.runtime.errors import Denied, NotFound, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import CLAIMS, VOLUMES, dig
from tasks.volumes.annotations import MOVES
from tasks.volumes.keys import command_for
from tasks.volumes.move import bindings, records
from tasks.volumes.move.records import Record
from tasks.volumes.move.state import Kept


def still_kept(kube: Kube, record: Record) -> list[Kept]:
    """Less those that someone has deleted or put to use. With no right to look, all of them."""

    def is_idle(kept: Kept) -> bool:
        try:
            found = bindings.find_volume(kube, record.key, kept.claim, kept.volume)
        except Refused:
            return False
        except Denied:
            return True
        claim = found and kube.find(CLAIMS, record.key.namespace, kept.claim)
        is_in_use = dig(claim, "spec", "volumeName") == kept.volume.name
        return bool(found and bindings.holder_of(found) and not is_in_use)

    return list(filter(is_idle, record.move.kept))


def to_release(kube: Kube, record: Record) -> list[Kept]:
    if record.move.is_open:
        raise Refused(f"Its move is not over. Wait, or run `{command_for('cancel', record.key)}`.")
    return still_kept(kube, record)


def release(kube: Kube, record: Record, disks: list[Kept]) -> None:
    """Each gets its own reclaim policy back, which then does what deleting its claim would have."""
    for kept in disks:
        volume = bindings.get_volume(kube, record.key, kept.claim, kept.volume)
        changes = {
            "metadata": {"labels": {MOVES: None}, "annotations": {records.SUBJECT: None}},
            "spec": {"persistentVolumeReclaimPolicy": kept.volume.reclaim_policy},
        }
        kube.patch(VOLUMES, volume, changes)
    record.save(kube, kept=[])
    forget(kube, record)


def forget(kube: Kube, record: Record) -> None:
    """For a move that has ended and keeps no disk, unless the next one needs its record."""
    if record.move.phase != "stopped" and not record.move.unfinished:
        with suppress(NotFound):
            record.delete(kube)
