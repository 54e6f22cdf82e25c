"""Patrol results and tenants' health, as people read them."""

import time
from collections.abc import Sequence

import orjson

from tasks.runtime.clock import format_duration
from tasks.runtime.objects import Object
from tasks.runtime.text import plural
from tasks.tenants.reports import Report
from tasks.tenants.result import PatrolResult
from tasks.tenants.survey import DRIFT_KINDS, KINDS
from workers.cli import render

_NO_TENANTS = "No tenants. List them in `tenants.clusters`, or set `tenants.virtual_clusters`."


def print_patrol(report: Report) -> None:
    for name, tenant in report.tenants.items():
        if (counts := tenant.counts) and tenant.health in ("healthy", "capped"):
            repairs = {"queued": tenant.queued, "deleted": tenant.deleted}
            parts = [plural(counts["ingresses"], "Ingress", "Ingresses")]
            parts += [f"{counts[kind]:,} {kind}" for kind in KINDS if counts[kind]] or ["in step"]
            parts += [f"{count:,} {what}" for what, count in repairs.items() if count]
            render.line(f"{name}: {', '.join(parts)}", bold=True)
            for finding in tenant.findings:
                _print_finding(finding)
            if hidden := sum(counts[kind] for kind in KINDS) - len(tenant.findings):
                render.line(f"  ... and {hidden:,} more; --dry-run lists them all.")
        if tenant.error:
            render.line(tenant.error, fg="red")
    _print_ending(report)


def _print_finding(finding: Object) -> None:
    theirs = " (VirtualCluster's copy; never changed)" if finding["managedBy"] != "kubetend" else ""
    where = f"{finding['namespace']}/{finding['name']}"
    render.line(f"  {where}: {finding['kind']}: {finding['message']}{theirs}")
    for field in finding["fields"]:
        actual, wanted = (
            "absent" if field[side] is None else orjson.dumps(field[side]).decode()
            for side in ("actual", "wanted")
        )
        render.line(f"    {field['path']}: {actual} -> {wanted}")


def print_status(report: Report) -> None:
    if report.tenants:
        render.table(
            [
                "tenant",
                "health",
                "ingresses",
                "copies",
                "drift",
                "refused",
                "no-backend",
                "last-success",
            ],
            (_status_row(*each) for each in report.tenants.items()),
        )
    for tenant in report.tenants.values():
        if tenant.error:
            render.line()
            render.line(tenant.error, fg="red")
    _print_ending(report)


def _status_row(name: str, tenant: PatrolResult) -> Sequence[object]:
    if not (counts := tenant.counts):
        return [name, tenant.health, *[None] * 5, "never"]
    age = time.time() - (tenant.last_success or 0)
    return [
        name,
        tenant.health,
        counts["ingresses"],
        counts["copies"],
        sum(counts[kind] for kind in DRIFT_KINDS),
        counts["refused"],
        counts["backend"],
        f"{format_duration(age)} ago",
    ]


def _print_ending(report: Report) -> None:
    if not report.tenants:
        render.note(_NO_TENANTS)
    for name, copies in report.departed.items():
        render.line(
            f"{name} has departed and left {plural(copies, 'copy', 'copies')}. "
            f"To delete what it left, run `kubetend tenants offboard {name}`."
        )
