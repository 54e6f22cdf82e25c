"""Alarms, the quota, fragmentation and growth."""

from collections.abc import Iterator, Sequence

from tasks.etcd import advisories, codes
from tasks.etcd.health.evidence import with_evidence
from tasks.etcd.health.membership import Membership
from tasks.etcd.model import NEARLY_FULL, Detail, Endpoint, Sample
from tasks.etcd.usage import DELETING, Usage
from tasks.runtime.findings.finding import Finding, Severity
from tasks.runtime.values.clock import format_duration
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import format_size

_FULL = 0.95
_FRAGMENTED, _WORTH_A_WARNING = 0.5, 100 * 2**20
_HORIZON, _SHORTEST_TREND = 24 * 3600, 600

_MAINTAIN = "`kubetend etcd maintain`"
_BY_HAND = "`etcdctl defrag` on one member at a time"


def alarms(subject: ObjectRef, cluster: Membership, usage: Usage | None) -> Iterator[Finding]:
    """Every member reports every alarm, so each is named once, with those that raised it."""
    details = [endpoint.detail for endpoint in cluster.endpoints]
    for name in sorted({name for detail in details for name in detail.alarms}):
        ids = {each.member_id for d in details for each in d.raised_by if each.name == name}
        names = ", ".join(sorted(map(cluster.name_of, ids)))
        effect, action = _about_alarm(
            name, details, names or "that `etcdctl alarm list` names", usage
        )
        message = f"The {name} alarm is raised{names and ' by ' + names}: {effect}."
        message += usage.largest if usage and name == "NOSPACE" else ""
        urls = tuple(e.url for e in cluster.endpoints if name in e.detail.alarms)
        yield with_evidence(codes.ALARM.about(subject, message, action), endpoints=urls)


def _about_alarm(
    name: str, details: Sequence[Detail], members: str, usage: Usage | None
) -> tuple[str, str]:
    if name == "CORRUPT":
        return (
            "a member's data differs from the others'",
            f"Replace the member {members}, or restore the cluster from a snapshot.",
        )
    if name != "NOSPACE":
        return "the cluster may refuse requests", "Run `etcdctl alarm list` and read etcd's log."
    sized = [detail for detail in details if detail.db_bytes is not None]
    if sized and all(detail.has_room for detail in sized):
        return (
            "the cluster refuses writes, although there is space again",
            f"Only the disarm is left: run {_MAINTAIN}, or `etcdctl alarm disarm`.",
        )
    advice = _free_space(
        max(sized or details, key=lambda detail: detail.db_bytes_in_use or 0), usage
    )
    return "the cluster refuses writes", f"{advice} By hand, end with `etcdctl alarm disarm`."


def _free_space(detail: Detail, usage: Usage | None) -> str:
    quota = detail.quota_bytes or advisories.DEFAULT_QUOTA
    size = detail.db_bytes or 0
    if size - detail.waste < NEARLY_FULL * min(size, quota):
        return f"Run {_MAINTAIN}, or {_BY_HAND}. {DELETING}, should that free too little."
    return make_room(usage, compacted=False)


def make_room(usage: Usage | None, *, compacted: bool) -> str:
    """For a database that defragmenting alone does not help."""
    compact = "`kubetend etcd maintain --compact`"
    delete = f"{DELETING}: remove what is not needed, which `kubetend etcd usage` helps to find"
    if usage and not compacted and usage.history_bytes > usage.live_bytes:
        return f"{format_size(usage.history_bytes)} of it is history. Run {compact}. {DELETING}."
    return (
        f"{delete}, and then run {compact}. "
        "Or raise --quota-backend-bytes, and restart the members one at a time."
    )


def of_member(subject: ObjectRef, endpoint: Endpoint, usage: Usage | None) -> Iterator[Finding]:
    detail, source = endpoint.detail, advisories.LIMITS_SOURCE
    quota = detail.quota_bytes or advisories.DEFAULT_QUOTA
    if quota > advisories.LARGEST_SUGGESTED_QUOTA:
        finding = codes.QUOTA_TOO_LARGE.about(
            subject,
            f"The quota of {format_size(quota)} is above the "
            f"{format_size(advisories.LARGEST_SUGGESTED_QUOTA)} that etcd suggests.",
            "Check that memory and the time to restore allow for it, or lower it.",
        )
        yield with_evidence(finding, source)
    if not detail.db_bytes:
        return
    whose = "its quota" if detail.quota_bytes else "the default quota (its own is unknown)"
    used = detail.db_bytes / quota  # negative where the limit is switched off
    if used >= NEARLY_FULL:
        message = f"The database fills {used:.0%} of {whose}, {format_size(quota)}."
        if detail.waste:
            message += f" Defragmenting would free {format_size(detail.waste)}."
        message += usage.largest if usage else ""
        severity: Severity = "critical" if used >= _FULL and detail.quota_bytes else "warning"
        finding = codes.NEAR_QUOTA.about(
            subject, message, _free_space(detail, usage), severity=severity
        )
        yield with_evidence(finding, source)
    elif detail.waste >= _FRAGMENTED * detail.db_bytes and (
        detail.waste >= _WORTH_A_WARNING or used >= _FRAGMENTED
    ):
        message = f"{detail.waste / detail.db_bytes:.0%} of the database's file is unused."
        yield codes.FRAGMENTED.about(subject, message, f"Run {_MAINTAIN}.")
    rate = growth_rate(endpoint.history)
    if rate and 0 < (left := (quota - detail.db_bytes) / rate) < _HORIZON:
        finding = codes.QUOTA_AHEAD.about(
            subject,
            f"Growing by {format_size(int(rate * 3600))} an hour, the database reaches "
            f"{whose} in {format_duration(left)}.",
            "Find what is being written, with `kubetend etcd usage`. Check that compaction runs, "
            f"or raise --quota-backend-bytes. {DELETING}.",
        )
        yield with_evidence(finding, source)


def growth_rate(history: Sequence[Sample]) -> float | None:
    """Bytes a second since the file last shrank. A burst that has ended is no trend."""
    shrinks = [n for n in range(1, len(history)) if history[n].db_bytes < history[n - 1].db_bytes]
    samples = history[max(shrinks, default=0) :]
    if len(samples) < 3 or samples[-1].at - samples[0].at < _SHORTEST_TREND:
        return None
    first, middle, last = samples[0], samples[len(samples) // 2], samples[-1]
    return min(
        (later.db_bytes - earlier.db_bytes) / (later.at - earlier.at)
        for earlier, later in ((first, last), (middle, last))
    )
