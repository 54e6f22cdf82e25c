"""How a pass ends."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import NotChecked, Report

Verdict = Literal["done", "wait", "failed", "refused"]


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    message: str = ""
    delay: float = 0.0
    reason: str = ""  # a stable code for programs; the message is for people
    # They replace the key's earlier ones. With None, a pass that is over (done or refused)
    # clears those, and one that will be repeated (wait or failed) leaves them.
    findings: tuple[Finding, ...] | None = None
    not_checked: tuple[NotChecked, ...] = ()  # stored and replaced with the findings

    def with_findings(self, findings: Iterable[Finding]) -> "Outcome":
        return replace(self, findings=tuple(findings))

    def with_report(self, report: Report) -> "Outcome":
        return replace(self, findings=tuple(report.findings), not_checked=tuple(report.not_checked))

    def __str__(self) -> str:
        return f"{self.verdict}: {self.message}" if self.message else self.verdict


def done(message: str = "", *, reason: str = "") -> Outcome:
    return Outcome("done", message, reason=reason)


def ignored(why: str) -> Outcome:
    """For a key that names nothing the fleet serves. Refused, it would be listed as failing."""
    return done(f"ignored: {why}", reason="ignored")


def wait(seconds: float, message: str, *, reason: str = "") -> Outcome:
    """Run again after a delay, or sooner on an event. No retry is spent."""
    return Outcome("wait", message, seconds, reason)


def failed(message: str, *, at_least: float = 0.0, reason: str = "") -> Outcome:
    """Run again after the job's backoff."""
    return Outcome("failed", message, at_least, reason)


def refused(message: str, *, reason: str = "") -> Outcome:
    """Do not run again until an event or a resync brings the key back."""
    return Outcome("refused", message, reason=reason)
