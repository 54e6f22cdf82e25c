"""Keeps what is stored in step with who the tenants are."""

from collections.abc import Collection

from tasks.runtime.context import Runtime
from tasks.runtime.errors import Forbidden
from tasks.runtime.findings.report import Report
from tasks.runtime.outcome import Outcome, done
from tasks.runtime.system import Job
from tasks.tenants import codes, findings, metrics
from tasks.tenants.clusters.host import Host
from tasks.tenants.settings import TenantsSettings
from tasks.tenants.state import State

_STALE_AFTER_INTERVALS = 3
_OVERDUE = "No patrol has ended lately, so its copies may have drifted."


def forget_departed(runtime: Runtime, tenants: Collection[str], syncs: Collection[Job]) -> None:
    """Drop other tenants' series, and clear their refused keys with one last pass."""
    for metric in (metrics.DOWNWARD_TOTAL, metrics.DOWNWARD_SECONDS):
        metric.keep_only(runtime.store, "vc_name", tenants)
    for job in syncs:
        keys = [key for key, entry in runtime.ledger.entries(job) if entry.state == "refused"]
        keys += runtime.findings.keys(job.name)
        runtime.ledger.add(job, {key for key in keys if job.lane(key) not in tenants})


def report_overdue(runtime: Runtime, tenants: Collection[str], patrol: Job) -> None:
    """Stored under each tenant's own key, so that its next patrol clears the finding."""
    settings, results = runtime.settings.section(TenantsSettings), State(runtime).results.all()
    limit = max(_STALE_AFTER_INTERVALS * settings.interval, settings.deadline)
    if overdue := [name for name in tenants if name not in results or results[name].age > limit]:
        known = dict(runtime.findings.of(patrol.name))
        for name in overdue:
            others = [f for f in known.get(name, ()) if f.code != codes.NOT_PATROLLED.name]
            late = findings.about_tenant(codes.NOT_PATROLLED, name, _OVERDUE)
            runtime.findings.record(patrol.name, {name: Report(findings=[*others, late])})


def after_departure(runtime: Runtime, name: str) -> Outcome:
    try:
        copies = sum(1 for _ in Host(runtime).search_all(name))
    except Forbidden:  # the fleet's permissions may have left with its last tenant
        copies = (State(runtime).result(name).counts or {}).get("copies", 0)
    outcome = done(f"it has departed; `kubetend tenants offboard {name}` removes its copies")
    return outcome.with_findings([findings.departed(name, copies)] if copies else [])
