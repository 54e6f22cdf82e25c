"""The metrics. Those that begin `syncer_` keep VirtualCluster's names, and its spelling."""

from collections.abc import Iterator

from tasks.runtime.context import Runtime
from tasks.runtime.metrics import Counter, Gauge, Histogram, Sample
from tasks.tenants.differences import KINDS
from tasks.tenants.state import State

RESOURCE = "Ingress"
REQUEUED = "RequeuedTenantIngresses"
DELETED = "DeletedOrphanSuperControlPlaneIngresses"

_MISMATCHES = {
    "SpecMissMatchedIngresses": "spec",
    "StatusMissMatchedIngresses": "status",
    "UWMetaMissMatchedIngresses": "transparent",
}
_ANSWERING = ("healthy", "capped")
# Where VirtualCluster gives up. We go on, and only count the failure under its code.
_MAX_RETRIES = 16


def code_of(verdict: str, failures: int, *, downward: bool) -> str:
    if verdict == "failed":
        return "ExceedMaxRetryAttempts" if failures >= _MAX_RETRIES else "Error"
    if verdict == "refused":
        return "BadRequest" if downward else "Error"
    return "OK"


def _mismatches(runtime: Runtime) -> Iterator[Sample]:
    results = State(runtime).current_results().values()
    if counts := [result.counts for result in results if result.counts]:
        for name, kind in _MISMATCHES.items():
            yield [name], sum(each[kind] for each in counts)


def _health(runtime: Runtime) -> Iterator[Sample]:
    states = [value for _, value in _up(runtime)]
    yield ["health"], states.count(1)
    yield ["unhealth"], states.count(0)


def _up(runtime: Runtime) -> Iterator[Sample]:
    for name, result in State(runtime).current_results().items():
        if result.health != "unknown":
            yield [name], int(result.health in _ANSWERING)


def _findings(runtime: Runtime) -> Iterator[Sample]:
    for name, result in State(runtime).current_results().items():
        if result.counts:
            yield from (([name, kind], result.counts.get(kind, 0)) for kind in KINDS)


def _last_success(runtime: Runtime) -> Iterator[Sample]:
    for name, result in State(runtime).current_results().items():
        if result.last_success:
            yield [name], result.last_success


REMEDIES = Counter("syncer_checker_remedy_count", "What patrols repaired.", ("counter_name",))
SCAN_SECONDS = Histogram(
    "syncer_checker_scan_duration_seconds", "How long a tenant's patrol took.", ("resource",)
)
DOWNWARD_SECONDS = Histogram(
    "syncer_dws_operations_duration_seconds",
    "How long downward passes took.",
    ("resource", "vc_name"),
)
DOWNWARD_TOTAL = Counter(
    "syncer_dws_operations_total", "Downward passes.", ("resource", "vc_name", "code")
)
UPWARD_SECONDS = Histogram(
    "syncer_uws_operations_duration_seconds", "How long upward passes took.", ("resource",)
)
UPWARD_TOTAL = Counter("syncer_uws_operations_total", "Upward passes.", ("resource", "code"))

METRICS = (
    REMEDIES,
    SCAN_SECONDS,
    DOWNWARD_SECONDS,
    DOWNWARD_TOTAL,
    UPWARD_SECONDS,
    UPWARD_TOTAL,
    Gauge(
        "syncer_checker_missmatch_count",
        "Drift, summed over each tenant's last successful patrol.",
        ("counter_name",),
        _mismatches,
    ),
    Gauge("syncer_virtual_cluster_health", "Tenants, by their last patrol.", ("status",), _health),
    Gauge("kubetend_tenant_up", "1 if the tenant's last patrol could read it.", ("tenant",), _up),
    Gauge(
        "kubetend_tenant_findings",
        "What the tenant's last successful patrol found.",
        ("tenant", "kind"),
        _findings,
    ),
    Gauge(
        "kubetend_tenant_last_success_timestamp_seconds",
        "When the tenant's last successful patrol ended.",
        ("tenant",),
        _last_success,
    ),
)
