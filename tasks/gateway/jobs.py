"""The gateway system's jobs. Their code is imported late, because a publish only enqueues."""

from collections.abc import Mapping, Sequence

from tasks.gateway.kinds import parse_key
from tasks.gateway.publish.snapshot import Snapshot
from tasks.gateway.report import about_snapshot
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput
from tasks.runtime.fan_out import fan_out, no_key
from tasks.runtime.outcome import Outcome, done, ignored
from tasks.runtime.system import EVERYTHING, Job, Request
from tasks.runtime.values.refs import ObjectRef


def _controller(runtime: Runtime, name: str) -> str:
    if name not in runtime.settings.section(GatewaySettings).controllers:
        raise BadInput(f"{name!r} is not in this worker's gateway.controllers. Add it.")
    return name


def _object(runtime: Runtime, key: str) -> ObjectRef:
    target, controller = parse_key(key)
    _controller(runtime, controller)
    if target.namespace and not runtime.settings.serves(target.namespace):
        raise BadInput(f"{target} is in a namespace that is not served. Add it.")
    return target


def _preload(runtime: Runtime, keys: Sequence[str]) -> Mapping[str, object]:
    from tasks.gateway.publish.reconciler import preload

    return preload(runtime, keys)


def _reconcile(runtime: Runtime, request: Request) -> Outcome:
    from tasks.gateway.publish.reconciler import reconcile

    if request.key != EVERYTHING:
        return reconcile(runtime, request)
    runtime.ledger.add(RESYNC, [EVERYTHING])
    return done("a resync is queued")


def _resync(runtime: Runtime, _request: Request) -> Outcome:
    from tasks.gateway.publish.observer import resync

    fan_out(runtime, ASSESS)
    if runtime.settings.section(GatewaySettings).compute:
        runtime.ledger.add(COMPUTE, [EVERYTHING])
    return resync(RECONCILE, runtime)


def _assess(runtime: Runtime, request: Request) -> Outcome:
    snapshot, run = Snapshot.of(runtime, request.key), runtime.store.run_id()
    found = about_snapshot(request.key, snapshot.head(), run, snapshot.computes)
    return done().with_findings(found)


def _compute(runtime: Runtime, _request: Request) -> Outcome:
    from tasks.gateway.compute.verdicts import compute

    if not runtime.settings.section(GatewaySettings).compute:
        return ignored("it needs a name in gateway.compute.")
    return compute(RECONCILE, runtime)


def _audit(runtime: Runtime, _request: Request) -> Outcome:
    from tasks.gateway.check.reading import in_the_fleet

    if not runtime.settings.section(GatewaySettings).audit:
        return done("idle: gateway.audit is off")
    report = in_the_fleet(runtime).report()
    return done(f"checked {', '.join(report.checked) or 'nothing'}").with_report(report)


RECONCILE = Job(
    "kubetend.gateway.reconcile",
    _reconcile,
    "Writes one controller's published status on one object. "
    "A key reads `HTTPRoute/shop/web@example.com/edge`.",
    parse=_object,
    batch=48,
    threads=8,
    share=0.75,
    preload=_preload,
)

RESYNC = Job(
    "kubetend.gateway.resync",
    _resync,
    "Lists every object and enqueues those that differ from the snapshots. It takes no key.",
    parse=no_key,
    time_limit=600,
)

ASSESS = Job(
    "kubetend.gateway.assess",
    _assess,
    "Reports whether Redis has lost a controller's snapshot. The key is the controller's name.",
    parse=_controller,
    keys=lambda runtime: runtime.settings.section(GatewaySettings).controllers,
    batch=48,
    pausable=False,
)

COMPUTE = Job(
    "kubetend.gateway.compute",
    _compute,
    "Computes the statuses of the controllers in `gateway.compute`. It takes no key.",
    parse=no_key,
    time_limit=600,
    pausable=False,
)

AUDIT = Job(
    "kubetend.gateway.audit",
    _audit,
    "Runs `gateway check` on the cluster, and keeps its findings. It takes no key.",
    parse=no_key,
    time_limit=600,
    pausable=False,
)
