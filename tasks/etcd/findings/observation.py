"""A finding, with the evidence that `etcd check` prints beside it."""

from dataclasses import dataclass
from typing import Any

from tasks.runtime.findings import Finding


@dataclass(frozen=True)
class Observation:
    finding: Finding
    source: str | None = None
    endpoints: tuple[str, ...] = ()

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.finding.code,
            "severity": self.finding.severity,
            "message": self.finding.message,
            "action": self.finding.action,
            "source": self.source,
            "endpoints": self.endpoints,
        }
