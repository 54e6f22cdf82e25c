"""The one way in which findings, what was not checked, and progress are printed."""

import sys
import time
from collections import Counter
from typing import TypeVar

import click

from tasks.runtime.findings.finding import SEVERITIES, Finding
from tasks.runtime.findings.report import Report
from tasks.runtime.operation import Operation
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_duration
from tasks.runtime.values.text import plural, printable
from workers.cli import render

T = TypeVar("T")

_COLOURS = {"critical": "bright_red", "error": "red", "warning": "yellow", "info": None}
_UNCOUNTABLE = {"critical": "critical", "info": "info"}
_INDENT = " " * 10
_FIRST_COUNT, _COUNT_IN_LOGS = 1.0, 5.0  # seconds before one is shown, and between two in a log


def print_report(report: Report) -> None:
    for finding in report.ranked():
        print_finding(finding)
    render.line(summary_of(report))
    if report.not_checked:
        render.line()
        render.line("Not checked:", bold=True)
    for each in report.not_checked:
        render.line(f"  {each.system}: {each.what}. {each.why} {each.action}".rstrip())


def print_finding(finding: Finding) -> None:
    heading = f"{finding.severity:8}  {finding.system}  {finding.code}  {finding.subject}"
    if finding.file:
        heading += f"  {finding.file}:{finding.line}" if finding.line else f"  {finding.file}"
    if finding.since:
        heading += f"  for {format_duration(clock.now() - finding.since)}"
    render.line(heading, fg=_COLOURS[finding.severity], bold=True)
    for line in finding.lines or [finding.message]:
        render.line(_INDENT + line)
    render.line(f"{_INDENT}next: {finding.action}")
    if link := finding.details.get("link"):
        render.line(_INDENT + link)
    render.line()


def warn_of(report: Report) -> None:
    """On stderr, for a command whose result is not a list of findings."""
    for finding in report.findings:
        render.note(f"warning: {finding.subject}: {finding.message}", fg="yellow")
    for each in report.not_checked:
        render.note(f"Not read: {each.what}. {each.why}")


def summary_of(report: Report) -> str:
    counts = Counter(finding.severity for finding in report.findings)
    found = [plural(counts[s], s, _UNCOUNTABLE.get(s)) for s in SEVERITIES if counts[s]]
    if not (found or report.checked):
        return "Nothing could be checked."
    text = ", ".join(found) or "No findings"
    text += f"; {len(report.silenced):,} silenced." if report.silenced else "."
    return text + (f" Checked: {', '.join(report.checked)}." if report.checked else "")


def follow(operation: Operation[T]) -> T:
    """Runs it, with its progress on stderr."""
    on_terminal, has_count = sys.stderr.isatty(), False
    count_at = time.monotonic() + _FIRST_COUNT
    try:
        while True:
            text, kind = next(operation)
            if has_count:
                click.echo("\r\x1b[K", nl=(has_count := False), err=True)
            if kind == "warning":
                render.note(f"warning: {text}", fg="yellow")
            elif kind == "step":
                render.note(text)
            elif time.monotonic() >= count_at:
                click.echo(printable(text), nl=not on_terminal, err=True)
                has_count = on_terminal
                count_at = time.monotonic() + (0 if on_terminal else _COUNT_IN_LOGS)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        operation.close()
        if has_count:
            click.echo("\r\x1b[K", nl=False, err=True)
