"""What an operator should know about a cluster, and what to do about it. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tasks.etcd import advisories
from tasks.etcd.advisories import ADVISORIES, SEVERITIES, Severity
from tasks.etcd.model import Detail, Endpoint
from tasks.etcd.rules import FEATURES
from tasks.etcd.versions import parse_version
from tasks.runtime.clock import format_duration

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
class Finding:
    id: str
    severity: Severity
    message: str
    action: str
    source: str | None = None
    endpoints: tuple[str, ...] = ()


def findings_for(endpoints: Sequence[Endpoint], now: float, stale_after: float) -> list[Finding]:
    """The worst first. What several endpoints share is reported once."""
    urls: dict[Finding, list[str]] = defaultdict(list)
    for endpoint in endpoints:
        for finding in (
            *_contact(endpoint, now, stale_after),
            *_version(endpoint),
            *_upgrade(endpoint, now),
            *_health(endpoint.detail),
            *_size(endpoint.detail),
        ):
            urls[finding].append(endpoint.url)
    found = [replace(finding, endpoints=tuple(shared)) for finding, shared in urls.items()]
    found += [*_disagreements(endpoints), *_unchecked_members(endpoints)]
    return sorted(found, key=lambda finding: SEVERITIES.index(finding.severity))


def _contact(endpoint: Endpoint, now: float, stale_after: float) -> Iterator[Finding]:
    fleet = "See `kubetend status`, and check that the fleet has these settings."
    if endpoint.checked_at is None:
        yield Finding("not-checked", "warning", "The fleet has no result yet.", fleet)
    elif now - endpoint.checked_at > stale_after:
        age = format_duration(now - endpoint.checked_at)
        yield Finding("not-checked", "warning", f"The last check was {age} ago.", fleet)
    if endpoint.error:
        yield Finding(
            "no-answer",
            "warning",
            f"No answer: {endpoint.error}.",
            "Check that the member is running, and the URL and certificates given for it.",
        )


def _version(endpoint: Endpoint) -> Iterator[Finding]:
    if endpoint.version is None:
        return
    if (version := parse_version(endpoint.version)) is None:
        yield Finding(
            "unreadable-version",
            "warning",
            f"API servers cannot parse the version {endpoint.version!r}, so they use no feature.",
            "Run a release of etcd, or have its substitute report a version such as 3.5.13.",
        )
        return
    for feature in FEATURES:
        if not feature.supported_by(endpoint.version):
            yield Finding(
                "feature-unsupported",
                "warning",
                f"etcd {endpoint.version} lacks {feature.name}: {feature.without_it}.",
                f"Upgrade every member to {feature.needs}, then restart the API servers.",
                feature.source,
            )
    for row in ADVISORIES:
        # A vendor's suffix, as in 3.5.23-k3s1, does not undo that release's fixes.
        affected = any(version.release in span for span in row.affects)
        if affected and (endpoint.url.startswith("https:") or not row.tls_only):
            message = f"etcd {endpoint.version} {row.problem}."
            yield Finding(row.id, row.severity, message, row.action, row.source)


def _upgrade(endpoint: Endpoint, now: float) -> Iterator[Finding]:
    old, new = endpoint.previous_version, endpoint.version
    if old is None or new is None or now - (endpoint.changed_at or 0) > _REMIND_OF_UPGRADE_FOR:
        return
    for feature in FEATURES:
        if feature.supported_by(new) and not feature.supported_by(old):
            yield Finding(
                "restart-api-servers",
                "info",
                f"etcd gained {feature.name} with {new}, but an API server asks only once.",
                "When every member has it, restart the API servers that started before.",
            )


def _health(detail: Detail) -> Iterator[Finding]:
    if detail.has_leader is False:
        yield Finding(
            "no-leader",
            "critical",
            "The member has no leader, so it serves no writes and no consistent reads.",
            "Bring a majority of the members back, and check the network between them.",
        )
    for alarm in detail.alarms:
        effect, action = _ALARMS.get(alarm, _OTHER_ALARM)
        yield Finding("alarm", "critical", f"The {alarm} alarm is raised: {effect}.", action)
    for error in detail.errors:
        yield Finding("unhealthy", "critical", f"The member reports: {error}.", _OTHER_ALARM[1])
    if detail.login_error:
        yield Finding(
            "login-failed",
            "warning",
            f"Cannot log in: {detail.login_error}.",
            "Check the user and password. A client certificate must have no CommonName.",
        )
    if detail.status_error:
        yield Finding(
            "status-unavailable",
            "info",
            f"Cannot read the status, so ids and alarms may be missed: {detail.status_error}.",
            "etcd needs --enable-grpc-gateway, and a server certificate that also allows client "
            "use. With auth on, give the root user and a client certificate with no CommonName.",
        )


def _size(detail: Detail) -> Iterator[Finding]:
    quota = detail.quota_bytes or advisories.DEFAULT_QUOTA
    if quota > advisories.LARGEST_SUGGESTED_QUOTA:
        yield Finding(
            "quota-too-large",
            "info",
            f"The quota of {format_size(quota)} is above the "
            f"{format_size(advisories.LARGEST_SUGGESTED_QUOTA)} that etcd suggests.",
            "Check that memory and the time to restore allow for it, or lower it.",
            advisories.LIMITS_SOURCE,
        )
    # A negative quota switches the limit off.
    if detail.db_bytes is not None and (used := detail.db_bytes / quota) >= _NEARLY_FULL:
        whose = "its quota" if detail.quota_bytes else "the default quota (its own is unknown)"
        message = f"The database fills {used:.0%} of {whose}, {format_size(quota)}."
        if detail.db_bytes_in_use is not None and detail.db_bytes_in_use < detail.db_bytes:
            spare = format_size(detail.db_bytes - detail.db_bytes_in_use)
            message += f" Defragmenting would free {spare}."
        severity: Severity = "critical" if used >= _FULL and detail.quota_bytes else "warning"
        yield Finding("near-quota", severity, message, _FREE_SPACE, advisories.LIMITS_SOURCE)


def _disagreements(endpoints: Sequence[Endpoint]) -> Iterator[Finding]:
    versions = {r.url: r.version for r in endpoints if r.version is not None}
    if len(distinct := sorted(set(versions.values()))) > 1:
        yield Finding(
            "mixed-versions",
            "warning",
            f"The members run different versions: {', '.join(distinct)}.",
            "Finish the upgrade or roll it back.",
            endpoints=tuple(versions),
        )
    ids = {r.url: r.detail.cluster_id for r in endpoints if r.detail.cluster_id}
    if len(distinct := sorted(set(ids.values()))) > 1:
        yield Finding(
            "cluster-id-mismatch",
            "critical",
            f"The endpoints belong to different clusters: {', '.join(distinct)}.",
            "Correct the list of endpoints. If API servers use this list, their data is split: "
            "stop them and choose the cluster to keep.",
            endpoints=tuple(ids),
        )


def _unchecked_members(endpoints: Sequence[Endpoint]) -> Iterator[Finding]:
    reached = {endpoint.detail.member_id for endpoint in endpoints}
    if None in reached:  # that endpoint could be any of the members
        return
    members = {member.id: member for endpoint in endpoints for member in endpoint.detail.members}
    for member in members.values():
        if member.id not in reached:
            where = ", ".join(member.client_urls) or "not started"
            yield Finding(
                "unchecked-member",
                "info",
                f"The verdict leaves out member {member.name or member.id} ({where}).",
                "Add it to the endpoints.",
            )


def format_size(count: int) -> str:
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= size:
            return f"{count / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{count} B"
