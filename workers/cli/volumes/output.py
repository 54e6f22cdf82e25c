"""The volumes commands' tables and sentences."""

from collections.abc import Sequence

from tasks.runtime.values.clock import format_duration
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import format_size
from tasks.volumes.report import RequestsReport, Status
from workers.cli import printing, render

_BAR = 10


def print_plans(statuses: Sequence[Status]) -> None:
    _print_claims(statuses)
    for status in statuses:
        name = status.key.name
        if status.edits:
            render.line(f"Last, {name} is recreated under its pods. {status.message}".strip())
        elif status.state == "done":
            render.line(f"{name} needs no change.")
        elif status.message:
            render.line(f"{name}: {status.message}")
        for note in status.notes:
            render.line(note)


def print_result(report: RequestsReport) -> None:
    _print_states(report.statuses)
    for finding in report.findings:
        printing.print_finding(finding)


def print_statuses(statuses: Sequence[Status]) -> None:
    _print_claims(statuses)
    _print_states(statuses)
    if statuses:
        render.line()


def _print_states(statuses: Sequence[Status]) -> None:
    for status in statuses:
        message = {
            "cancelled": f"`kubetend volumes {status.verb}` starts it again.",
            **dict.fromkeys(("refused", "stopped", "unknown"), ""),  # the cause follows
        }.get(status.state, status.message)
        render.line(f"{status.key}: {status.state}. {message}".strip())
        for note in status.notes:
            render.line(f"  {note}")


def _print_claims(statuses: Sequence[Status]) -> None:
    def both(first: str | None, second: str | None) -> str:
        return " ".join(filter(None, (first, second)))

    moves = any(status.verb == "move" for status in statuses)
    rows = [
        (
            claim["pod"],
            claim["claim"],
            both(claim["capacity"], claim.get("storageClass") or claim["attributesClass"]),
            both(
                claim["targetSize"],
                claim.get("targetStorageClass") or claim["targetAttributesClass"],
            ),
            *([claim.get("usedBytes") and format_size(claim["usedBytes"])] if moves else []),
            claim["progress"],
        )
        for status in statuses
        for claim in status.claims
    ]
    if rows:
        render.table(
            ["pod", "claim", "now", "target", *(["data"] if moves else []), "progress"], rows
        )


def print_usage(rows: Sequence[Object]) -> None:
    render.table(
        ["namespace", "claim", "size", "max", "space", "inodes", "rate", "full-in", "next"],
        [
            (
                *(row[name] for name in ("namespace", "claim", "size", "maxSize")),
                _bar(row["usedBytes"], (row["usedBytes"] or 0) + (row["availableBytes"] or 0)),
                _bar(row["inodesUsed"], row["inodes"]),
                row["bytesAnHour"] and f"+{format_size(row['bytesAnHour']).replace(' ', '')}/h",
                None if row["fullInSeconds"] is None else format_duration(row["fullInSeconds"]),
                row["next"] if row["mounted"] else "not mounted",
            )
            for row in rows
        ],
    )
    render.line()


def _bar(used: int | None, total: int | None) -> str | None:
    if used is None or not total:
        return None
    share = min(max(used / total, 0), 1)
    return f"{'#' * round(share * _BAR):.<{_BAR}} {share:4.0%}"
