"""The etcd system's names and wiring."""

from collections.abc import Iterator

from tasks.etcd import checks, reconciler, rules
from tasks.etcd.codes import CODES, NO_ANSWER
from tasks.etcd.health.cluster import ClusterState
from tasks.etcd.maintenance import job as maintenance
from tasks.etcd.metrics import METRICS
from tasks.etcd.settings import Cluster, EtcdSettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput
from tasks.runtime.fan_out import fan_out
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.outcome import Outcome, done, wait
from tasks.runtime.retry import Backoff
from tasks.runtime.system import Call, Job, Periodic, Request, System
from tasks.runtime.values.clock import format_duration
from tasks.runtime.values.text import plural

IDLE = "idle: no etcd.clusters in the settings"


def _check(runtime: Runtime, request: Request) -> Outcome:
    clusters = [request.parsed] if request.parsed else _clusters(runtime)
    reconciler.forget_removed(runtime)
    keys = reconciler.keys_of(clusters)
    if request.parsed:
        runtime.ledger.add(PROBE, keys)
    else:
        fan_out(runtime, PROBE)
    fan_out(runtime, ASSESS)  # also with no answer from the probes: a result may have grown stale
    runtime.ledger.add(COMPARE, reconciler.due_for_comparison(runtime, clusters))
    return done(f"queued {plural(len(keys), 'endpoint')}" if keys else IDLE)


def _probe(runtime: Runtime, request: Request) -> Outcome:
    outcome = reconciler.check_endpoint(runtime, request.parsed, request.key)
    runtime.ledger.add(ASSESS, [request.parsed.name])
    return outcome


def _assess(runtime: Runtime, request: Request) -> Outcome:
    """A silent endpoint is left to its own probe, which fails."""
    (state,) = reconciler.stored_states(runtime, request.key)
    found = (f for f in state.located_findings() if f.code != NO_ANSWER.name)
    return done(_summarize(state)).with_findings(found)


def _compare(runtime: Runtime, request: Request) -> Outcome:
    if maintenance.under_way(runtime, request.key):  # two members would be blocked at once
        return done("maintenance is under way, and compares the members itself")
    try:
        outcome = reconciler.compare_members(runtime, request.parsed)
    except BadInput as error:  # an unreadable file, which the probes report
        return done(str(error))
    runtime.ledger.add(ASSESS, [request.key])
    return outcome


def _maintain(runtime: Runtime, request: Request) -> Outcome:
    cluster = request.parsed
    hashing = (key for key, entry in runtime.ledger.entries(COMPARE) if entry.state == "running")
    if maintenance.under_way(runtime, cluster.name) and cluster.name in hashing:
        return wait(maintenance.SETTLE, "the members' data is being compared")
    outcome = maintenance.take_step(runtime, cluster)
    if outcome.verdict == "done":  # so that the findings show what it achieved
        runtime.ledger.add(PROBE, cluster.urls)
    return outcome


def _clusters(runtime: Runtime) -> list[Cluster]:
    return runtime.settings.section(EtcdSettings).clusters


def _names(runtime: Runtime) -> list[str]:
    return [cluster.name for cluster in _clusters(runtime)]


def _named(runtime: Runtime, name: str) -> Cluster:
    return runtime.settings.section(EtcdSettings).named(name)[0]


def _not_checked(runtime: Runtime) -> Iterator[NotChecked]:
    if not _clusters(runtime):
        action = "List it under `etcd.clusters`, or run `kubetend check etcd`."
        yield NotChecked("etcd", "Everything", "No cluster is configured.", action)


def supports(runtime: Runtime, feature: object, cluster: object = None) -> bool:
    wanted = rules.feature_named(feature)
    states = reconciler.stored_states(runtime, *([] if cluster is None else [cluster]))
    return rules.supports(wanted, [endpoint for state in states for endpoint in state.endpoints])


def _summary(runtime: Runtime) -> str:
    return "; ".join(map(_summarize, reconciler.stored_states(runtime))) or IDLE


def _summarize(state: ClusterState) -> str:
    if state.age is None:
        return f"{state.name}: not checked yet"
    required = (feature.name for feature in rules.FEATURES if not feature.optional)
    verdicts = ", ".join(f"{name} {state.features[name]}" for name in required)
    findings = plural(len(state.findings), "finding")
    return f"{state.name}: {verdicts}, {findings}, {state.health}, {format_duration(state.age)} ago"


CHECK = Job(
    "kubetend.etcd.check",
    _check,
    "Queues a probe of each endpoint. The key is a cluster's name, or `*` for all.",
    parse=_named,
    pausable=False,
)
PROBE = Job(
    "kubetend.etcd.probe",
    _probe,
    "Asks one endpoint for its version and status. kubetend.etcd.check makes its keys.",
    parse=reconciler.cluster_of_endpoint,
    keys=lambda runtime: reconciler.keys_of(_clusters(runtime)),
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
    parse=_named,
    keys=_names,
    batch=64,
    pausable=False,
)
COMPARE = Job(
    "kubetend.etcd.compare",
    _compare,
    "Compares the hashes of one cluster's members. One at a time, each reads its whole database.",
    parse=_named,
    keys=_names,
    share=0.25,
    time_limit=600,
    pausable=False,
)
MAINTAIN = Job(
    "kubetend.etcd.maintain",
    _maintain,
    "Takes one cluster's maintenance a step further, if `etcd maintain` or its window has asked "
    "for it. With no key, it starts the runs whose window is open.",
    parse=_named,
    keys=maintenance.schedule,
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
    check=checks.quick_check,
    not_checked=_not_checked,
)
