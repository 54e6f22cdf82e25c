"""One thing that is wrong, and the code that names its kind. No I/O."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from tasks.runtime.values.clock import format_time
from tasks.runtime.values.refs import ObjectRef

Severity = Literal["critical", "error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
THRESHOLDS = (*SEVERITIES, "never")  # what `--fail-on` takes


@dataclass(frozen=True)
class Finding:
    system: str
    code: str
    severity: Severity
    subject: str  # an ObjectRef, written out
    message: str  # the cause
    action: str  # the next step
    since: float | None = None  # when it was first seen; the store keeps it from pass to pass
    namespace: str | None = None  # the subject's
    affects: tuple[str, ...] = ()  # other namespaces that it harms, as a Gateway does its routes'
    file: str | None = None
    line: int | None = None
    cause: str = ""  # a command prints findings that share one as a single finding
    lines: tuple[str, ...] = field(default=(), compare=False)  # a long message, for a terminal
    # Further fields of its JSON. The fleet does not store them.
    details: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def concerns(self, namespace: str) -> bool:
        """One with no namespace, such as a Node's or etcd's, may harm any."""
        return self.namespace in (None, namespace) or namespace in self.affects

    def as_json(self) -> dict[str, Any]:
        return {
            "system": self.system,
            "code": self.code,
            "severity": self.severity,
            "subject": self.subject,
            "message": self.message,
            "action": self.action,
            "since": self.since and format_time(self.since),
            "file": self.file,
            "line": self.line,
            **self.details,
        }

    def __str__(self) -> str:
        return f"{self.severity} {self.code}: {self.subject}: {self.message}"


@dataclass(frozen=True)
class Code:
    """A kind of finding, which its system and its name identify."""

    system: str
    name: str
    severity: Severity  # the worst that it can have
    meaning: str
    action: str = ""  # the next step, unless a finding has a more exact one

    def about(
        self,
        subject: ObjectRef,
        message: str,
        action: str = "",
        *,
        severity: Severity | None = None,
        **fields: Any,
    ) -> Finding:
        """`fields` are the optional ones of Finding."""
        return Finding(
            self.system,
            self.name,
            severity or self.severity,
            str(subject),
            message,
            action or self.action,
            namespace=subject.namespace or None,
            **fields,
        )


class Codes:
    """A system's codes, in the order in which the reference lists them."""

    def __init__(self, system: str) -> None:
        self._system = system
        self._by_name: dict[str, Code] = {}

    def add(self, name: str, severity: Severity, meaning: str, action: str = "") -> Code:
        self._by_name[name] = Code(self._system, name, severity, meaning, action)
        return self._by_name[name]

    def __getitem__(self, name: str) -> Code:
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def __iter__(self) -> Iterator[Code]:
        return iter(self._by_name.values())


def reaches(severity: str, threshold: str) -> bool:
    """Whether a severity is at least the threshold. Nothing reaches `never`."""
    return threshold in SEVERITIES[SEVERITIES.index(severity) :]


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        findings, key=lambda f: (SEVERITIES.index(f.severity), f.system, f.subject, f.code)
    )
