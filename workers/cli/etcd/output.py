"""etcd's reports as people read them."""

from collections.abc import Mapping, Sequence
from typing import Any

from tasks.etcd.operations import Run
from tasks.etcd.report import AS_OF, FEATURES, ClusterState, Endpoint
from tasks.runtime.values.clock import format_duration
from tasks.runtime.values.text import format_size, plural
from workers.cli import render

_MOST_ROWS = 20
_COLUMNS = ("member", "endpoint", "version", "role", "lag", "size", "in-use", "quota", "age")


def print_clusters(states: Sequence[ClusterState]) -> None:
    for state in states:
        render.line(f"{state.name}: {state.headline}", bold=True)
        render.line()
        render.table(_COLUMNS, [_row(state, endpoint) for endpoint in state.endpoints])
        render.line()
        for feature in FEATURES:
            optional = " (optional)" if feature.optional else ""
            render.line(f"{state.name}: {feature.name} is {state.features[feature.name]}{optional}")
        render.line()
    render.line(f"Version advice is as of {AS_OF}.", dim=True)
    render.line()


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
        "Largest": ", ".join(f"{format_size(n)} {r}" for r, n in view["most_bytes"].items())
        or "unknown: API servers give sizes from 1.34",
    }
    for label, text in rows.items():
        render.line(f"{label + ':':9}{text}")
    render.line()


def _role(state: ClusterState, endpoint: Endpoint) -> str | None:
    if endpoint.busy:
        return "busy"
    if endpoint.error:
        return "silent"
    return "kine" if endpoint.detail.kine else state.membership.role_of(endpoint)


def _row(state: ClusterState, endpoint: Endpoint) -> list[object]:
    cluster, detail, age = state.membership, endpoint.detail, state.since(endpoint.checked_at)
    sizes = (detail.db_bytes, detail.db_bytes_in_use, detail.quota_bytes)
    return [
        detail.member_id and cluster.name_of(detail.member_id),
        endpoint.url,
        endpoint.version,
        _role(state, endpoint),
        cluster.lag_of(endpoint),
        *(format_size(size).replace(" ", "") if size and size > 0 else None for size in sizes),
        None if age is None else format_duration(age),
    ]


def print_run(name: str, run: Run) -> None:
    if run.state == "done":
        planned = "Nothing was changed." if run.plan else "Nothing needs doing."
        render.line(f"{name}: {planned if run.dry_run else run.message}")


def print_usage(usage: Mapping[str, Any]) -> None:
    quota = usage["quota_bytes"] or 0
    of = f" of {format_size(quota)}" if quota > 0 else ""
    render.line(
        f"{usage['cluster']}: {format_size(usage['db_bytes'] or 0)}{of}, "
        f"at revision {usage['revision']} on {usage['endpoint']}",
        bold=True,
    )
    for label, size, remark in (
        ("Live", usage["live_bytes"], f"in {plural(usage['keys'], 'key')}"),
        ("History", usage["history_bytes"], "with etcd's overhead; compacting drops the history"),
        ("Free", usage["free_bytes"], "which defragmenting gives back"),
    ):
        render.line(f"{label + ':':9}{format_size(size)}, {remark}")
    _print_rows(usage["resources"], "resource", "namespace")
    _print_rows(usage["namespaces"], "namespace", "resource")


def print_estimate(usage: Mapping[str, Any]) -> None:
    size = format_size(usage["db_bytes"]) if usage["db_bytes"] else "unknown"
    render.line(f"Size:    {size}")
    render.line(f"Unknown: {', '.join(usage['unknown'])}: this API server does not show them")
    _print_rows(usage["resources"], "resource")


def _print_rows(rows: Sequence[Mapping[str, Any]], name: str, part: str = "") -> None:
    def cells(row: Mapping[str, Any]) -> list[object]:
        size = None if row["bytes"] is None else format_size(row["bytes"]).replace(" ", "")
        largest = [next((each[part] for each in row[f"{part}s"]), None)] if part else []
        return [row[name], size, row["keys"], *largest]

    if rows:
        render.line()
        headers = [name, "size", "keys", *([f"largest-{part}"] if part else [])]
        render.table(headers, map(cells, rows[:_MOST_ROWS]))
    if len(rows) > _MOST_ROWS:
        render.line(f"-o json lists {len(rows) - _MOST_ROWS:,} more.", dim=True)
