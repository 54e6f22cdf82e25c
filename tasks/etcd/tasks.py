"""The etcd system's names and wiring."""

from tasks.etcd import reconciler, rules
from tasks.etcd.metrics import METRICS
from tasks.etcd.report import Report
from tasks.etcd.settings import EtcdSettings
from tasks.runtime.clock import format_duration
from tasks.runtime.context import Runtime
from tasks.runtime.outcome import Outcome, done
from tasks.runtime.retry import Backoff
from tasks.runtime.system import EVERYTHING, Call, Job, Periodic, Request, System
from tasks.runtime.text import plural

IDLE = "idle: no etcd.clusters in the settings"


def _check(runtime: Runtime, request: Request) -> Outcome:
    names = () if request.key == EVERYTHING else (request.key,)
    keys = reconciler.keys_of(runtime.settings.section(EtcdSettings).named(*names))
    reconciler.forget_removed(runtime)
    runtime.ledger.add(PROBE, keys)
    return done(f"queued {plural(len(keys), 'endpoint')}" if keys else IDLE)


def _probe(runtime: Runtime, request: Request) -> Outcome:
    if request.key == EVERYTHING:
        return _check(runtime, request)
    return reconciler.check_endpoint(runtime, request.key)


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
SUPPORTS = Call(
    "kubetend.etcd.supports",
    supports,
    "Takes a feature and, optionally, a cluster's name. True if some endpoint last said yes and "
    "none no. It reads only Redis.",
)

SYSTEM = System(
    "etcd",
    EtcdSettings,
    jobs=(CHECK, PROBE),
    permissions=lambda _settings: (),
    summary=_summary,
    periodic=(Periodic(CHECK, lambda settings: settings.section(EtcdSettings).interval),),
    calls=(SUPPORTS,),
    metrics=METRICS,
)
