"""One cluster's result, as commands, metrics and the summary show it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any

from tasks.etcd import codes, rules
from tasks.etcd.findings import Observation, observe, subject_of, unreachable
from tasks.etcd.model import Endpoint
from tasks.runtime.clock import format_time
from tasks.runtime.findings import Finding, reaches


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
    def observations(self) -> list[Observation]:
        return observe(self.name, self.endpoints, self.now, self.stale_after)

    @property
    def findings(self) -> list[Finding]:
        return [seen.finding for seen in self.observations]

    @property
    def problems(self) -> list[Finding]:
        """Any verdict but `supported` comes with one."""
        return [finding for finding in self.findings if reaches(finding.severity, "warning")]

    def fleet_findings(self) -> Iterator[Finding]:
        """For `kubetend findings`. A silent endpoint is left to its own probe, which fails."""
        if all(endpoint.error for endpoint in self.endpoints):
            yield unreachable(subject_of(self.name))
        for seen in self.observations:
            if seen.finding.code != codes.NO_ANSWER.name:
                where = f" On {urls}." if (urls := self.affected(seen)) else ""
                yield replace(seen.finding, message=seen.finding.message + where)

    def affected(self, seen: Observation) -> str:
        """The endpoints that have the finding, unless all do."""
        return ", ".join(seen.endpoints) if len(seen.endpoints) < len(self.endpoints) else ""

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
            "findings": [seen.as_json() for seen in self.observations],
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
