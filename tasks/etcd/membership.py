"""How endpoints add up to a cluster: who leads, who is down, who lags, who differs. No I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tasks.etcd.model import Comparison, Endpoint, Hash, Member

# An older status than the leader's by more than this would count new writes as lag.
_SAME_MOMENT = 0.1


@dataclass(frozen=True)
class Membership:
    endpoints: Sequence[Endpoint]

    @cached_property
    def reached(self) -> dict[str, Endpoint]:
        """By member id: the endpoints that gave their status."""
        return {e.detail.member_id: e for e in self.endpoints if e.detail.member_id}

    @cached_property
    def members(self) -> dict[str, Member]:
        """As the newest status has them. Empty if unknown, or if the endpoints disagree."""
        listing = [e.detail for e in self.reached.values() if e.detail.members]
        if len({detail.cluster_id for detail in listing}) != 1:
            return {}
        newest = max(listing, key=lambda detail: detail.applied_index or 0)
        return {member.id: member for member in newest.members}

    @cached_property
    def voters(self) -> list[Member]:
        return [member for member in self.members.values() if not member.is_learner]

    @cached_property
    def leader_id(self) -> str | None:
        details = [e.detail for e in self.reached.values() if e.detail.leader_id]
        return max(details, key=lambda d: d.raft_term or 0).leader_id if details else None

    @cached_property
    def down(self) -> list[Member]:
        return [voter for voter in self.voters if self.is_up(voter) is False]

    @property
    def may_lose(self) -> int | None:
        """How many more voters; negative without quorum. One that is not known counts as up."""
        quorum = len(self.voters) // 2 + 1
        return len(self.voters) - len(self.down) - quorum if self.voters else None

    def is_up(self, member: Member) -> bool | None:
        """For one that was not asked, its peers' metrics tell whether they are connected to it."""
        if member.id in self.reached:
            return True
        views = [e.detail.active_peers for e in self.reached.values()]
        if known := [peers for peers in views if peers is not None]:
            return any(member.id in peers for peers in known)
        silent = {endpoint.url for endpoint in self.endpoints if endpoint.error}
        unaccounted = self.members.keys() - self.reached.keys()
        if silent & set(member.client_urls) or len(silent) >= len(unaccounted):
            return False
        return None if member.started else False

    def name_of(self, member_id: str | None) -> str:
        member = self.members.get(member_id or "")
        return (member and member.name) or member_id or "unknown"

    def role_of(self, endpoint: Endpoint) -> str | None:
        if not (member_id := endpoint.detail.member_id):
            return None
        if endpoint.detail.is_learner:
            return "learner"
        return "leader" if member_id == self.leader_id else "follower"

    def lag_of(self, endpoint: Endpoint) -> int | None:
        """Log entries that are committed, but that this member has not applied."""
        own = endpoint.detail
        if own.applied_index is None or own.raft_index is None:
            return None
        committed = own.raft_index
        leader = self.reached.get(self.leader_id or "")
        if leader and (leader.detail.status_at or 0) < (own.status_at or 0) + _SAME_MOMENT:
            committed = max(committed, leader.detail.raft_index or 0)
        return max(0, committed - own.applied_index)

    def unasked_urls(self) -> list[str]:
        """An advertised URL for each member that is not among the endpoints."""
        given = {endpoint.url for endpoint in self.endpoints}
        # A password or a certificate that was given for TLS goes nowhere without it.
        scheme = "https:" if any(url.startswith("https:") for url in given) else "http:"
        return [
            next(url for url in member.client_urls if url.startswith(scheme))
            for member in self.members.values()
            if member.id not in self.reached
            and given.isdisjoint(member.client_urls)
            and any(url.startswith(scheme) for url in member.client_urls)
        ]


def comparable(endpoints: Sequence[Endpoint]) -> list[Endpoint]:
    """The voters whose hashes must agree: one cluster's, on one release line, as hashes change."""
    groups: dict[object, list[Endpoint]] = defaultdict(list)
    for endpoint in Membership(endpoints).reached.values():
        if not endpoint.detail.is_learner:
            line = tuple((endpoint.version or "").split(".")[:2])
            groups[endpoint.detail.cluster_id, line].append(endpoint)
    return max(groups.values(), key=len, default=[])


def compare_hashes(hashes: Mapping[str, Hash]) -> Comparison:
    """Names the minority; or, with no majority for one hash, every member."""
    if len({(each.revision, each.compacted) for each in hashes.values()}) > 1:
        return Comparison(error="the members have compacted different revisions")
    values = [each.value for each in hashes.values()]
    minority = (url for url, each in hashes.items() if 2 * values.count(each.value) <= len(values))
    return Comparison(diverged=tuple(minority))
