"""One cluster's result, as commands, metrics and the summary show it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from math import inf
from typing import Any

from tasks.etcd import rules
from tasks.etcd.findings import Finding, findings_for
from tasks.etcd.records import Record
from tasks.runtime.clock import format_time


@dataclass(frozen=True)
class Report:
    name: str
    records: Sequence[Record]
    now: float
    stale_after: float = inf

    @cached_property
    def features(self) -> dict[str, rules.Verdict]:
        return {f.name: rules.cluster_verdict(f, self.records) for f in rules.FEATURES}

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_for(self.records, self.now, self.stale_after)

    @property
    def problems(self) -> list[Finding]:
        """Any verdict but `supported` comes with one."""
        return [finding for finding in self.findings if finding.severity != "info"]

    @property
    def age(self) -> float | None:
        """Of the oldest check."""
        ages = [self.since(record.checked_at) for record in self.records]
        return max((age for age in ages if age is not None), default=None)

    def since(self, moment: float | None) -> float | None:
        return None if moment is None else round(max(0.0, self.now - moment), 1)

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "features": self.features,
            "endpoints": [self._endpoint(record) for record in self.records],
            "findings": [asdict(finding) for finding in self.findings],
        }

    def _endpoint(self, record: Record) -> dict[str, Any]:
        return {
            "url": record.url,
            "version": record.version,
            "features": {f.name: rules.endpoint_verdict(f, record) for f in rules.FEATURES},
            "error": record.error,
            "age_seconds": self.since(record.checked_at),
            "checked_at": _time(record.checked_at),
            "answered_at": _time(record.answered_at),
            **record.detail.model_dump(
                mode="json", exclude={"errors", "status_error", "login_error"}
            ),
        }


def _time(moment: float | None) -> str | None:
    return None if moment is None else format_time(moment)
