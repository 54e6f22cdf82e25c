"""Alarms, the quota, fragmentation and growth."""

from collections.abc import Iterator, Sequence

from tasks.etcd import advisories
from tasks.etcd.findings import codes
from tasks.etcd.findings.observation import Observation
from tasks.etcd.membership import Membership
from tasks.etcd.model import Detail, Endpoint, Sample
from tasks.runtime.clock import format_duration
from tasks.runtime.findings import Severity
from tasks.runtime.text import format_size

_NEARLY_FULL, _FULL = 0.80, 0.95
_FRAGMENTED, _WORTH_A_WARNING = 0.5, 100 * 2**20
_HORIZON, _SHORTEST_TREND = 24 * 3600, 600

_MAINTAIN = "`kubetend etcd maintain`"
_BY_HAND = "`etcdctl defrag` on one member at a time"


def alarms(subject: str, cluster: Membership) -> Iterator[Observation]:
    """Every member reports every alarm, so each is named once, with those that raised it."""
    details = [endpoint.detail for endpoint in cluster.endpoints]
    for name in sorted({name for detail in details for name in detail.alarms}):
        ids = {each.member_id for d in details for each in d.raised_by if each.name == name}
        names = ", ".join(sorted(map(cluster.name_of, ids)))
        effect, action = _about_alarm(name, details, names or "that `etcdctl alarm list` names")
        message = f"The {name} alarm is raised{names and ' by ' + names}: {effect}."
        urls = tuple(e.url for e in cluster.endpoints if name in e.detail.alarms)
        yield Observation(codes.ALARM.about(subject, message, action), endpoints=urls)


def _about_alarm(name: str, details: Sequence[Detail], members: str) -> tuple[str, str]:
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
    advice = _free_space(max(sized or details, key=lambda detail: detail.db_bytes_in_use or 0))
    return "the cluster refuses writes", f"{advice} By hand, end with `etcdctl alarm disarm`."


def _free_space(detail: Detail) -> str:
    quota = detail.quota_bytes or advisories.DEFAULT_QUOTA
    size = detail.db_bytes or 0
    if size - detail.waste < _NEARLY_FULL * min(size, quota):
        return f"Run {_MAINTAIN}, or {_BY_HAND}."
    return (
        "Run `kubetend etcd maintain --compact`. If that frees too little, raise "
        "--quota-backend-bytes and restart the members one at a time."
    )


def of_member(subject: str, endpoint: Endpoint) -> Iterator[Observation]:
    detail, source = endpoint.detail, advisories.LIMITS_SOURCE
    quota = detail.quota_bytes or advisories.DEFAULT_QUOTA
    if quota > advisories.LARGEST_SUGGESTED_QUOTA:
        finding = codes.QUOTA_TOO_LARGE.about(
            subject,
            f"The quota of {format_size(quota)} is above the "
            f"{format_size(advisories.LARGEST_SUGGESTED_QUOTA)} that etcd suggests.",
            "Check that memory and the time to restore allow for it, or lower it.",
        )
        yield Observation(finding, source)
    if not detail.db_bytes:
        return
    whose = "its quota" if detail.quota_bytes else "the default quota (its own is unknown)"
    used = detail.db_bytes / quota  # negative where the limit is switched off
    if used >= _NEARLY_FULL:
        message = f"The database fills {used:.0%} of {whose}, {format_size(quota)}."
        if detail.waste:
            message += f" Defragmenting would free {format_size(detail.waste)}."
        severity: Severity = "critical" if used >= _FULL and detail.quota_bytes else "warning"
        finding = codes.NEAR_QUOTA.about(subject, message, _free_space(detail), severity=severity)
        yield Observation(finding, source)
    elif detail.waste >= _FRAGMENTED * detail.db_bytes and (
        detail.waste >= _WORTH_A_WARNING or used >= _FRAGMENTED
    ):
        message = f"{detail.waste / detail.db_bytes:.0%} of the database's file is unused."
        yield Observation(codes.FRAGMENTED.about(subject, message, f"Run {_MAINTAIN}."))
    rate = growth_rate(endpoint.history)
    if rate and 0 < (left := (quota - detail.db_bytes) / rate) < _HORIZON:
        finding = codes.QUOTA_AHEAD.about(
            subject,
            f"Growing by {format_size(int(rate * 3600))} an hour, the database reaches "
            f"{whose} in {format_duration(left)}.",
            "Find what is being written: `kubetend etcd check --through-api-server` counts "
            "the objects. Check that compaction runs, or raise --quota-backend-bytes.",
        )
        yield Observation(finding, source)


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
