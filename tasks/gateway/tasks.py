"""The gateway system's names and wiring."""

from functools import partial
from typing import Any

from tasks.gateway import findings, observer, publisher, reconciler
from tasks.gateway.kinds import CLASSES, KINDS
from tasks.gateway.settings import GatewaySettings
from tasks.gateway.snapshot import Snapshot
from tasks.runtime.context import Runtime
from tasks.runtime.kube import events
from tasks.runtime.metrics import Gauge, Sample
from tasks.runtime.objects import Object
from tasks.runtime.outcome import Outcome, done, ignored
from tasks.runtime.settings import Settings
from tasks.runtime.system import EVERYTHING, Call, Job, Periodic, Permission, Request, System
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
    head = Snapshot(runtime.store, request.key).head()
    return done().with_findings(findings.about_snapshot(request.key, head, runtime.store.run_id()))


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


def _publish(runtime: Runtime, document: Any = None) -> Object:
    from tasks.gateway.document import read_text, validate  # only a publish pays for the models

    source = "The document"
    if isinstance(document, str):
        checked = read_text(document.removeprefix("\ufeff"), source, runtime.settings)
    else:
        checked = validate(document, source, runtime.settings)
    return publisher.publish(RECONCILE, ASSESS, runtime, checked).as_json()


PUBLISH = Call(
    "kubetend.gateway.publish",
    _publish,
    "Stores a `document` of statuses, given as a mapping or as YAML or JSON text, and enqueues "
    "the objects that need a write.",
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
    return rules if section.controllers else []


def _summary(runtime: Runtime) -> str:
    parts = [
        f"{snapshot.controller}: revision {head.revision}, {plural(snapshot.size(), 'object')}"
        if (head := snapshot.head())
        else f"{snapshot.controller}: no snapshot, publish again"
        for snapshot in observer.snapshots(runtime)
    ]
    return "; ".join(parts) or "idle: gateway.controllers is empty"


SYSTEM = System(
    "gateway",
    GatewaySettings,
    jobs=(RECONCILE, RESYNC, ASSESS),
    permissions=_permissions,
    summary=_summary,
    watches=partial(observer.watches, RECONCILE),
    periodic=(Periodic(RESYNC, lambda settings: settings.section(GatewaySettings).interval),),
    calls=(PUBLISH,),
    metrics=METRICS,
    findings=findings.CODES,
    custom_resources=[kind.resource for kind in KINDS.values()],
)
