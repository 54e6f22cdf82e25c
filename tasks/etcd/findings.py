"""What an operator should know about a cluster, and what to do about it. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tasks.etcd import advisories, codes
from tasks.etcd.advisories import ADVISORIES
from tasks.etcd.model import Detail, Endpoint
from tasks.etcd.rules import FEATURES
from tasks.etcd.versions import parse_version
from tasks.runtime.clock import format_duration
from tasks.runtime.findings import SEVERITIES, Finding, Severity

_NEARLY_FULL, _FULL = 0.80, 0.95
_REMIND_OF_UPGRADE_FOR = 7 * 86400

_FREE_SPACE = (
    "Compact, run `etcdctl defrag` on one member at a time, or raise --quota-backend-bytes."
)
_ALARMS = {
    "NOSPACE": (
        "the cluster refuses writes",
        f"{_FREE_SPACE} Then run `etcdctl alarm disarm`.",
    ),
    "CORRUPT": (
        "a member's data differs from the others'",
        "Find that member with `etcdctl alarm list`, and replace it or restore from a snapshot.",
    ),
}
_OTHER_ALARM = ("the cluster may refuse requests", "Run `etcdctl alarm list` and read etcd's log.")


@dataclass(frozen=True)
class Observation:
    """A finding, with the evidence that `etcd check` prints beside it."""

    finding: Finding
    source: str | None = None
    endpoints: tuple[str, ...] = ()

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.finding.code,
            "severity": self.finding.severity,
            "message": self.finding.message,
            "action": self.finding.action,
            "source": self.source,
            "endpoints": self.endpoints,
        }


def observe(
    cluster: str, endpoints: Sequence[Endpoint], now: float, stale_after: float
) -> list[Observation]:
    """The worst first. What several endpoints share is reported once."""
    subject = subject_of(cluster)
    urls: dict[Observation, list[str]] = defaultdict(list)
    for endpoint in endpoints:
        for seen in (
            *_contact(subject, endpoint, now, stale_after),
            *_version(subject, endpoint),
            *_upgrade(subject, endpoint, now),
            *_health(subject, endpoint.detail),
            *_size(subject, endpoint.detail),
        ):
            urls[seen if isinstance(seen, Observation) else Observation(seen)].append(endpoint.url)
    found = [replace(seen, endpoints=tuple(shared)) for seen, shared in urls.items()]
    found += _disagreements(subject, endpoints)
    found += map(Observation, _unchecked_members(subject, endpoints))
    return sorted(found, key=lambda seen: SEVERITIES.index(seen.finding.severity))


def subject_of(cluster: str) -> str:
    return f"etcd/{cluster}"


def no_answer(subject: str, cause: str) -> Finding:
    return codes.NO_ANSWER.about(
        subject,
        f"No answer: {cause}.",
        "Check that the member is running, and the URL and certificates given for it.",
    )


def unreachable(subject: str) -> Finding:
    return codes.UNREACHABLE.about(
        subject,
        "No endpoint answers, so the cluster is down or the fleet cannot see its faults.",
        "Run `kubetend etcd status` for each cause, and check the members and the network.",
    )


def _contact(subject: str, endpoint: Endpoint, now: float, stale_after: float) -> Iterator[Finding]:
    fleet = "See `kubetend status`, and check that the fleet has these settings."
    if endpoint.checked_at is None:
        yield codes.NOT_CHECKED.about(subject, "The fleet has no result yet.", fleet)
    elif now - endpoint.checked_at > stale_after:
        age = format_duration(now - endpoint.checked_at)
        yield codes.NOT_CHECKED.about(subject, f"The last check was {age} ago.", fleet)
    if endpoint.error:
        yield no_answer(subject, endpoint.error)


def _version(subject: str, endpoint: Endpoint) -> Iterator[Finding | Observation]:
    if endpoint.version is None:
        return
    if (version := parse_version(endpoint.version)) is None:
        yield codes.UNREADABLE_VERSION.about(
            subject,
            f"API servers cannot parse the version {endpoint.version!r}, so they use no feature.",
            "Run a release of etcd, or have its substitute report a version such as 3.5.13.",
        )
        return
    for feature in FEATURES:
        if not feature.supported_by(endpoint.version):
            finding = codes.FEATURE_UNSUPPORTED.about(
                subject,
                f"etcd {endpoint.version} lacks {feature.name}: {feature.without_it}.",
                f"Upgrade every member to {feature.needs}, then restart the API servers.",
            )
            yield Observation(finding, feature.source)
    for row in ADVISORIES:
        # A vendor's suffix, as in 3.5.23-k3s1, does not undo that release's fixes.
        affected = any(version.release in span for span in row.affects)
        if affected and (endpoint.url.startswith("https:") or not row.tls_only):
            message = f"etcd {endpoint.version} {row.problem}."
            yield Observation(row.code.about(subject, message, row.action), row.source)


def _upgrade(subject: str, endpoint: Endpoint, now: float) -> Iterator[Finding]:
    old, new = endpoint.previous_version, endpoint.version
    if old is None or new is None or now - (endpoint.changed_at or 0) > _REMIND_OF_UPGRADE_FOR:
        return
    for feature in FEATURES:
        if feature.supported_by(new) and not feature.supported_by(old):
            yield codes.RESTART_API_SERVERS.about(
                subject,
                f"etcd gained {feature.name} with {new}, but an API server asks only once.",
                "When every member has it, restart the API servers that started before.",
            )


def _health(subject: str, detail: Detail) -> Iterator[Finding]:
    if detail.has_leader is False:
        yield codes.NO_LEADER.about(
            subject,
            "The member has no leader, so it serves no writes and no consistent reads.",
            "Bring a majority of the members back, and check the network between them.",
        )
    for alarm in detail.alarms:
        effect, action = _ALARMS.get(alarm, _OTHER_ALARM)
        yield codes.ALARM.about(subject, f"The {alarm} alarm is raised: {effect}.", action)
    for error in detail.errors:
        yield codes.UNHEALTHY.about(subject, f"The member reports: {error}.", _OTHER_ALARM[1])
    if detail.login_error:
        yield codes.LOGIN_FAILED.about(
            subject,
            f"Cannot log in: {detail.login_error}.",
            "Check the user and password. A client certificate must have no CommonName.",
        )
    if detail.status_error:
        yield codes.STATUS_UNAVAILABLE.about(
            subject,
            f"Cannot read the status, so ids and alarms may be missed: {detail.status_error}.",
            "etcd needs --enable-grpc-gateway, and a server certificate that also allows client "
            "use. With auth on, give the root user and a client certificate with no CommonName.",
        )


def _size(subject: str, detail: Detail) -> Iterator[Observation]:
    quota = detail.quota_bytes or advisories.DEFAULT_QUOTA
    if quota > advisories.LARGEST_SUGGESTED_QUOTA:
        finding = codes.QUOTA_TOO_LARGE.about(
            subject,
            f"The quota of {format_size(quota)} is above the "
            f"{format_size(advisories.LARGEST_SUGGESTED_QUOTA)} that etcd suggests.",
            "Check that memory and the time to restore allow for it, or lower it.",
        )
        yield Observation(finding, advisories.LIMITS_SOURCE)
    # A negative quota switches the limit off.
    if detail.db_bytes is not None and (used := detail.db_bytes / quota) >= _NEARLY_FULL:
        whose = "its quota" if detail.quota_bytes else "the default quota (its own is unknown)"
        message = f"The database fills {used:.0%} of {whose}, {format_size(quota)}."
        if detail.db_bytes_in_use is not None and detail.db_bytes_in_use < detail.db_bytes:
            spare = format_size(detail.db_bytes - detail.db_bytes_in_use)
            message += f" Defragmenting would free {spare}."
        severity: Severity = "critical" if used >= _FULL and detail.quota_bytes else "warning"
        finding = codes.NEAR_QUOTA.about(subject, message, _FREE_SPACE, severity=severity)
        yield Observation(finding, advisories.LIMITS_SOURCE)


def _disagreements(subject: str, endpoints: Sequence[Endpoint]) -> Iterator[Observation]:
    versions = {e.url: e.version for e in endpoints if e.version is not None}
    if len(distinct := sorted(set(versions.values()))) > 1:
        finding = codes.MIXED_VERSIONS.about(
            subject,
            f"The members run different versions: {', '.join(distinct)}.",
            "Finish the upgrade or roll it back.",
        )
        yield Observation(finding, endpoints=tuple(versions))
    ids = {e.url: e.detail.cluster_id for e in endpoints if e.detail.cluster_id}
    if len(distinct := sorted(set(ids.values()))) > 1:
        finding = codes.CLUSTER_ID_MISMATCH.about(
            subject,
            f"The endpoints belong to different clusters: {', '.join(distinct)}.",
            "Correct the list of endpoints. If API servers use this list, their data is split: "
            "stop them and choose the cluster to keep.",
        )
        yield Observation(finding, endpoints=tuple(ids))


def _unchecked_members(subject: str, endpoints: Sequence[Endpoint]) -> Iterator[Finding]:
    reached = {endpoint.detail.member_id for endpoint in endpoints}
    if None in reached:  # that endpoint could be any of the members
        return
    members = {member.id: member for endpoint in endpoints for member in endpoint.detail.members}
    for member in members.values():
        if member.id not in reached:
            where = ", ".join(member.client_urls) or "not started"
            yield codes.UNCHECKED_MEMBER.about(
                subject,
                f"The verdict leaves out member {member.name or member.id} ({where}).",
                "Add it to the endpoints.",
            )


def format_size(count: int) -> str:
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= size:
            return f"{count / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{count} B"
