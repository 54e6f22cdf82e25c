"""etcd's reports as people read them."""

from collections.abc import Mapping, Sequence
from typing import Any

from tasks.etcd import rules
from tasks.etcd.advisories import AS_OF
from tasks.etcd.model import Endpoint
from tasks.etcd.report import Report
from tasks.runtime.clock import format_duration
from tasks.runtime.text import format_size
from workers.cli import render

_COLOURS = {"critical": "red", "error": "red", "warning": "yellow"}
_COLUMNS = ("member", "endpoint", "version", "role", "lag", "size", "in-use", "quota", "age")


def print_reports(reports: Sequence[Report]) -> None:
    for report in reports:
        render.line(f"{report.name}: {report.headline}", bold=True)
        render.line()
        render.table(_COLUMNS, [_row(report, endpoint) for endpoint in report.endpoints])
        render.line()
        for feature in rules.FEATURES:
            optional = " (optional)" if feature.optional else ""
            render.line(
                f"{report.name}: {feature.name} is {report.features[feature.name]}{optional}"
            )
        for seen in report.observations:
            _print_finding(seen.as_json(), report.affected(seen))
        render.line()
    render.line(f"Version advice is as of {AS_OF}.", dim=True)


def print_api_servers_view(view: Mapping[str, Any]) -> None:
    growth, seconds = view["growth_bytes_an_hour"], view["window_seconds"]
    trend = "" if growth is None else f", {'-' * (growth < 0)}{format_size(abs(growth))} an hour"
    checks = (f"{name} {'ok' if ok else 'FAILS'}" for name, ok in view["ready"].items())
    errors = f"{view['errors']} of {view['requests']} requests in {seconds:g} s"
    if view["requests"] is None:
        errors = "unknown: the two answers are not from one API server"
    rows = {
        "Ready": ", ".join(checks) or "unknown",
        "Size": format_size(view["db_bytes"]) + trend if view["db_bytes"] else "unknown",
        "Errors": f"{errors}; {view['errors_since_start']:,} since the API server started",
        "Objects": ", ".join(f"{n:,} {resource}" for resource, n in view["most_objects"].items()),
        "Unknown": f"{', '.join(view['unknown'])}: an API server does not show them",
    }
    for label, text in rows.items():
        render.line(f"{label + ':':9}{text}")
    for finding in view["findings"]:
        _print_finding(finding)


def _print_finding(finding: Mapping[str, Any], urls: str = "") -> None:
    heading = f"  {finding['severity']} {finding['id']}: {finding['message']}"
    render.line(heading, fg=_COLOURS.get(finding["severity"]))
    if urls:
        render.line(f"    On: {urls}")
    render.line(f"    {finding['action']}")
    if finding["source"]:
        render.line(f"    {finding['source']}", dim=True)


def _row(report: Report, endpoint: Endpoint) -> list[object]:
    cluster, detail, age = report.membership, endpoint.detail, report.since(endpoint.checked_at)
    sizes = (detail.db_bytes, detail.db_bytes_in_use, detail.quota_bytes)
    return [
        detail.member_id and cluster.name_of(detail.member_id),
        endpoint.url,
        endpoint.version,
        "silent" if endpoint.error else cluster.role_of(endpoint),
        cluster.lag_of(endpoint),
        *(format_size(size).replace(" ", "") if size and size > 0 else None for size in sizes),
        None if age is None else format_duration(age),
    ]
