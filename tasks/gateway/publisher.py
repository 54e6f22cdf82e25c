"""Stores a document and enqueues the objects that need a pass. It never calls Kubernetes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tasks.gateway import rules
from tasks.gateway.copies import Copies
from tasks.gateway.kinds import key_for, kind_at
from tasks.gateway.planner import needs_pass
from tasks.gateway.settings import GatewaySettings
from tasks.gateway.snapshot import Snapshot
from tasks.runtime.batches import batches
from tasks.runtime.clock import parse_time
from tasks.runtime.context import Runtime
from tasks.runtime.objects import Object, uid_of
from tasks.runtime.system import Job

if TYPE_CHECKING:
    from tasks.gateway.document import Document


@dataclass(frozen=True)
class Receipt:
    document: Document
    repeated: bool
    queued: list[str]  # addresses
    since: int  # for `Ledger.answers`

    def as_json(self) -> Object:
        return {
            "controllerName": self.document.controller,
            "revision": self.document.revision,
            "complete": self.document.complete,
            "repeated": self.repeated,
            "objects": len(self.document.verdicts),
            "queued": len(self.queued),
        }


def publish(job: Job, runtime: Runtime, document: Document) -> Receipt:
    """If this is cut short after the store, a repeat or the next resync enqueues the rest."""
    snapshot, copies = Snapshot(runtime.store, document.controller), Copies(runtime.store)
    settings = runtime.settings.section(GatewaySettings)
    stored = snapshot.store(document)
    queued: list[str] = []
    times = []

    def enqueue(addresses: list[str]) -> None:
        if wanted := sorted(where for where in addresses if settings.writes(kind_at(where))):
            times.append(runtime.ledger.add(job, (key_for(w, document.controller) for w in wanted)))
            queued.extend(wanted)

    # Whatever the copies say: a write for the previous revision may be on its way.
    enqueue(stored.changed + stored.removed)
    handled = {*stored.changed, *stored.removed}
    enqueue(list(_out_of_sync(snapshot, document.verdicts.keys() - handled)))
    if document.complete:
        unnamed = set(copies.addresses()) - document.verdicts.keys() - handled
        leftovers = dict(_leftovers(document.controller, copies, unnamed, stored.head.at))
        snapshot.add_left(leftovers)
        enqueue(list(leftovers))
    return Receipt(document, stored.repeated, queued, min(times, default=0))


def _out_of_sync(snapshot: Snapshot, addresses: set[str]) -> Iterator[str]:
    """Also the stale and the missing, so that the publisher hears of them again."""
    for where, intent, copy in snapshot.with_copies(addresses):
        if intent.verdict and (
            copy is None
            or rules.staleness(copy, intent.verdict)
            or needs_pass(copy, intent, snapshot.controller)
        ):
            yield where


def _leftovers(
    controller: str, copies: Copies, addresses: set[str], stored_at: float
) -> Iterator[tuple[str, str]]:
    for batch in batches(addresses):
        for where, copy in copies.get(batch).items():
            if rules.has_entries(kind_at(where), copy, controller):
                created = parse_time(copy["metadata"].get("creationTimestamp"))
                if created is not None and created <= stored_at:
                    yield where, uid_of(copy)
