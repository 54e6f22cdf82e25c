"""The gateway system's names and wiring."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tasks.gateway import findings, observer, publisher, reconciler, triggers
from tasks.gateway.check import codes
from tasks.gateway.kinds import CLASSES, GRANTS, GROUP, JUDGED, KINDS
from tasks.gateway.settings import GatewaySettings
from tasks.gateway.snapshot import Snapshot
from tasks.runtime.context import Runtime
from tasks.runtime.kube import events
from tasks.runtime.metrics import Gauge, Sample
from tasks.runtime.objects import Object
from tasks.runtime.outcome import Outcome, done, ignored
from tasks.runtime.settings import Settings
from tasks.runtime.system import EVERYTHING, Call, Job, Periodic, Permission, Request, System, Watch
from tasks.runtime.text import plural


def _reconcile(runtime: Runtime, request: Request) -> Outcome:
    if request.key != EVERYTHING:
        return reconciler.reconcile(runtime, request)
    runtime.ledger.add(RESYNC, [EVERYTHING])
    return done("a resync is queued")


def _resync(runtime: Runtime, request: Request) -> Outcome:
    if request.key != EVERYTHING:
        return ignored(f"{request.key!r} is not a key of the resync. Send it with no key.")
    _assess_all(runtime)
    section = runtime.settings.section(GatewaySettings)
    if section.compute:
        runtime.ledger.add(COMPUTE, [EVERYTHING])
    if section.audit or runtime.findings.keys(AUDIT.name):
        runtime.ledger.add(AUDIT, [EVERYTHING])
    return observer.resync(RECONCILE, runtime)


def _assess_all(runtime: Runtime) -> Outcome:
    controllers = runtime.settings.section(GatewaySettings).controllers
    runtime.ledger.add(ASSESS, {*controllers, *runtime.findings.keys(ASSESS.name)})
    return done(f"queued {plural(len(controllers), 'controller')}")


def _assess(runtime: Runtime, request: Request) -> Outcome:
    if request.key == EVERYTHING:
        return _assess_all(runtime)
    if request.key not in runtime.settings.section(GatewaySettings).controllers:
        return ignored(f"{request.key!r} is not in gateway.controllers.")
    snapshot, run = Snapshot.of(runtime, request.key), runtime.store.run_id()
    found = findings.about_snapshot(request.key, snapshot.head(), run, snapshot.computes)
    return done().with_findings(found)


def _compute(runtime: Runtime, request: Request) -> Outcome:
    if request.key != EVERYTHING or not runtime.settings.section(GatewaySettings).compute:
        return ignored("it takes no key, and needs a name in gateway.compute.")
    from tasks.gateway.compute import compute  # only a check pays for its rules

    return compute(RECONCILE, runtime)


def _audit(runtime: Runtime, request: Request) -> Outcome:
    if request.key != EVERYTHING or not runtime.settings.section(GatewaySettings).audit:
        return ignored("it takes no key, and needs gateway.audit.")
    from tasks.gateway.compute import audit

    return audit(runtime)


RECONCILE = Job(
    "kubetend.gateway.reconcile",
    _reconcile,
    "Writes one controller's published status on one object. "
    "A key reads `HTTPRoute/shop/web@example.com/edge`.",
    batch=48,
    threads=4,
    preload=reconciler.preload,
)

RESYNC = Job(
    "kubetend.gateway.resync",
    _resync,
    "Lists every object and enqueues those that differ from the snapshots. It takes no key.",
    time_limit=600,
)

ASSESS = Job(
    "kubetend.gateway.assess",
    _assess,
    "Reports whether Redis has lost a controller's snapshot. The key is the controller's name.",
    batch=48,
    pausable=False,
)

COMPUTE = Job(
    "kubetend.gateway.compute",
    _compute,
    "Computes the statuses of the controllers in `gateway.compute`. It takes no key.",
    time_limit=600,
    pausable=False,
)

AUDIT = Job(
    "kubetend.gateway.audit",
    _audit,
    "Runs `gateway check` on the cluster, and keeps its findings. It takes no key.",
    time_limit=600,
    pausable=False,
)


def _publish(
    runtime: Runtime, document: Any = None, *, partial: bool = False, reset_revision: bool = False
) -> Object:
    from tasks.gateway.document import read_text, validate  # only a publish pays for the models

    source = "The document"
    if isinstance(document, str):
        checked = read_text(
            document.removeprefix("\ufeff"), source, runtime.settings, partial=partial
        )
    else:
        checked = validate(document, source, runtime.settings, partial=partial)
    checked = replace(checked, resets_revision=reset_revision)
    return publisher.publish(RECONCILE, ASSESS, runtime, checked).as_json()


PUBLISH = Call(
    "kubetend.gateway.publish",
    _publish,
    "Stores a `document` of statuses, given as a mapping or as YAML or JSON text, and enqueues "
    "the objects that need a write. `partial` and `reset_revision` act as the flags do.",
)


def _published(runtime: Runtime) -> list[Sample]:
    return [((each.controller,), each.size()) for each in observer.snapshots(runtime)]


def _present(runtime: Runtime) -> list[Sample]:
    return [((each.controller,), int(bool(each.head()))) for each in observer.snapshots(runtime)]


METRICS = (
    Gauge("kubetend_gateway_objects", "Objects in the snapshot.", ("controller",), _published),
    Gauge(
        "kubetend_gateway_snapshot_present",
        "1 while Redis holds a snapshot; 0 means publish again.",
        ("controller",),
        _present,
    ),
    reconciler.REPAIRS,
    reconciler.DELAYED_REPAIRS,
)


def _permissions(settings: Settings) -> list[Permission]:
    section = settings.section(GatewaySettings)
    read = ("get", "list", "watch")
    rules = [Permission("", ("services",), read), events.PERMISSION]
    for kind in KINDS.values():
        group, resource = kind.resource.group, kind.resource.plural
        scope: Any = "cluster" if kind is CLASSES else "served"
        rules.append(Permission(group, (resource,), read, scope))
        if section.writes(kind):
            rules.append(Permission(group, (f"{resource}/status",), ("update",), scope))
    return [*(rules if section.controllers else []), *_checking_permissions(section)]


def _checking_permissions(section: GatewaySettings) -> Iterator[Permission]:
    """The audit lists and gets; only computing watches."""
    for is_on, listed, named in (
        (section.audit, ("get", "list"), ("get",)),
        (section.compute, ("get", "list", "watch"), ("get", "list", "watch")),
    ):
        if is_on:
            yield Permission("", ("namespaces",), listed, "cluster")
            yield Permission(GROUP, (GRANTS.plural,), listed)
            yield Permission("", ("configmaps",), named)
            if section.read_secrets:
                yield Permission("", ("secrets",), named)
    if section.audit:
        yield Permission("", ("services",), ("list",))
        for kind in JUDGED:
            scope: Any = "cluster" if kind is CLASSES else "served"
            yield Permission(GROUP, (kind.resource.plural,), ("list",), scope)


def _watches(runtime: Runtime) -> Iterator[Watch]:
    yield from observer.watches(RECONCILE, RESYNC, runtime)
    yield from triggers.watches(COMPUTE, runtime)


def _summary(runtime: Runtime) -> str:
    parts = [
        f"{snapshot.controller}: revision {head.revision}, {plural(snapshot.size(), 'object')}"
        if (head := snapshot.head())
        else f"{snapshot.controller}: computed"
        if snapshot.computes
        else f"{snapshot.controller}: no snapshot, publish again"
        for snapshot in observer.snapshots(runtime)
    ]
    if runtime.settings.section(GatewaySettings).audit:
        parts.append("auditing")
    return "; ".join(parts) or "idle: gateway.controllers is empty"


SYSTEM = System(
    "gateway",
    GatewaySettings,
    jobs=(RECONCILE, RESYNC, ASSESS, COMPUTE, AUDIT),
    permissions=_permissions,
    summary=_summary,
    watches=_watches,
    periodic=(Periodic(RESYNC, lambda settings: settings.section(GatewaySettings).interval),),
    calls=(PUBLISH,),
    metrics=METRICS,
    findings=(*findings.CODES, *codes.CODES),
    custom_resources=[kind.resource for kind in KINDS.values()],
)
