"""Compares a snapshot, or a document not yet stored, with the live cluster. It only reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from tasks.gateway.kinds import KINDS, Kind, key_for, kind_at
from tasks.gateway.publish.intent import Head, Intent
from tasks.gateway.publish.observer import pages
from tasks.gateway.publish.owners import Owners
from tasks.gateway.publish.planner import Planner
from tasks.gateway.publish.rules import RepairBudget, identity
from tasks.gateway.publish.snapshot import Snapshot
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError, NotServed
from tasks.runtime.outcome import Outcome, wait
from tasks.runtime.system import Job
from tasks.runtime.values import clock
from tasks.runtime.values.objects import Object, namespace_of

if TYPE_CHECKING:
    from tasks.gateway.publish.document import Document

State = Literal[
    "synced", "pending", "contested", "stale", "unconfirmed", "missing", "refused", "skipped"
]
FINE = ("synced", "skipped")
_MISSING: tuple[State, str] = ("missing", "it does not exist")
_SKIPPED: tuple[State, str] = ("skipped", "gateway.gateway_class_status is off")


@dataclass(frozen=True)
class ObjectState:
    object: str
    state: State
    detail: str = ""
    repairs: int = 0
    changes: list[Object] = field(default_factory=list)  # what a write would change


def compare_stored(
    job: Job, runtime: Runtime, snapshot: Snapshot, head: Head | None
) -> list[ObjectState]:
    """The state of every published object, and of those whose entries are yet to be removed."""
    troubles = {
        key: entry.last.message
        for key, entry in runtime.ledger.entries(job)
        if entry.last and entry.last.verdict in ("failed", "refused")
    }
    named = {*snapshot.addresses(), *snapshot.computed_addresses()}
    objects, prunes = [], bool(head and head.complete_at)
    for found in _compare(runtime, snapshot.controller, named, prunes, snapshot.intents):
        trouble = troubles.get(key_for(found.object, snapshot.controller))
        stuck = trouble and found.state == "pending"
        objects.append(replace(found, state="refused", detail=str(trouble)) if stuck else found)
    return objects


def preview(runtime: Runtime, document: Document) -> list[ObjectState]:
    """What publishing the document would do. It is refused here as it would be there."""
    snapshot, run = Snapshot.of(runtime, document.controller), runtime.store.run_id()
    head = Head.after(snapshot.head(), document, clock.now(), run)
    complete_at = head.at + 1 if document.complete else 0.0  # all that exists now is older

    def intents(objects: Mapping[str, Object]) -> dict[str, Intent]:
        return {
            where: replace(
                old,
                verdict=document.verdicts.get(where),
                run=run,
                complete_at=complete_at,
                left_uid="",
                note=replace(old.note, full_at=0),
            )
            for where, old in snapshot.intents(objects).items()
        }

    return _compare(
        runtime, document.controller, set(document.verdicts), document.complete, intents
    )


def after_publish(
    runtime: Runtime, document: Document, queued: Sequence[str], outcomes: Mapping[str, Outcome]
) -> list[ObjectState]:
    """The objects that did not end in sync, given the last outcome of each key that had a pass."""
    snapshot = Snapshot(runtime.store, document.controller)
    unanswered = wait(0, "not written yet; the fleet goes on")
    ended = {w: outcomes.get(key_for(w, document.controller), unanswered) for w in queued}
    # A pass that finds its object leaves a note.
    unnoted = snapshot.without_notes(
        where for where, o in ended.items() if o.verdict == "done" and where in document.verdicts
    )
    if (head := snapshot.head()) is None or head.revision < document.revision:
        raise KubetendError(f"Redis lost revision {document.revision} meanwhile: publish again.")
    objects = [ObjectState(where, *_MISSING) for where in unnoted]
    writes = runtime.settings.section(GatewaySettings).writes
    objects += [ObjectState(w, *_SKIPPED) for w in document.verdicts if not writes(kind_at(w))]
    for where, outcome in ended.items():
        if outcome.reason == "stale":
            objects.append(ObjectState(where, "stale", outcome.message.removeprefix("stale: ")))
        elif outcome.verdict != "done":
            state: State = "pending" if outcome.verdict == "wait" else "refused"
            objects.append(ObjectState(where, state, outcome.message))
    return sorted(objects, key=lambda each: each.object)


def _compare(
    runtime: Runtime,
    controller: str,
    named: set[str],
    prunes: bool,
    intents: Callable[[Mapping[str, Object]], dict[str, Intent]],
) -> list[ObjectState]:
    settings = runtime.settings.section(GatewaySettings)
    planner = Planner(runtime, controller, Owners(runtime, read_only=True), runtime.store.run_id())
    budget = RepairBudget(settings.repair_burst, settings.repair_interval)
    objects: list[ObjectState] = []
    for kind in KINDS.values():
        unseen = {where for where in named if kind_at(where) is kind}
        absence = _MISSING
        if not settings.writes(kind):
            absence = _SKIPPED
        elif unseen or (kind.entries and prunes):
            try:
                for page in pages(runtime, kind):
                    unseen -= page.keys()
                    for where, intent in intents(page).items():
                        objects += _judge(planner, budget, where, page[where], intent)
            except NotServed as error:
                absence = ("refused", str(error))
        objects += [ObjectState(where, *absence) for where in unseen]
    return sorted(objects, key=lambda each: each.object)


def _judge(
    planner: Planner, budget: RepairBudget, where: str, live: Object, intent: Intent
) -> Iterator[ObjectState]:
    kind, note = kind_at(where), intent.note_on(live)
    plan = planner.decide(kind, live, intent).plan
    changes = [] if plan.status is None else _differences(kind, live, plan.status)
    state: State
    if plan.obstacle:
        state, detail = plan.obstacle.state, plan.obstacle.reason
    elif budget.delay(note.full_at, clock.now()):
        state, detail = "contested", "another writer keeps overwriting it; repairs are slowed"
    elif plan.status is not None:
        state, detail = "pending", "a write is due" if intent.is_wanted else "our entries are to go"
    elif intent.is_wanted:
        state, detail = "synced", ""
    else:
        return
    yield ObjectState(where, state, detail, note.repairs, changes)


def _differences(kind: Kind, live: Object, status: Object) -> list[Object]:
    old, new = (
        dict(_flat(kind, s, namespace_of(live))) for s in (live.get("status") or {}, status)
    )
    return [
        {"path": path, "old": old.get(path), "new": new.get(path)}
        for path in {**old, **new}
        if old.get(path) != new.get(path)
    ]


def _flat(kind: Kind, part: Object, namespace: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A status as (path, value) pairs, each list item under the name that identifies it."""
    for name, value in part.items():
        if name == "conditions":
            for each in value:
                shown = {k: v for k, v in each.items() if k not in ("type", "lastTransitionTime")}
                yield f"{prefix}conditions[{each['type']}]", shown
        elif name == "listeners":
            for each in value:
                rest = {k: v for k, v in each.items() if k != "name"}
                yield from _flat(kind, rest, namespace, f"listeners[{each['name']}].")
        elif kind.entries and name == kind.entries.field:
            seen = set()
            for each in value:
                place = identity(each.get(kind.entries.reference) or {}, namespace)
                path = f"{name}[{place} by {each.get('controllerName')}]"
                path += " (duplicate)" if path in seen else ""
                seen.add(path)
                yield from _flat(kind, {"conditions": each.get("conditions", [])}, "", f"{path}.")
        elif value != []:
            yield prefix + name, value
