"""Finds the objects that differ from the snapshots: on each change, and in a periodic resync."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from tasks.gateway.kinds import CLASSES, KINDS, Kind, address_of, key_for, kind_at
from tasks.gateway.publish import parents
from tasks.gateway.publish.copies import Copies
from tasks.gateway.publish.owners import Owners
from tasks.gateway.publish.snapshot import Snapshot
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import Forbidden, NotServed
from tasks.runtime.outcome import Outcome, done
from tasks.runtime.system import EVERYTHING, Change, Job, Watch
from tasks.runtime.values import clock
from tasks.runtime.values.objects import SERVICES, Object, dig
from tasks.runtime.values.text import plural


def snapshots(runtime: Runtime) -> list[Snapshot]:
    controllers = runtime.settings.section(GatewaySettings).controllers
    return [Snapshot.of(runtime, controller) for controller in controllers]


def watches(job: Job, resync_job: Job, runtime: Runtime) -> Iterator[Watch]:
    settings = runtime.settings.section(GatewaySettings)
    if not settings.controllers:
        return
    yield Watch(CLASSES.resource, partial(on_classes, job))
    for kind in settings.kinds:
        if kind is not CLASSES:
            yield Watch(kind.resource, partial(on_objects, job))
    for kind in (CLASSES, KINDS["Gateway"], KINDS["ListenerSet"]):
        yield Watch(kind.resource, partial(on_owners, resync_job))
    if any(any(snapshot.gateways().values()) for snapshot in snapshots(runtime)):
        yield Watch(SERVICES, partial(on_services, job))


def on_objects(job: Job, runtime: Runtime, changes: Sequence[Change]) -> None:
    latest = {address_of(change.object): change for change in changes}
    present = {where: c.object for where, c in latest.items() if c.type != "DELETED"}
    # Write the copies, then read the snapshot. A publish writes the snapshot, then reads the
    # copies, so when the two race at least one sees the other's change.
    copies = Copies(runtime.store)
    copies.put(present)
    copies.drop(latest.keys() - present.keys())
    runtime.ledger.notice(
        job,
        (
            (key_for(where, snapshot.controller), latest[where].stamp)
            for snapshot in snapshots(runtime)
            for where, intent in snapshot.intents(latest).items()
            if (
                intent.needs_pass(present[where], snapshot.controller)
                if where in present
                else intent.is_wanted  # its pass clears any refusal
            )
        ),
    )


def on_classes(job: Job, runtime: Runtime, changes: Sequence[Change]) -> None:
    """A new class may be the one that a refused Gateway was missing."""
    if runtime.settings.section(GatewaySettings).writes(CLASSES):
        on_objects(job, runtime, changes)
    owners = {dig(c.object, "spec", "controllerName") for c in changes if c.type == "ADDED"}
    for snapshot in snapshots(runtime):
        if snapshot.controller in owners:
            keys = (key_for(where, snapshot.controller) for where in snapshot.gateways())
            runtime.ledger.add(job, keys)


def on_owners(resync_job: Job, runtime: Runtime, changes: Sequence[Change]) -> None:
    """A parent that has changed hands takes its routes' entries with it."""
    links = {
        address_of(c.object): "" if c.type == "DELETED" else parents.link_of(c.object)
        for c in changes
    }
    if links and Owners(runtime).update(links):
        runtime.ledger.add(resync_job, [EVERYTHING])


def on_services(job: Job, runtime: Runtime, changes: Sequence[Change]) -> None:
    changed = {address_of(change.object) for change in changes}
    runtime.ledger.add(
        job,
        (
            key_for(where, snapshot.controller)
            for snapshot in snapshots(runtime)
            for where, service in snapshot.gateways().items()
            if service in changed
        ),
    )


def pages(runtime: Runtime, kind: Kind) -> Iterator[dict[str, Object]]:
    """Every served object of a kind, by address."""
    for scope in runtime.settings.scopes if kind.resource.namespaced else [None]:
        for page in runtime.kube.pages(kind.resource, scope):
            yield {address_of(obj): obj for obj in page["items"]}


def resync(job: Job, runtime: Runtime) -> Outcome:
    """Makes up for any missed event, and forgets what is kept about objects that are gone."""
    runtime.ledger.add(job, runtime.findings.keys(job.name))  # their cause may have gone
    kinds = runtime.settings.section(GatewaySettings).kinds
    if not kinds:
        return done("idle: gateway.controllers is empty")
    copies, owners = Copies(runtime.store), Owners(runtime)
    owners.forget()
    unseen = set(copies.addresses())
    listed = queued = 0
    denied = None
    for kind in kinds:
        try:
            for objects in pages(runtime, kind):
                unseen -= objects.keys()
                listed += len(objects)
                queued += _enqueue_differences(job, runtime, objects, owners)
        except NotServed:  # the pass of each object that is published reports it
            for snapshot in snapshots(runtime):
                lost = (where for where in snapshot.addresses() if kind_at(where) is kind)
                runtime.ledger.add(job, (key_for(where, snapshot.controller) for where in lost))
        except Forbidden as error:  # the other kinds are still worth their turn
            denied = error
    copies.drop(unseen)
    for snapshot in snapshots(runtime):
        if not snapshot.computes:
            snapshot.store_computed({})
        published, now = {*snapshot.addresses(), *snapshot.computed_addresses()}, clock.now()
        notes = snapshot.notes().items()
        snapshot.drop_notes(w for w, note in notes if w not in published and note.full_at < now)
    if denied:
        raise denied
    return done(f"{plural(listed, 'object')} compared, {queued:,} queued")


def _enqueue_differences(
    job: Job, runtime: Runtime, objects: Mapping[str, Object], owners: Owners
) -> int:
    def has_foreign_parent(live: Object, controller: str) -> bool:
        own = parents.own_entries(live, controller)
        return bool(parents.unwanted(live, own, partial(owners.other_than, controller)))

    keys = [
        key_for(where, snapshot.controller)
        for snapshot in snapshots(runtime)
        for where, intent in snapshot.intents(objects).items()
        # A stale one gets no write, but its pass reports it.
        if intent.needs_pass(objects[where], snapshot.controller)
        or intent.is_stale(objects[where])
        or (intent.is_known and has_foreign_parent(objects[where], snapshot.controller))
    ]
    runtime.ledger.add(job, keys)
    return len(keys)
