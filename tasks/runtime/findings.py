"""What is wrong, in the one shape that every system reports. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

Severity = Literal["critical", "error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
THRESHOLDS = (*SEVERITIES, "never")  # what `--fail-on` takes


@dataclass(frozen=True)
class Finding:
    system: str
    code: str
    severity: Severity
    subject: str  # kind/name or kind/namespace/name, in lower case: service/shop/web
    message: str  # the cause
    action: str  # the next step
    since: float | None = None  # when it was first seen; the store keeps it from pass to pass

    @property
    def namespace(self) -> str | None:
        parts = self.subject.split("/")
        return parts[1] if len(parts) > 2 else None

    def __str__(self) -> str:
        return f"{self.severity} {self.code}: {self.subject}: {self.message}"


@dataclass(frozen=True)
class Code:
    """A kind of finding. A system lists its codes in `System.findings`, for the reference."""

    system: str
    name: str
    severity: Severity  # the worst that it can have
    meaning: str

    def about(
        self,
        subject: str,
        message: str,
        action: str,
        *,
        severity: Severity | None = None,
        since: float | None = None,
    ) -> Finding:
        severity = severity or self.severity
        return Finding(self.system, self.name, severity, subject, message, action, since)


def reaches(severity: str, threshold: str) -> bool:
    """Whether a severity is at least the threshold. Nothing reaches `never`."""
    return threshold in SEVERITIES[SEVERITIES.index(severity) :]


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        findings, key=lambda f: (SEVERITIES.index(f.severity), f.system, f.subject, f.code)
    )
