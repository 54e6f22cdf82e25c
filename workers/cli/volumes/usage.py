"""`volumes usage`: how full each claim is, and what kubetend will do about it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import click

from tasks.runtime.clock import format_duration, format_time
from tasks.runtime.findings import Finding, reaches, worst_first
from tasks.runtime.quantity import format_bytes
from tasks.runtime.store.connection import StoreError
from tasks.runtime.text import format_size
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.usage import reconciler
from tasks.volumes.usage.assessment import Assessment
from workers.cli import render
from workers.cli.options import cluster_options, output_option, scope_options
from workers.cli.shell import Shell, pass_shell

_BAR = 10


@click.command()
@click.option("--fresh", is_flag=True, help="Ask the source now, not the fleet's last samples.")
@scope_options
@cluster_options
@output_option
@pass_shell
def usage(shell: Shell, fresh: bool) -> None:
    """Show how full each claim is, and what kubetend will do and when. It changes nothing.

    With no fleet that samples usage, it asks your settings' Prometheus or else the kubelets, and
    has no forecast. Exits 1 if it finds an error.

    \b
    Examples:
      kubetend volumes usage -A
      kubetend volumes usage -n shop -o json
    """
    fleet = shell.fleet.runtime_or_own
    own, settings = (each.settings.section(VolumesSettings) for each in (shell.runtime, fleet))
    is_sampling, stored = fleet is not shell.runtime and settings.usage.source != "off", {}
    with suppress(StoreError):
        stored = reconciler.stored(shell.runtime).all()
    ask = fresh or not (is_sampling and stored)
    ask = ask or (shell.scope is not None and shell.scope not in stored)
    source = "prometheus" if own.usage.source == "prometheus" else "kubelet"
    settings = settings.model_copy(
        update={"usage": settings.usage.model_copy(update={"source": source})}
    )
    earlier = {namespace: each.data for namespace, each in stored.items()}
    found = list(reconciler.look(shell.runtime, shell.scope, settings, earlier, ask=ask))
    rows = sorted(
        (row for each in found for row in _rows(each)), key=lambda r: (r["namespace"], r["claim"])
    )
    findings = worst_first({finding: None for each in found for finding in each.findings()})
    document = {"sampledByFleet": is_sampling, "claims": rows, "findings": [*map(vars, findings)]}
    shell.show(document, lambda: _print(rows, findings))
    unread = sorted({row["unread"] for row in rows if row["unread"]})
    for cause in unread[:3]:
        render.note(f"warning: {cause}")
    if not is_sampling:
        render.note("No fleet samples usage, so nothing grows by itself: set volumes.usage.source.")
    if unread or any(reaches(finding.severity, "error") for finding in findings):
        raise SystemExit(1)


def _rows(assessment: Assessment) -> Iterator[dict[str, Any]]:
    key, policy = assessment.workload.key, assessment.policy
    for disk in assessment.disks:
        figures, left = disk.figures, disk.full_in(assessment.timing.now)
        yield {
            "namespace": key.namespace,
            "claim": disk.name,
            "owner": f"{key.kind}/{key.name}",
            "size": format_bytes(disk.size),
            "maxSize": policy and format_bytes(policy.limit),
            "mounted": disk.mounted_at is not None,
            "measuredAt": figures and format_time(figures.at),
            "usedBytes": figures and figures.used,
            "availableBytes": figures and figures.available,
            "inodes": figures and figures.inodes,
            "inodesUsed": figures and figures.inodes_used,
            "bytesAnHour": disk.rates and round(3600 * disk.rates.higher),
            "fullInSeconds": None if left is None else round(left),
            "unread": disk.unread or None,
            "action": assessment.decision.action,
            "next": assessment.intent,
        }


def _print(rows: Sequence[dict[str, Any]], findings: Sequence[Finding]) -> None:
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
    for finding in findings:
        render.note(f"{finding} {finding.action}")


def _bar(used: int | None, total: int | None) -> str | None:
    if used is None or not total:
        return None
    share = min(max(used / total, 0), 1)
    return f"{'#' * round(share * _BAR):.<{_BAR}} {share:4.0%}"
