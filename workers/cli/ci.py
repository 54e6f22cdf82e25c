"""A report as SARIF, and as the workflow commands of GitHub Actions."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from tasks.runtime.findings.finding import Finding, worst_first
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.values.text import printable
from workers.cli import printing, render
from workers.systems import codes

_LEVELS = {"critical": "error", "error": "error", "warning": "warning"}


def sarif(report: Report) -> None:
    from importlib.metadata import version

    found = [*worst_first(report.findings), *report.silenced]
    meanings = {f"{code.system}/{code.name}": code.meaning for code in codes()}
    rules = [
        {"id": name, "shortDescription": _message(meanings.get(name, name))}
        for name in sorted({_rule(finding) for finding in found})
    ]
    notes = [{"level": "note", "message": _message(_gap(each))} for each in report.not_checked]
    run = {
        "tool": {"driver": {"name": "kubetend", "version": version("kubetend"), "rules": rules}},
        "invocations": [
            {"executionSuccessful": bool(report.checked), "toolExecutionNotifications": notes}
        ],
        "results": [_result(each, n >= len(report.findings)) for n, each in enumerate(found)],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    render.document({"$schema": schema, "version": "2.1.0", "runs": [run]}, "json")


def github(report: Report) -> None:
    for finding in worst_first(report.findings):
        place = {"file": file, "line": finding.line or 1} if (file := _file(finding)) else {}
        level = _LEVELS.get(finding.severity, "notice")
        _command(level, _text(finding), **place, title=_rule(finding))
    if gaps := [_gap(each) for each in report.not_checked]:  # one, since GitHub shows only ten
        _command("notice", *gaps, title="Not checked")
    _command("notice", printing.summary_of(report), title="kubetend")


WRITERS: dict[str, Callable[[Report], None]] = {"sarif": sarif, "github": github}


def _result(finding: Finding, is_silenced: bool) -> dict[str, Any]:
    location: dict[str, Any] = {"logicalLocations": [{"fullyQualifiedName": finding.subject}]}
    if file := _file(finding):
        location["physicalLocation"] = {
            "artifactLocation": {"uri": quote(file)},
            "region": {"startLine": finding.line or 1},
        }
    return {
        "ruleId": _rule(finding),
        "level": _LEVELS.get(finding.severity, "note"),
        "message": _message(_text(finding)),
        "locations": [location],
        "suppressions": [{"kind": "external"}] * is_silenced,
    }


def _message(text: str) -> dict[str, str]:
    """SARIF reads `[a](b)` as a link, and `{0}` as a placeholder."""
    return {"text": re.sub(r"([{}])", r"\1\1", re.sub(r"([\\\[\]])", r"\\\1", printable(text)))}


def _command(level: str, *lines: str, **properties: object) -> None:
    def escaped(text: object, special: str = "%") -> str:
        return re.sub(f"[{special}]", lambda match: f"%{ord(match[0]):02X}", printable(str(text)))

    named = ",".join(f"{name}={escaped(value, '%:,')}" for name, value in properties.items())
    click.echo(f"::{level} {named}::{'%0A'.join(map(escaped, lines))}")


def _file(finding: Finding) -> str:
    """From the working folder, which both take to be the repository's. Not a pipe's name."""
    is_real = finding.file and os.path.exists(finding.file)  # noqa: PTH110 (it never raises)
    return Path(os.path.relpath(str(finding.file))).as_posix() if is_real else ""


def _rule(finding: Finding) -> str:
    return f"{finding.system}/{finding.code}"


def _text(finding: Finding) -> str:
    return f"{finding.subject}: {finding.message} {finding.action}".rstrip()


def _gap(gap: NotChecked) -> str:
    return f"{gap.system}: {gap.what}. {gap.why} {gap.action}".rstrip()
