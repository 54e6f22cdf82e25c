"""How endpoints add up to a cluster: who leads, who is up, and who lags. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from tasks.etcd.model import Endpoint, Member

# An older status than the leader's by more than this would count new writes as lag.
_SAME_MOMENT = 0.1

State = Literal["up", "busy", "down", "unchecked"]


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

    @property
    def is_kine(self) -> bool:
        return any(endpoint.detail.kine for endpoint in self.endpoints)

    def voters_that_are(self, state: State) -> list[Member]:
        return [voter for voter in self.voters if self.state_of(voter) == state]

    @property
    def may_lose(self) -> int | None:
        """How many more voters; negative without quorum. None if one was not checked."""
        if not self.voters or self.voters_that_are("unchecked"):
            return None
        return len(self.voters_that_are("up")) - (len(self.voters) // 2 + 1)

    def state_of(self, member: Member) -> State:
        """Only its own consistent read shows a voter up. Its peers can only show it down."""
        if endpoint := self.reached.get(member.id):
            if endpoint.busy:
                return "busy"
            return "up" if endpoint.detail.reads or member.is_learner else "unchecked"
        silent = self.silent_endpoints_of(member)
        if any(endpoint.busy for endpoint in silent):
            return "busy"
        views = [e.detail.active_peers for e in self.reached.values()]
        if known := [peers for peers in views if peers is not None]:
            # With a peer connected to it, the fault is in our way there: a certificate, say.
            return "unchecked" if any(member.id in peers for peers in known) else "down"
        return "down" if silent or not member.started else "unchecked"

    def silent_endpoints_of(self, member: Member) -> list[Endpoint]:
        """The one with its URL. Or, if there are enough of unknown owner, all of those."""
        silent = [e for e in self.endpoints if not e.detail.member_id and (e.error or e.busy)]
        if own := [endpoint for endpoint in silent if endpoint.url in member.client_urls]:
            return own
        listed = {url for each in self.members.values() for url in each.client_urls}
        unowned = [endpoint for endpoint in silent if endpoint.url not in listed]
        given = {endpoint.url for endpoint in self.endpoints}
        missing = [
            each
            for each in self.members.values()
            if each.started and each.id not in self.reached and given.isdisjoint(each.client_urls)
        ]
        return unowned if member in missing and len(unowned) >= len(missing) else []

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
