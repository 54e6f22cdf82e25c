"""Patrol results and tenants' health, as people read them."""

import time
from collections.abc import Sequence

import orjson

from tasks.runtime.clock import format_duration, parse_time
from tasks.runtime.objects import Object
from tasks.runtime.text import plural
from tasks.tenants.survey import DRIFT_KINDS, KINDS
from workers.cli import render

_NO_TENANTS = "No tenants. List them in `tenants.clusters`, or set `tenants.virtual_clusters`."


def print_patrol(report: Object) -> None:
    for tenant in report["tenants"]:
        counts = tenant["counts"]
        if tenant["health"] in ("healthy", "capped"):
            parts = [plural(counts["ingresses"], "Ingress", "Ingresses")]
            parts += [f"{counts[kind]:,} {kind}" for kind in KINDS if counts[kind]] or ["in step"]
            parts += [f"{tenant[what]:,} {what}" for what in ("queued", "deleted") if tenant[what]]
            render.line(f"{tenant['name']}: {', '.join(parts)}", bold=True)
            for finding in tenant["findings"]:
                _print_finding(finding)
            if hidden := sum(counts[kind] for kind in KINDS) - len(tenant["findings"]):
                render.line(f"  ... and {hidden:,} more; --dry-run lists them all.")
        if tenant["error"]:
            render.line(tenant["error"], fg="red")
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


def print_status(report: Object) -> None:
    if report["tenants"]:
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
            map(_status_row, report["tenants"]),
        )
    for tenant in report["tenants"]:
        if tenant["error"]:
            render.line()
            render.line(tenant["error"], fg="red")
    _print_ending(report)


def _status_row(tenant: Object) -> Sequence[object]:
    if not (counts := tenant["counts"]):
        return [tenant["name"], tenant["health"], *[None] * 5, "never"]
    age = time.time() - (parse_time(tenant["lastSuccess"]) or 0)
    return [
        tenant["name"],
        tenant["health"],
        counts["ingresses"],
        counts["copies"],
        sum(counts[kind] for kind in DRIFT_KINDS),
        counts["refused"],
        counts["backend"],
        f"{format_duration(age)} ago",
    ]


def _print_ending(report: Object) -> None:
    if not report["tenants"]:
        render.note(_NO_TENANTS)
    for gone in report["departed"]:
        render.line(
            f"{gone['name']} has departed and left {plural(gone['copies'], 'copy', 'copies')}. "
            f"To delete what it left, run `kubetend tenants offboard {gone['name']}`."
        )
