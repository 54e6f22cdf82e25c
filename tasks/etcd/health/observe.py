"""Gathers a cluster's findings, and makes those about contact, versions and certificates."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tasks.etcd import codes
from tasks.etcd.advisories import ADVISORIES
from tasks.etcd.health import latency, members, space
from tasks.etcd.health.evidence import with_evidence
from tasks.etcd.health.membership import Membership
from tasks.etcd.model import Comparison, Detail, Endpoint
from tasks.etcd.rules import FEATURES
from tasks.etcd.usage import Usage
from tasks.etcd.versions import parse_version
from tasks.runtime.findings.finding import SEVERITIES, Finding
from tasks.runtime.values.clock import format_duration, format_time
from tasks.runtime.values.refs import ObjectRef

_REMIND_OF_UPGRADE_FOR, _RENEW_WITHIN = 7 * 86400, 30 * 86400


def observe(
    cluster: str,
    endpoints: Sequence[Endpoint],
    now: float,
    stale_after: float,
    comparison: Comparison | None = None,
    usage: Usage | None = None,
) -> list[Finding]:
    """The worst first. What several endpoints share is reported once."""
    subject = subject_of(cluster)
    urls: dict[Finding, list[str]] = defaultdict(list)
    for endpoint in endpoints:
        for seen in (
            *_contact(subject, endpoint, now, stale_after),
            *_version(subject, endpoint),
            *_upgrade(subject, endpoint, now),
            *_health(subject, endpoint.detail),
            *space.of_member(subject, endpoint, usage),
            *_certificates(subject, endpoint.detail, now),
        ):
            urls[seen].append(endpoint.url)
    membership = Membership(endpoints)
    found = [
        *_unreachable(subject, endpoints),
        *members.of_comparison(subject, comparison or Comparison(), membership),
        *space.alarms(subject, membership, usage),
        *(with_evidence(seen, endpoints=shared) for seen, shared in urls.items()),
        *_disagreements(subject, endpoints),
        *members.of_cluster(subject, membership, now),
        *latency.of_cluster(subject, membership),
    ]
    return sorted(found, key=lambda seen: SEVERITIES.index(seen.severity))


def subject_of(cluster: str) -> ObjectRef:
    return ObjectRef("etcd", "", cluster)


def cause_of_silence(endpoint: Endpoint) -> str:
    return endpoint.error or f"a consistent read failed ({endpoint.detail.read_error})"


def no_answer(subject: ObjectRef, cause: str) -> Finding:
    return codes.NO_ANSWER.about(
        subject,
        f"No answer: {cause}.",
        "Check that the member is running, and the URL and certificates given for it.",
    )


def _unreachable(subject: ObjectRef, endpoints: Sequence[Endpoint]) -> Iterator[Finding]:
    leaderless = any(endpoint.detail.has_leader is False for endpoint in endpoints)  # reported so
    if endpoints and all(e.error or e.busy for e in endpoints) and not leaderless:
        yield codes.UNREACHABLE.about(
            subject,
            "No endpoint answers a read, so the cluster is down or its faults cannot be seen.",
            "Each `no-answer` gives its cause. Check the members and the network.",
        )


def _contact(
    subject: ObjectRef, endpoint: Endpoint, now: float, stale_after: float
) -> Iterator[Finding]:
    fleet = "See `kubetend status`, and check that the fleet has these settings."
    if endpoint.checked_at is None:
        yield codes.NOT_CHECKED.about(subject, "The fleet has no result yet.", fleet)
    elif now - endpoint.checked_at > stale_after:
        age = format_duration(now - endpoint.checked_at)
        yield codes.NOT_CHECKED.about(subject, f"The last check was {age} ago.", fleet)
    if endpoint.error:
        yield no_answer(subject, endpoint.error)
    elif endpoint.busy and endpoint.detail.has_leader is not False:
        yield no_answer(subject, cause_of_silence(endpoint))


def _version(subject: ObjectRef, endpoint: Endpoint) -> Iterator[Finding]:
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
        if not (feature.optional or feature.supported_by(endpoint.version)):
            finding = codes.FEATURE_UNSUPPORTED.about(
                subject,
                f"etcd {endpoint.version} lacks {feature.name}: {feature.without_it}.",
                f"Upgrade every member to {feature.needs}, then restart the API servers.",
            )
            yield with_evidence(finding, feature.source)
    for row in () if endpoint.detail.kine else ADVISORIES:  # kine's version is only a claim
        # A vendor's suffix, as in 3.5.23-k3s1, does not undo that release's fixes.
        affected = any(version.release in span for span in row.affects)
        if affected and (endpoint.url.startswith("https:") or not row.tls_only):
            message = f"etcd {endpoint.version} {row.problem}."
            yield with_evidence(codes.CODES[row.id].about(subject, message, row.action), row.source)


def _upgrade(subject: ObjectRef, endpoint: Endpoint, now: float) -> Iterator[Finding]:
    old, new = endpoint.previous_version, endpoint.version
    if old is None or new is None or now - (endpoint.changed_at or 0) > _REMIND_OF_UPGRADE_FOR:
        return
    for feature in FEATURES:
        if not feature.optional and feature.supported_by(new) and not feature.supported_by(old):
            yield codes.RESTART_API_SERVERS.about(
                subject,
                f"etcd gained {feature.name} with {new}, but an API server asks only once.",
                "When every member has it, restart the API servers that started before.",
            )


def _health(subject: ObjectRef, detail: Detail) -> Iterator[Finding]:
    if detail.has_leader is False:
        yield codes.NO_LEADER.about(
            subject,
            "The member has no leader, so it serves no writes and no consistent reads.",
            "Bring a majority of the members back, and check the network between them.",
        )
    for error in detail.errors:
        yield codes.UNHEALTHY.about(
            subject,
            f"The member reports: {error}.",
            "Run `etcdctl alarm list` and read etcd's log.",
        )
    if detail.login_error:
        yield codes.LOGIN_FAILED.about(
            subject,
            f"Cannot log in: {detail.login_error}.",
            "Check the user and password.",
        )
    if detail.status_error:
        yield codes.STATUS_UNAVAILABLE.about(
            subject,
            f"Cannot read the status, so ids and alarms may be missed: {detail.status_error}.",
            "With auth on, give the root user. Otherwise give a port that speaks gRPC.",
        )


def _certificates(subject: ObjectRef, detail: Detail, now: float) -> Iterator[Finding]:
    for whose, expires, action in (
        ("server's", detail.certificate_expires, "etcd reads it again for each new connection."),
        ("client", detail.client_certificate_expires, "API servers must be restarted for theirs."),
    ):
        if expires and expires - now < _RENEW_WITHIN:
            yield codes.CERTIFICATE_EXPIRING.about(
                subject,
                f"The {whose} certificate expires at {format_time(expires)}, "
                f"in {format_duration(expires - now)}.",
                f"Renew it, on kubeadm with `kubeadm certs renew`. {action}",
            )


def _disagreements(subject: ObjectRef, endpoints: Sequence[Endpoint]) -> Iterator[Finding]:
    versions = {e.url: e.version for e in endpoints if e.version is not None}
    if len(distinct := sorted(set(versions.values()))) > 1:
        finding = codes.MIXED_VERSIONS.about(
            subject,
            f"The members run different versions: {', '.join(distinct)}.",
            "Finish the upgrade or roll it back.",
        )
        yield with_evidence(finding, endpoints=tuple(versions))
    ids = {e.url: e.detail.cluster_id for e in endpoints if e.detail.cluster_id}
    if len(distinct := sorted(set(ids.values()))) > 1:
        finding = codes.CLUSTER_ID_MISMATCH.about(
            subject,
            f"The endpoints belong to different clusters: {', '.join(distinct)}.",
            "Correct the list of endpoints. If API servers use this list, their data is split: "
            "stop them and choose the cluster to keep.",
        )
        yield with_evidence(finding, endpoints=tuple(ids))
