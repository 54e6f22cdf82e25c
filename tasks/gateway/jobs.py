"""The gateway system's jobs. Their code is imported late, because a publish only enqueues."""

from collections.abc import Mapping, Sequence

from tasks.gateway import findings
from tasks.gateway.settings import GatewaySettings
from tasks.gateway.snapshot import Snapshot
from tasks.runtime.context import Runtime
from tasks.runtime.outcome import Outcome, done, ignored
from tasks.runtime.system import EVERYTHING, Job, Request
from tasks.runtime.text import plural


def _preload(runtime: Runtime, keys: Sequence[str]) -> Mapping[str, object]:
    from tasks.gateway.reconciler import preload

    return preload(runtime, keys)


def _reconcile(runtime: Runtime, request: Request) -> Outcome:
    from tasks.gateway.reconciler import reconcile

    if request.key != EVERYTHING:
        return reconcile(runtime, request)
    runtime.ledger.add(RESYNC, [EVERYTHING])
    return done("a resync is queued")


def _resync(runtime: Runtime, request: Request) -> Outcome:
    from tasks.gateway.observer import resync

    if request.key != EVERYTHING:
        return ignored(f"{request.key!r} is not a key of the resync. Send it with no key.")
    _assess_all(runtime)
    section = runtime.settings.section(GatewaySettings)
    if section.compute:
        runtime.ledger.add(COMPUTE, [EVERYTHING])
    if section.audit or runtime.findings.keys(AUDIT.name):
        runtime.ledger.add(AUDIT, [EVERYTHING])
    return resync(RECONCILE, runtime)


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
    from tasks.gateway.compute import compute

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
    threads=8,
    share=0.75,
    preload=_preload,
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
