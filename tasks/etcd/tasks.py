"""The etcd system's names and wiring."""

from tasks.etcd import reconciler, rules
from tasks.etcd.findings.codes import CODES
from tasks.etcd.maintenance import job as maintenance
from tasks.etcd.metrics import METRICS
from tasks.etcd.report import Report
from tasks.etcd.settings import Cluster, EtcdSettings
from tasks.runtime.clock import format_duration
from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput
from tasks.runtime.outcome import Outcome, done, ignored
from tasks.runtime.retry import Backoff
from tasks.runtime.system import EVERYTHING, Call, Job, Periodic, Request, System
from tasks.runtime.text import plural

IDLE = "idle: no etcd.clusters in the settings"


def _check(runtime: Runtime, request: Request) -> Outcome:
    try:
        clusters = _clusters(runtime, request)
    except BadInput as error:
        return ignored(str(error))
    reconciler.forget_removed(runtime)
    keys = reconciler.keys_of(clusters)
    # Endpoints with findings too: they may have been removed.
    reported = runtime.findings.keys(PROBE.name) if request.key == EVERYTHING else ()
    runtime.ledger.add(PROBE, dict.fromkeys((*keys, *reported)))
    # Also without an answer from the probes: a result may have grown stale, or its cluster left.
    runtime.ledger.add(ASSESS, {*(c.name for c in clusters), *runtime.findings.keys(ASSESS.name)})
    runtime.ledger.add(COMPARE, reconciler.due_for_comparison(runtime, clusters))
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


def _compare(runtime: Runtime, request: Request) -> Outcome:
    try:
        clusters = _clusters(runtime, request)
    except BadInput as error:
        return ignored(str(error))
    if request.key == EVERYTHING:
        runtime.ledger.add(COMPARE, [cluster.name for cluster in clusters])
        return done(f"queued {plural(len(clusters), 'cluster')}")
    try:
        outcome = reconciler.compare_members(runtime, clusters[0])
    except BadInput as error:  # an unreadable file, which the probes report
        return done(str(error))
    runtime.ledger.add(ASSESS, [request.key])
    return outcome


def _maintain(runtime: Runtime, request: Request) -> Outcome:
    if request.key == EVERYTHING:
        names = list(maintenance.schedule(runtime))
        runtime.ledger.add(MAINTAIN, {*names, *runtime.findings.keys(MAINTAIN.name)})
        return done(f"{plural(len(names), 'cluster')} under maintenance")
    try:
        (cluster,) = _clusters(runtime, request)
    except BadInput as error:
        return ignored(str(error))
    outcome = maintenance.take_step(runtime, cluster)
    if outcome.verdict == "done":  # so that the findings show what it achieved
        runtime.ledger.add(PROBE, cluster.urls)
    return outcome


def _clusters(runtime: Runtime, request: Request) -> list[Cluster]:
    names = () if request.key == EVERYTHING else (request.key,)
    return runtime.settings.section(EtcdSettings).named(*names)


def supports(runtime: Runtime, feature: object, cluster: object = None) -> bool:
    wanted = rules.feature_named(feature)
    reports = reconciler.stored_reports(runtime, *([] if cluster is None else [cluster]))
    return rules.supports(wanted, [endpoint for report in reports for endpoint in report.endpoints])


def _summary(runtime: Runtime) -> str:
    return "; ".join(map(_summarize, reconciler.stored_reports(runtime))) or IDLE


def _summarize(report: Report) -> str:
    if report.age is None:
        return f"{report.name}: not checked yet"
    required = (feature.name for feature in rules.FEATURES if not feature.optional)
    verdicts = ", ".join(f"{name} {report.features[name]}" for name in required)
    findings = plural(len(report.findings), "finding")
    return (
        f"{report.name}: {verdicts}, {findings}, {report.health}, {format_duration(report.age)} ago"
    )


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
COMPARE = Job(
    "kubetend.etcd.compare",
    _compare,
    "Compares the hashes of one cluster's members, each of which reads its whole database.",
    share=0.25,
    time_limit=600,
    pausable=False,
)
MAINTAIN = Job(
    "kubetend.etcd.maintain",
    _maintain,
    "Takes one cluster's maintenance a step further, if `etcd maintain` or its window has asked "
    "for it. With no key, it starts the runs whose window is open.",
    share=0.25,
    time_limit=600,
    pausable=False,  # it checks before each step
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
    jobs=(CHECK, PROBE, ASSESS, COMPARE, MAINTAIN),
    permissions=lambda _settings: (),
    summary=_summary,
    periodic=[
        Periodic(job, lambda settings: settings.section(EtcdSettings).interval)
        for job in (CHECK, MAINTAIN)
    ],
    calls=(SUPPORTS,),
    metrics=METRICS,
    findings=CODES,
)
