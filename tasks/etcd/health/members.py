"""Quorum, learners, lag, elections and data that differs."""

from collections.abc import Iterator, Sequence

from tasks.etcd import codes
from tasks.etcd.health import divergence
from tasks.etcd.health.evidence import with_evidence
from tasks.etcd.health.membership import Membership
from tasks.etcd.model import Comparison, Endpoint, Member
from tasks.runtime.findings.finding import Finding
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural

MOST_LAG = 1000  # log entries
_MOST_ELECTIONS = 3  # in an hour; a rolling restart can cause as many
_RESTORE = (
    "Save a snapshot of each, with `kubetend etcd snapshot` and one --endpoint at a time. Choose "
    "the one to keep, and restore the whole cluster from it."
)


def of_cluster(subject: ObjectRef, cluster: Membership, now: float) -> Iterator[Finding]:
    yield from _revisions(subject, cluster)
    yield from _quorum(subject, cluster)
    for member in cluster.members.values():
        if member.is_learner:
            yield _learner(subject, cluster, member)
        elif member.id not in cluster.reached and cluster.state_of(member) == "unchecked":
            yield from _unchecked(subject, cluster, member)
    for member_id, endpoint in cluster.reached.items():
        if (lag := cluster.lag_of(endpoint) or 0) > MOST_LAG and not endpoint.detail.is_learner:
            finding = codes.LAGGING.about(
                subject,
                f"Member {cluster.name_of(member_id)} has {lag:,} log entries still to apply.",
                "Check its disk's latency and its network. Restart or defragment no other member "
                "until it has caught up.",
            )
            yield with_evidence(finding, endpoints=(endpoint.url,))
    counts = (_frequent_elections(endpoint, now) for endpoint in cluster.reached.values())
    if elections := max(counts, default=0):
        yield codes.LEADER_FLAPPING.about(
            subject,
            f"There were {elections} elections within the last hour, and writes stall in each.",
            "Check the members' disk latency and the network between them, or raise "
            "--election-timeout.",
        )


def describe_quorum(cluster: Membership) -> str:
    total, may_lose = len(cluster.voters), cluster.may_lose
    if total == 1 and may_lose == 0:
        return "its only voter is up"
    up = f"{len(cluster.voters_that_are('up'))} of {total} voters are up"
    if may_lose is None:
        return f"{up}, and {len(cluster.voters_that_are('unchecked'))} not checked"
    if may_lose < 0:
        return f"{up}, which is no quorum"
    return f"{up}; {may_lose} may be lost" if may_lose else f"{up}; one more loss ends quorum"


def _quorum(subject: ObjectRef, cluster: Membership) -> Iterator[Finding]:
    down, busy = cluster.voters_that_are("down"), cluster.voters_that_are("busy")
    causes, actions = [], []
    if down:
        causes.append(f"Down: {_names(cluster, down)}.")
        actions += [f"Start {_names(cluster, down)} again.", _if_dead(cluster, down[0])]
    if busy:
        causes.append(f"Busy, and serving no consistent read: {_names(cluster, busy)}.")
        actions.append(
            "A busy member may be defragmenting or frozen, wait for its disk, or be cut off from "
            "its peers. Read its log, and let a defragmentation end."
        )
    if causes:
        yield codes.MEMBER_DOWN.about(
            subject,
            f"{' '.join(causes)} {describe_quorum(cluster)}.",
            " ".join([*actions, "Restart no other member."]),
            severity="warning" if (cluster.may_lose or 0) > 0 else None,
        )


def _if_dead(cluster: Membership, member: Member) -> str:
    """Peers also lose a member that is only frozen, so removal needs our own failed attempt."""
    if member.started and not cluster.silent_endpoints_of(member):
        return "Check with --cluster to tell a dead member from a frozen one."
    remove = f"`etcdctl member remove {member.id}`"
    return f"If its data is gone, run {remove} before you add its replacement."


def _names(cluster: Membership, members: Sequence[Member]) -> str:
    return ", ".join(cluster.name_of(member.id) for member in members)


def _learner(subject: ObjectRef, cluster: Membership, member: Member) -> Finding:
    name, remove = cluster.name_of(member.id), f"`etcdctl member remove {member.id}`"
    if not member.started:
        return codes.LEARNER_NOT_STARTED.about(
            subject,
            f"Learner {name} was added and never started, and it blocks adding another.",
            f"Start it with --initial-cluster-state=existing, or run {remove}.",
        )
    promote = f"`etcdctl member promote {member.id}`"
    lag = cluster.lag_of(cluster.reached[member.id]) if member.id in cluster.reached else None
    if cluster.state_of(member) == "busy":
        state, action = "is busy", "Read its log, and check again."
    elif cluster.state_of(member) == "down":
        state, action = "is down", f"Start it again. {_if_dead(cluster, member)}"
    elif lag is not None and lag <= MOST_LAG:
        state, action = "has caught up", f"Run {promote}."
    else:
        state = "was not checked" if lag is None else f"is {lag:,} log entries behind"
        action = f"Run {promote}, which etcd refuses until it has caught up."
    message = f"Learner {name} {state}. It has no vote until it is promoted."
    return codes.LEARNER_NOT_PROMOTED.about(subject, message, action)


def _unchecked(subject: ObjectRef, cluster: Membership, member: Member) -> Iterator[Finding]:
    if all(e.detail.member_id for e in cluster.endpoints):  # or it could be one of the others
        yield codes.UNCHECKED_MEMBER.about(
            subject,
            f"The verdict leaves out member {cluster.name_of(member.id)} "
            f"({', '.join(member.client_urls)}).",
            "Add it to the endpoints, or check with --cluster.",
        )


def _frequent_elections(endpoint: Endpoint, now: float) -> int:
    """How many in the last hour, if that is too many; else 0."""
    samples, detail = [s for s in endpoint.history if now - s.at <= 3600], endpoint.detail
    seen = samples[-1].raft_term - samples[0].raft_term if samples else 0
    if seen > 1 and samples[-1].at - samples[0].at < 60:  # all that one check can see
        return seen
    if detail.started_at and now - detail.started_at <= 3600:  # so its own count is recent
        seen = max(seen, (detail.leaders_seen or 0) - 1)
    return seen if seen > _MOST_ELECTIONS else 0


def _revisions(subject: ObjectRef, cluster: Membership) -> Iterator[Finding]:
    if not (odd := divergence.by_revision(cluster)):
        return
    places = ", ".join(
        f"{cluster.name_of(member_id)} is at revision {e.detail.revision or 0:,} "
        f"(index {e.detail.applied_index or 0:,})"
        for member_id, e in cluster.reached.items()
    )
    newest = max(cluster.reached.values(), key=lambda endpoint: endpoint.detail.revision or 0)
    # One that is ahead may hold the only copy of some writes, so it is not simply replaced.
    if len(odd) == 1 and newest not in odd:
        who = f"Member {cluster.name_of(odd[0].detail.member_id)} has lost writes"
        action = _replace(odd[0].detail.member_id)
    else:
        who, action = "The members have applied the same log with different results", _RESTORE
    finding = codes.DIVERGED.about(subject, f"{who}: {places}.", action)
    yield with_evidence(finding, endpoints=tuple(endpoint.url for endpoint in odd))


def _replace(member_id: str | None) -> str:
    return (
        "Save a snapshot from another member, with `kubetend etcd snapshot`. Then remove this one "
        f"with `etcdctl member remove {member_id or 'ID'}`, delete its data, and add it again."
    )


def of_comparison(
    subject: ObjectRef, comparison: Comparison, cluster: Membership
) -> Iterator[Finding]:
    if comparison.error:
        finding = codes.NOT_COMPARED.about(
            subject,
            f"The members' data could not be compared: {comparison.error}.",
            "With auth on, give the root user. Otherwise check again with --hashes.",
        )
        yield finding
    if not comparison.diverged:
        return
    ids = [m for m, endpoint in cluster.reached.items() if endpoint.url in comparison.diverged]
    names = ", ".join(map(cluster.name_of, ids)) or ", ".join(comparison.diverged)
    count = len(comparison.diverged)
    if count > 1 and count >= len(divergence.comparable(cluster.endpoints)):
        message = f"{plural(count, 'member')} hold different data at one revision: {names}."
        action = _RESTORE
    else:
        message = f"The data of {names} differs from the other members' at the same revision."
        action = _replace(ids[0] if ids else None)
    finding = codes.DIVERGED.about(subject, message, f"{action} Then check with --hashes.")
    yield with_evidence(finding, endpoints=comparison.diverged)
