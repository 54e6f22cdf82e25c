"""Patrols that only look. They need neither Redis nor a fleet."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.values.text import did_you_mean, redact
from tasks.tenants import permissions
from tasks.tenants.clusters.cluster import TenantError
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.clusters.host import Host
from tasks.tenants.clusters.identity import IdentityChanged
from tasks.tenants.differences import ADVISORY_KINDS, KINDS
from tasks.tenants.patrols.survey import Survey
from tasks.tenants.report import TenantsReport
from tasks.tenants.result import PatrolResult
from tasks.tenants.tenant import Tenant

if TYPE_CHECKING:
    from tasks.runtime.reading.reader import Reader

_TENANTS_AT_ONCE = 8


def check(runtime: Runtime, reader: "Reader") -> Callable[[], Report]:
    """For `kubetend check`. It lists the host by label, so it takes nothing from the reader."""
    if reader.kube or directory_of(runtime).settings.idle:
        return lambda: dry_run(runtime, ())
    return lambda: Report(
        not_checked=[NotChecked("tenants", "Everything", "Files do not show them.")]
    )


def dry_run(runtime: Runtime, chosen: Sequence[str]) -> TenantsReport:
    tenants = directory_of(runtime).all_tenants()
    for name in chosen:
        if name not in tenants:
            raise BadInput(f"{name!r} is not a tenant. {did_you_mean(name, tenants)}")
    wanted = sorted(set(chosen) or tenants)
    with ThreadPoolExecutor(_TENANTS_AT_ONCE) as pool:
        surveyed = pool.map(lambda name: _surveyed(runtime, tenants[name]), wanted)
        results = dict(zip(wanted, surveyed, strict=True))
    gone = departed(runtime, tenants) if tenants and not chosen else {}
    gaps = permissions.unchecked(runtime, directory_of(runtime).settings) if tenants else ()
    return TenantsReport.of(
        results, gone, {"departed", *KINDS} - {*ADVISORY_KINDS}, not_checked=gaps
    )


def departed(runtime: Runtime, tenants: Collection[str]) -> dict[str, int]:
    found = Host(runtime).copies_by_tenant()
    return {name: len(found[name]) for name in sorted(found) if name not in tenants}


def _surveyed(runtime: Runtime, tenant: Tenant) -> PatrolResult:
    try:
        survey = Survey(runtime, tenant, dry_run=True)
        survey.run()
    except IdentityChanged as error:
        return PatrolResult(health="stopped", error=redact(str(error)))
    except TenantError as error:
        return PatrolResult(health="failing", error=redact(str(error)))
    findings = [difference.as_json() for difference in survey.differences]
    return PatrolResult(
        health="healthy", counts=survey.counts(), copied=survey.copied, findings=findings
    )
