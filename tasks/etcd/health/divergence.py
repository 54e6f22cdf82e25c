"""Which members hold other data than the rest. No I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tasks.etcd.health.membership import Membership
from tasks.etcd.model import Comparison, Detail, Endpoint, Hash


def by_revision(cluster: Membership) -> list[Endpoint]:
    """Those whose revision does not fit their place in the log: the minority, if there is one."""
    members = list(cluster.reached.values())
    conflicts = {
        one.url: sum(
            _too_far_ahead(one.detail, other.detail) or _too_far_ahead(other.detail, one.detail)
            for other in members
        )
        for one in members
    }
    minority = [each for each in members if 2 * conflicts[each.url] >= len(members)]
    return minority or [each for each in members if conflicts[each.url]]


def _too_far_ahead(one: Detail, other: Detail) -> bool:
    """Members at one index have one revision, and a log entry adds at most one to it.

    A status is not atomic, and a busy cluster moves on between two of them. What is certain is
    that a member read its revision somewhere between `applied_before` and `raft_index`.
    """
    if other.applied_before is None or one.applied_before is None:
        return False
    if (one.cluster_id, one.raft_term) != (other.cluster_id, other.raft_term):
        return False  # the cluster may have been restored between the two, with a new log
    entries_ahead = max(0, (one.raft_index or 0) - other.applied_before)
    return (one.revision or 0) - (other.revision or 0) > entries_ahead


def comparable(endpoints: Sequence[Endpoint]) -> list[Endpoint]:
    """The voters whose hashes must agree: one cluster's, on one release line, as hashes change."""
    groups: dict[object, list[Endpoint]] = defaultdict(list)
    for endpoint in Membership(endpoints).reached.values():
        if endpoint.detail.reads:
            line = tuple((endpoint.version or "").split(".")[:2])
            groups[endpoint.detail.cluster_id, line].append(endpoint)
    return max(groups.values(), key=len, default=[])


def by_hash(hashes: Mapping[str, Hash]) -> Comparison:
    """Names the minority; or, with no majority for one hash, every member."""
    if len({(each.revision, each.compacted) for each in hashes.values()}) > 1:
        return Comparison(error="the members have compacted different revisions")
    values = [each.value for each in hashes.values()]
    minority = (url for url, each in hashes.items() if 2 * values.count(each.value) <= len(values))
    return Comparison(diverged=tuple(minority))
