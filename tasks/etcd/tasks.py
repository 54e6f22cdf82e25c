"""The etcd system's names and wiring."""

from tasks.etcd import reconciler, rules
from tasks.etcd.codes import CODES
from tasks.etcd.metrics import METRICS
from tasks.etcd.report import Report
from tasks.etcd.settings import EtcdSettings
from tasks.runtime.clock import format_duration
from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput
from tasks.runtime.outcome import Outcome, done, ignored
from tasks.runtime.retry import Backoff
from tasks.runtime.system import EVERYTHING, Call, Job, Periodic, Request, System
from tasks.runtime.text import plural

IDLE = "idle: no etcd.clusters in the settings"


def _check(runtime: Runtime, request: Request) -> Outcome:
    names = () if request.key == EVERYTHING else (request.key,)
    try:
        clusters = runtime.settings.section(EtcdSettings).named(*names)
    except BadInput as error:
        return ignored(str(error))
    reconciler.forget_removed(runtime)
    keys = reconciler.keys_of(clusters)
    reported = () if names else runtime.findings.keys(PROBE.name)  # some may have been removed
    runtime.ledger.add(PROBE, dict.fromkeys((*keys, *reported)))
    # Also without an answer from the probes: a result may have grown stale, or its cluster left.
    runtime.ledger.add(ASSESS, {*(c.name for c in clusters), *runtime.findings.keys(ASSESS.name)})
    return done(f"queued {plural(len(keys), 'endpoint')}" if keys else IDLE)


def _probe(runtime: Runtime, request: Request) -> Outcome:
    if request.key == EVERYTHING:
        return _check(runtime, request)
    outcome = reconciler.check_endpoint(runtime, request.key)
    runtime.ledger.add(ASSESS, [request.key.partition("/")[0]])
    return outcome


def _assess(runtime: Runtime, request: Request) -> Outcome:
    if request.key == EVERYTHING:
        return _check(runtime, request)
    try:
        (report,) = reconciler.stored_reports(runtime, request.key)
    except BadInput as error:
        return ignored(str(error))
    return done(_summarize(report)).with_findings(report.fleet_findings())


def supports(runtime: Runtime, feature: object, cluster: object = None) -> bool:
    wanted = rules.feature_named(feature)
    reports = reconciler.stored_reports(runtime, *([] if cluster is None else [cluster]))
    return rules.supports(wanted, [endpoint for report in reports for endpoint in report.endpoints])


def _summary(runtime: Runtime) -> str:
    return "; ".join(map(_summarize, reconciler.stored_reports(runtime))) or IDLE


def _summarize(report: Report) -> str:
    if report.age is None:
        return f"{report.name}: not checked yet"
    verdicts = ", ".join(f"{feature} {verdict}" for feature, verdict in report.features.items())
    findings = plural(len(report.findings), "finding")
    return f"{report.name}: {verdicts}, {findings}, {format_duration(report.age)} ago"


CHECK = Job(
    "kubetend.etcd.check",
    _check,
    "Queues a probe of each endpoint. The key is a cluster's name, or `*` for all.",
    pausable=False,
)
PROBE = Job(
    "kubetend.etcd.probe",
    _probe,
    "Asks one endpoint for its version and status. kubetend.etcd.check makes its keys.",
    # All clusters share one lane and a message's probes run side by side, so however many
    # endpoints are silent, they hold at most a quarter of the slots.
    batch=64,
    threads=64,
    share=0.25,
    backoff=Backoff(first=0.01, cap=15.0, jitter=0.0),  # the API server's
    pausable=False,
)
ASSESS = Job(
    "kubetend.etcd.assess",
    _assess,
    "Reports one cluster's findings from its endpoints' stored results. Each probe queues it.",
    batch=64,
    pausable=False,
)
SUPPORTS = Call(
    "kubetend.etcd.supports",
    supports,
    "Takes a feature and, optionally, a cluster's name. True if some endpoint last said yes and "
    "none no. It reads only Redis.",
)

SYSTEM = System(
    "etcd",
    EtcdSettings,
    jobs=(CHECK, PROBE, ASSESS),
    permissions=lambda _settings: (),
    summary=_summary,
    periodic=(Periodic(CHECK, lambda settings: settings.section(EtcdSettings).interval),),
    calls=(SUPPORTS,),
    metrics=METRICS,
    findings=CODES,
)
