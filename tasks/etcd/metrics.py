"""Gauges, computed from the snapshots at each scrape."""

from collections.abc import Iterator

from tasks.etcd.reconciler import stored_states
from tasks.etcd.rules import SUPPORT_LEVELS
from tasks.runtime.context import Runtime
from tasks.runtime.findings.finding import SEVERITIES
from tasks.runtime.metrics import Gauge, Sample


def _verdicts(runtime: Runtime) -> Iterator[Sample]:
    for state in stored_states(runtime):
        for feature, current in state.features.items():
            for verdict in SUPPORT_LEVELS:
                yield (state.name, feature, verdict), float(verdict == current)


def _findings(runtime: Runtime) -> Iterator[Sample]:
    for state in stored_states(runtime):
        for severity in SEVERITIES:
            yield (state.name, severity), sum(f.severity == severity for f in state.findings)


def _silent(runtime: Runtime) -> Iterator[Sample]:
    for state in stored_states(runtime):
        yield (state.name,), sum(not endpoint.answering for endpoint in state.endpoints)


def _ages(runtime: Runtime) -> Iterator[Sample]:
    for state in stored_states(runtime):
        if state.age is not None:
            yield (state.name,), state.age


METRICS = (
    Gauge(
        "kubetend_etcd_feature",
        "1 for each etcd cluster's verdict on a feature, and 0 for the other verdicts.",
        ("cluster", "feature", "verdict"),
        _verdicts,
    ),
    Gauge(
        "kubetend_etcd_findings",
        "Findings about an etcd cluster.",
        ("cluster", "severity"),
        _findings,
    ),
    Gauge(
        "kubetend_etcd_silent_endpoints",
        "Endpoints that did not answer their last check, or have had none.",
        ("cluster",),
        _silent,
    ),
    Gauge(
        "kubetend_etcd_check_age_seconds",
        "The age of the oldest result among an etcd cluster's endpoints.",
        ("cluster",),
        _ages,
    ),
)
