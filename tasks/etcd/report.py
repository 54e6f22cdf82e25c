"""One cluster's result, as commands, metrics and the summary show it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from math import inf
from typing import Any

from tasks.etcd import rules
from tasks.etcd.findings import Finding, findings_for
from tasks.etcd.model import Endpoint
from tasks.runtime.clock import format_time


@dataclass(frozen=True)
class Report:
    name: str
    endpoints: Sequence[Endpoint]
    now: float
    stale_after: float = inf

    @cached_property
    def features(self) -> dict[str, rules.Support]:
        return {f.name: rules.cluster_support(f, self.endpoints) for f in rules.FEATURES}

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_for(self.endpoints, self.now, self.stale_after)

    @property
    def problems(self) -> list[Finding]:
        """Any verdict but `supported` comes with one."""
        return [finding for finding in self.findings if finding.severity != "info"]

    @property
    def age(self) -> float | None:
        """Of the oldest check."""
        ages = [self.since(endpoint.checked_at) for endpoint in self.endpoints]
        return max((age for age in ages if age is not None), default=None)

    def since(self, moment: float | None) -> float | None:
        return None if moment is None else round(max(0.0, self.now - moment), 1)

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "features": self.features,
            "endpoints": [self._endpoint(endpoint) for endpoint in self.endpoints],
            "findings": [asdict(finding) for finding in self.findings],
        }

    def _endpoint(self, endpoint: Endpoint) -> dict[str, Any]:
        return {
            "url": endpoint.url,
            "version": endpoint.version,
            "features": {f.name: rules.endpoint_support(f, endpoint) for f in rules.FEATURES},
            "error": endpoint.error,
            "age_seconds": self.since(endpoint.checked_at),
            "checked_at": _time(endpoint.checked_at),
            "answered_at": _time(endpoint.answered_at),
            **endpoint.detail.model_dump(
                mode="json", exclude={"errors", "status_error", "login_error"}
            ),
        }


def _time(moment: float | None) -> str | None:
    return None if moment is None else format_time(moment)
