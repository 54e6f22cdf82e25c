"""One cluster's result, as commands, metrics and the summary show it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any, Literal

from tasks.etcd import rules
from tasks.etcd.findings import codes
from tasks.etcd.findings.members import describe_quorum
from tasks.etcd.findings.observation import Observation
from tasks.etcd.findings.observe import observe, subject_of, unreachable
from tasks.etcd.membership import Membership
from tasks.etcd.model import Comparison, Endpoint
from tasks.runtime.clock import format_time
from tasks.runtime.findings import Finding, reaches
from tasks.runtime.text import plural

_SHOWN = {
    *("cluster_id", "member_id", "has_leader", "is_learner", "alarms", "raised_by", "members"),
    *("db_bytes", "db_bytes_in_use", "quota_bytes", "revision", "raft_term", "applied_index"),
}


@dataclass(frozen=True)
class Report:
    name: str
    endpoints: Sequence[Endpoint]
    now: float
    stale_after: float = inf
    comparison: Comparison | None = None

    @cached_property
    def membership(self) -> Membership:
        return Membership(self.endpoints)

    @property
    def health(self) -> Literal["healthy", "degraded", "unhealthy", "unknown"]:
        """Of the cluster as it runs now. Advice about its version does not count."""
        present = [finding for finding in self.findings if finding.code not in codes.ADVICE]
        if any(finding.severity == "critical" for finding in present):
            return "unhealthy"
        stale = any(finding.code == codes.NOT_CHECKED.name for finding in present)
        if stale or not any(endpoint.detail.has_leader for endpoint in self.endpoints):
            return "unknown"
        return "degraded" if any(reaches(f.severity, "warning") for f in present) else "healthy"

    @property
    def headline(self) -> str:
        cluster, parts = self.membership, [str(self.health)]
        if cluster.leader_id:
            parts.append(f"the leader is {cluster.name_of(cluster.leader_id)}")
        if cluster.voters:
            parts.append(describe_quorum(cluster))
        if learners := len(cluster.members) - len(cluster.voters):
            parts.append(plural(learners, "learner"))
        return "; ".join(parts)

    @cached_property
    def features(self) -> dict[str, rules.Support]:
        return {f.name: rules.cluster_support(f, self.endpoints) for f in rules.FEATURES}

    @cached_property
    def observations(self) -> list[Observation]:
        return observe(self.name, self.endpoints, self.now, self.stale_after, self.comparison)

    @property
    def findings(self) -> list[Finding]:
        return [seen.finding for seen in self.observations]

    def fails(self, threshold: str = "warning") -> bool:
        """Any verdict but `supported` on a required feature comes with a warning."""
        return any(reaches(finding.severity, threshold) for finding in self.findings)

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
            "health": self.health,
            "leader": self.membership.leader_id,
            "voters": len(self.membership.voters) or None,
            "may_lose": self.membership.may_lose,
            "hashes_compared": bool(self.comparison and not self.comparison.error),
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
            "role": self.membership.role_of(endpoint),
            "lag": self.membership.lag_of(endpoint),
            "certificate_expires_at": _time(endpoint.detail.certificate_expires),
            **endpoint.detail.model_dump(mode="json", include=_SHOWN),
        }


def _time(moment: float | None) -> str | None:
    return None if moment is None else format_time(moment)
