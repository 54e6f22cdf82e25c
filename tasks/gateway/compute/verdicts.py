"""Computes every status, stores the verdicts, and queues the objects that need a write.

`<prefix>:snapshots:gateway` holds under `references` the names of the Secrets, ConfigMaps and
Services that the stored statuses depend on. Without it, a change to any of them counts.
"""

from collections.abc import Iterator

from tasks.gateway.check import reading
from tasks.gateway.check.inventory import Inventory
from tasks.gateway.check.model import Analysis
from tasks.gateway.check.statuses.analysis import analyse
from tasks.gateway.check.statuses.conditions import Status, statuses
from tasks.gateway.compute.triggers import REFERENCES, references
from tasks.gateway.kinds import KINDS, key_for
from tasks.gateway.publish import parents
from tasks.gateway.publish.rules import has_entries
from tasks.gateway.publish.snapshot import Snapshot
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import Forbidden
from tasks.runtime.outcome import Outcome, done, wait
from tasks.runtime.reading.collector import collector_paused
from tasks.runtime.system import Job
from tasks.runtime.values.batches import batches
from tasks.runtime.values.objects import Object, uid_of
from tasks.runtime.values.text import plural


@collector_paused()
def compute(reconcile: Job, runtime: Runtime) -> Outcome:
    settings = runtime.settings.section(GatewaySettings)
    inventory = reading.in_the_fleet(runtime).inventory
    for gap in inventory.coverage.not_checked(*(each.kind for each in reading.LISTED)):
        raise Forbidden(f"No status is computed without {gap.what}. {gap.why} {gap.action}")
    analysis = analyse(inventory)
    computed = [s for s in statuses(analysis, admit_unknown=True) if s.item.live]
    live = {s.item.key.address: s.item.live for s in computed if s.item.live}
    queued = 0
    for controller in settings.compute:
        snapshot = Snapshot.of(runtime, controller)
        earlier = set(snapshot.computed_addresses())
        verdicts = {
            status.item.key.address: verdict
            for status in computed
            if settings.writes(KINDS[status.item.key.kind])
            and (verdict := _verdict(status, controller, inventory, earlier))
        }
        # A write of the earlier verdict may be on its way, whatever the list showed.
        due = snapshot.store_computed(verdicts) & earlier
        for batch in batches(verdicts.keys() - due):
            intents = snapshot.intents(batch).items()
            due.update(w for w, intent in intents if intent.needs_pass(live[w], controller))
        runtime.ledger.add(reconcile, (key_for(where, controller) for where in sorted(due)))
        queued += len(due)
    message = f"{plural(len(computed), 'object')} computed, {queued:,} queued"
    known, used = references(runtime).get(REFERENCES), set(_dependencies(analysis))
    references(runtime).put(REFERENCES, used)
    if known and not used <= known.data:
        return wait(0, f"{message}; a new reference may have changed unwatched")
    return done(message)


def _verdict(
    status: Status, controller: str, inventory: Inventory, earlier: set[str]
) -> Object | None:
    key, live = status.item.key, status.item.live or {}
    kind = KINDS[key.kind]
    about = {"uid": uid_of(live), "observedGeneration": live["metadata"]["generation"]}
    if not (shared := kind.entries):
        return about | status.body if status.controller == controller else None
    entries = [e for e in status.body[shared.field] if e["controllerName"] == controller]
    # No conditions: an entry about a parent that was not judged stays as it is.
    for entry in parents.own_entries(live, controller):
        reference = entry["parentRef"]
        is_seen = not inventory.namespaces or reference.get("namespace") in {
            None,
            *inventory.namespaces,
        }
        if not (is_seen and parents.parent_address(reference, key.namespace)):
            entries.append({"parentRef": reference, "conditions": []})
    if entries or key.address in earlier or has_entries(kind, live, controller):
        return {**about, shared.field: entries}
    return None


def _dependencies(analysis: Analysis) -> Iterator[str]:
    yield from (key.address for key in reading.named_objects(analysis.inventory))
    yield from (each.key.address for route in analysis.routes for each in route.backends())
