"""Quorum, learners, lag, elections and data that differs."""

from collections.abc import Iterator

from tasks.etcd.findings import codes
from tasks.etcd.findings.observation import Observation
from tasks.etcd.membership import Membership, comparable
from tasks.etcd.model import Comparison, Endpoint, Member
from tasks.runtime.findings import Finding
from tasks.runtime.text import plural

MOST_LAG = 1000  # log entries
_MOST_ELECTIONS = 3  # in an hour; a rolling restart can cause as many


def of_cluster(subject: str, cluster: Membership, now: float) -> Iterator[Finding | Observation]:
    yield from _quorum(subject, cluster)
    for member in cluster.members.values():
        if member.is_learner:
            yield _learner(subject, cluster, member)
        elif member.id not in cluster.reached and member not in cluster.down:
            yield from _unchecked(subject, cluster, member)
    for member_id, endpoint in cluster.reached.items():
        if (lag := cluster.lag_of(endpoint) or 0) > MOST_LAG and not endpoint.detail.is_learner:
            finding = codes.LAGGING.about(
                subject,
                f"Member {cluster.name_of(member_id)} has {lag:,} log entries still to apply.",
                "Check its disk's latency and its network. Restart or defragment no other member "
                "until it has caught up.",
            )
            yield Observation(finding, endpoints=(endpoint.url,))
    rates = (_elections_an_hour(endpoint, now) for endpoint in cluster.reached.values())
    if (elections := max(rates, default=0)) > _MOST_ELECTIONS:
        yield codes.LEADER_FLAPPING.about(
            subject,
            f"There are {elections} elections an hour, and writes stall in each.",
            "Check the members' disk latency and the network between them, or raise "
            "--election-timeout.",
        )


def describe_quorum(cluster: Membership) -> str:
    total, may_lose = len(cluster.voters), cluster.may_lose or 0
    if total == 1:
        return "its only voter is up"
    unknown = sum(cluster.is_up(voter) is None for voter in cluster.voters)
    up = f"{total - len(cluster.down) - unknown} of {total} voters are up"
    if unknown:
        return f"{up}, and {unknown} not checked"
    if may_lose < 0:
        return f"{up}, which is no quorum"
    return f"{up}; {may_lose} may be lost" if may_lose else f"{up}; one more loss ends quorum"


def _quorum(subject: str, cluster: Membership) -> Iterator[Finding]:
    if cluster.down:
        names = ", ".join(cluster.name_of(member.id) for member in cluster.down)
        yield codes.MEMBER_DOWN.about(
            subject,
            f"Down: {names}. {describe_quorum(cluster)}.",
            "Start it again. If its data is gone, run `etcdctl member remove "
            f"{cluster.down[0].id}` before you add its replacement. Restart no other member.",
            severity="warning" if (cluster.may_lose or 0) > 0 else None,
        )


def _learner(subject: str, cluster: Membership, member: Member) -> Finding:
    name, remove = cluster.name_of(member.id), f"`etcdctl member remove {member.id}`"
    if not member.started:
        return codes.LEARNER_NOT_STARTED.about(
            subject,
            f"Learner {name} was added and never started, and it blocks adding another.",
            f"Start it with --initial-cluster-state=existing, or run {remove}.",
        )
    promote = f"`etcdctl member promote {member.id}`"
    lag = cluster.lag_of(cluster.reached[member.id]) if member.id in cluster.reached else None
    if cluster.is_up(member) is False:
        state, action = "is down", f"Start it again, or run {remove}."
    elif lag is not None and lag <= MOST_LAG:
        state, action = "has caught up", f"Run {promote}."
    else:
        state = "was not checked" if lag is None else f"is {lag:,} log entries behind"
        action = f"Run {promote}, which etcd refuses until it has caught up."
    message = f"Learner {name} {state}. It has no vote until it is promoted."
    return codes.LEARNER_NOT_PROMOTED.about(subject, message, action)


def _unchecked(subject: str, cluster: Membership, member: Member) -> Iterator[Finding]:
    if all(e.detail.member_id for e in cluster.endpoints):  # or it could be one of the others
        yield codes.UNCHECKED_MEMBER.about(
            subject,
            f"The verdict leaves out member {cluster.name_of(member.id)} "
            f"({', '.join(member.client_urls)}).",
            "Add it to the endpoints, or check with --cluster.",
        )


def _elections_an_hour(endpoint: Endpoint, now: float) -> int:
    """From the terms of the last hour; with no history, the average since the member started."""
    detail = endpoint.detail
    if len(terms := [s.raft_term for s in endpoint.history if now - s.at <= 3600]) > 1:
        return terms[-1] - terms[0]
    if detail.leaders_seen and detail.started_at:
        return int((detail.leaders_seen - 1) / max(1, (now - detail.started_at) / 3600))
    return 0


def of_comparison(
    subject: str, comparison: Comparison, cluster: Membership
) -> Iterator[Observation]:
    if comparison.error:
        finding = codes.NOT_COMPARED.about(
            subject,
            f"The members' data could not be compared: {comparison.error}.",
            "With auth on, give the root user. A large database needs a longer timeout.",
        )
        yield Observation(finding)
    ids = [m for m, endpoint in cluster.reached.items() if endpoint.url in comparison.diverged]
    names = ", ".join(map(cluster.name_of, ids)) or ", ".join(comparison.diverged)
    if len(ids) > 1 and len(ids) >= len(comparable(cluster.endpoints)):
        message = f"{plural(len(ids), 'member')} hold different data at one revision: {names}."
        action = (
            "Take a snapshot of each, choose the one to keep, and restore the whole cluster from "
            "it. With more members in the check, a majority may show."
        )
    elif comparison.diverged:
        message = f"The data of {names} differs from the other members' at the same revision."
        action = (
            "Take a snapshot from another member. Then remove this one with `etcdctl member "
            f"remove {ids[0] if ids else 'ID'}`, delete its data, and add it again."
        )
    else:
        return
    yield Observation(codes.DIVERGED.about(subject, message, action), endpoints=comparison.diverged)
