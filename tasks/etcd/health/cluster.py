"""One cluster's result, as commands, metrics and the summary show it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any, Literal

from tasks.etcd import codes, rules
from tasks.etcd.health.evidence import nested_json
from tasks.etcd.health.members import describe_quorum
from tasks.etcd.health.membership import Membership
from tasks.etcd.health.observe import observe
from tasks.etcd.model import Comparison, Endpoint
from tasks.etcd.usage import Usage
from tasks.runtime.findings.finding import Finding, reaches
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.text import plural

_SHOWN = {
    *("cluster_id", "member_id", "has_leader", "is_learner", "alarms", "raised_by", "members"),
    *("db_bytes", "db_bytes_in_use", "quota_bytes", "revision", "raft_term", "applied_index"),
    *("reads", "kine"),
}


@dataclass(frozen=True)
class ClusterState:
    name: str
    endpoints: Sequence[Endpoint]
    now: float
    stale_after: float = inf
    comparison: Comparison | None = None
    usage: Usage | None = None

    @cached_property
    def membership(self) -> Membership:
        return Membership(self.endpoints)

    @property
    def health(self) -> Literal["healthy", "degraded", "unhealthy", "unknown"]:
        """Of the cluster as it runs now. Advice about its version does not count.

        It is healthy only if every voter was seen to be up.
        """
        present = [finding for finding in self.findings if finding.code not in codes.ADVICE]
        if any(finding.severity == "critical" for finding in present):
            return "unhealthy"
        stale = any(finding.code == codes.NOT_CHECKED.name for finding in present)
        if stale or not any(endpoint.detail.has_leader for endpoint in self.endpoints):
            return "unknown"
        if any(reaches(finding.severity, "warning") for finding in present):
            return "degraded"
        return "unknown" if self.membership.may_lose is None else "healthy"

    @property
    def headline(self) -> str:
        cluster, parts = self.membership, [str(self.health)]
        if cluster.is_kine:
            parts.append("it is kine, not etcd, so only its features are judged")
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
    def findings(self) -> list[Finding]:
        return observe(
            self.name, self.endpoints, self.now, self.stale_after, self.comparison, self.usage
        )

    def located_findings(self) -> Iterator[Finding]:
        """Each names the endpoints that have it, unless all do."""
        for finding in self.findings:
            urls = finding.details.get("endpoints", ())
            where = f" On {', '.join(urls)}." if 0 < len(urls) < len(self.endpoints) else ""
            yield replace(finding, message=finding.message + where)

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
            "findings": [nested_json(finding) for finding in self.findings],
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
