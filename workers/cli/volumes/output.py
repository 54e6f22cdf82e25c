"""Reports, for people and for programs."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from tasks.volumes.keys import CLAIM
from tasks.volumes.requests.report import Report
from workers.cli import render


def as_data(reports: Sequence[Report]) -> dict[str, Any]:
    data = {"statefulSets": [asdict(report) for report in reports if report.kind != CLAIM]}
    if claims := [asdict(report) for report in reports if report.kind == CLAIM]:
        data["persistentVolumeClaims"] = claims
    return data


def print_plans(reports: Sequence[Report]) -> None:
    print_claims(reports)
    for report in reports:
        if report.edits:
            render.line(
                f"Last, {report.name} is recreated under its pods. {report.message}".strip()
            )
        elif report.state == "done":
            render.line(f"{report.name} needs no change.")
        elif report.message:
            render.line(f"{report.name}: {report.message}")
        for note in report.notes:
            render.line(note)


def print_states(reports: Sequence[Report]) -> None:
    for report in reports:
        cancelled = report.state == "cancelled"
        message = "`kubetend volumes modify` starts it again." if cancelled else report.message
        render.line(f"{report.key}: {report.state}. {message}".strip())
        for finding in report.findings:
            render.line(f"  {finding} {finding.action}")
        for note in report.notes:
            render.line(f"  {note}")


def print_claims(reports: Sequence[Report]) -> None:
    def both(first: str | None, second: str | None) -> str:
        return " ".join(filter(None, (first, second)))

    rows = [
        (
            claim["pod"],
            claim["claim"],
            both(claim["capacity"], claim["attributesClass"]),
            both(claim["targetSize"], claim["targetAttributesClass"]),
            claim["progress"],
        )
        for report in reports
        for claim in report.claims
    ]
    if rows:
        render.table(["pod", "claim", "now", "target", "progress"], rows)
