"""Patrol results and tenants' health, as people read them."""

import time
from collections.abc import Sequence

import orjson

from tasks.runtime.clock import format_duration
from tasks.runtime.objects import Object
from tasks.runtime.text import plural
from tasks.tenants.differences import DRIFT_KINDS, KINDS, key_in
from tasks.tenants.mirrors.kinds import INGRESS, MIRRORS
from tasks.tenants.patrols.reports import Report
from tasks.tenants.result import PatrolResult
from workers.cli import render

_NO_TENANTS = "No tenants. List them in `tenants.clusters`, or set `tenants.virtual_clusters`."
_SITE_TROUBLE = {
    "exposed": ("served more openly than asked", "red"),
    "shared-host": ("with a name that another owner has too", "red"),
    "backend": ("with a backend or a certificate amiss", "yellow"),
}


def print_patrol(report: Report) -> None:
    for name, tenant in report.tenants.items():
        if (counts := tenant.counts) and tenant.health in ("healthy", "capped"):
            repairs = {"queued": tenant.queued, "deleted": tenant.deleted}
            parts = [plural(counts["ingresses"], "Ingress", "Ingresses")]
            parts += [
                plural(count, f"copied {MIRRORS[kind].resource.kind}")
                for kind, count in tenant.copied.items()
                if count and kind != INGRESS.kind
            ]
            parts += [f"{counts[kind]:,} {kind}" for kind in KINDS if counts.get(kind)] or [
                "in step"
            ]
            parts += [f"{count:,} {what}" for what, count in repairs.items() if count]
            render.line(f"{name}: {', '.join(parts)}", bold=True)
            for finding in tenant.findings:
                _print_finding(name, finding)
            if hidden := sum(counts.get(kind, 0) for kind in KINDS) - len(tenant.findings):
                render.line(f"  ... and {hidden:,} more; --dry-run lists them all.")
        if tenant.error:
            render.line(tenant.error, fg="red")
    _print_ending(report)


def _print_finding(tenant: str, finding: Object) -> None:
    theirs = " (VirtualCluster's copy; never changed)" if finding["managedBy"] != "kubetend" else ""
    where = key_in(tenant, finding).local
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
    for name, tenant in report.tenants.items():
        if tenant.error:
            render.line()
            render.line(tenant.error, fg="red")
        for kind, (meaning, colour) in _SITE_TROUBLE.items():
            if count := (tenant.counts or {}).get(kind):
                where = "See `kubetend findings tenants`."
                render.line(f"{name}: {plural(count, 'site')} {meaning}. {where}", fg=colour)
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
