"""Patrol results and tenants' health, as people read them."""

from collections.abc import Sequence

from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_duration
from tasks.tenants.report import PatrolResult, TenantsReport
from workers.cli import render

_COLUMNS = ("tenant", "health", "ingresses", "copies", "drift", "refused", "no-backend")


def print_patrol(report: TenantsReport) -> None:
    for name, tenant in report.tenants.items():
        render.line(f"{name}: {tenant.headline}", bold=True)
    render.line()


def print_status(report: TenantsReport) -> None:
    if report.tenants:
        render.table([*_COLUMNS, "last-success"], (_row(*each) for each in report.tenants.items()))
        render.line()


def _row(name: str, tenant: PatrolResult) -> Sequence[object]:
    if not (counts := tenant.counts):
        return [name, tenant.health, *[None] * 5, "never"]
    age = format_duration(clock.now() - (tenant.last_success or 0))
    figures = counts["ingresses"], counts["copies"], tenant.drift, counts["refused"]
    return [name, tenant.health, *figures, counts["backend"], f"{age} ago"]
