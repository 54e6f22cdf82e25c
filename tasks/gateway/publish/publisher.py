"""Stores a document and enqueues the objects that need a pass. It never calls Kubernetes."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tasks.gateway.kinds import key_for, kind_at
from tasks.gateway.publish.copies import Copies
from tasks.gateway.publish.intent import is_leftover
from tasks.gateway.publish.snapshot import Snapshot, Stored
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.context import Runtime
from tasks.runtime.system import Job
from tasks.runtime.values.batches import batches
from tasks.runtime.values.objects import Object, uid_of

if TYPE_CHECKING:
    from tasks.gateway.publish.document import Document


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
            "rejected": list(self.document.rejected),
        }


def publish(job: Job, assess: Job, runtime: Runtime, document: Document) -> Receipt:
    """If this is cut short after the store, a repeat or the next resync enqueues the rest."""
    snapshot = Snapshot.of(runtime, document.controller)
    stored = snapshot.store(document)
    writes = runtime.settings.section(GatewaySettings).writes
    queued: list[str] = []
    times = []
    for addresses in _due(snapshot, Copies(runtime.store), document, stored):
        if wanted := sorted(where for where in addresses if writes(kind_at(where))):
            times.append(runtime.ledger.add(job, (key_for(w, document.controller) for w in wanted)))
            queued += wanted
    if stored.restored:
        runtime.ledger.add(assess, [document.controller])
    return Receipt(document, stored.repeated, queued, min(times, default=0))


def _due(
    snapshot: Snapshot, copies: Copies, document: Document, stored: Stored
) -> Iterator[Collection[str]]:
    """The objects that need a pass, in groups, so that the changed ones need not wait."""
    # Whatever the copies say: a write for the previous revision may be on its way.
    changed = {*stored.changed, *stored.removed}
    yield changed
    # Also the stale and the missing, so that the publisher hears of them again.
    yield [
        where
        for where, intent, copy in snapshot.with_copies(document.verdicts.keys() - changed)
        if intent.verdict
        and (copy is None or intent.is_stale(copy) or intent.needs_pass(copy, document.controller))
    ]
    if document.complete and not snapshot.computes:
        leftovers = {
            where: uid_of(copy)
            for batch in batches(set(copies.addresses()) - document.verdicts.keys() - changed)
            for where, copy in copies.get(batch).items()
            if is_leftover(copy, document.controller, stored.head.at)
        }
        snapshot.add_left(leftovers)
        yield leftovers
