"""A slow disk, slow applies and a slow peer."""

from collections.abc import Iterator

from tasks.etcd import codes, latency
from tasks.etcd.health.evidence import with_evidence
from tasks.etcd.health.membership import Membership
from tasks.etcd.model import Endpoint, Tally
from tasks.runtime.findings.finding import Finding
from tasks.runtime.values.clock import format_duration
from tasks.runtime.values.refs import ObjectRef

_SOURCE = "https://etcd.io/docs/v3.6/faq/#performance"
_OF_THE_DISK = (
    (latency.STALL, "log fsyncs"),
    (latency.FSYNC, "log fsyncs"),
    (latency.COMMIT, "database commits"),
)


def of_cluster(subject: ObjectRef, cluster: Membership) -> Iterator[Finding]:
    for endpoint in cluster.endpoints:
        if endpoint.detail.reading:
            for finding in _of_member(subject, cluster, endpoint):
                yield with_evidence(finding, _SOURCE, (endpoint.url,))
    if hidden := [e.url for e in cluster.endpoints if e.detail.reads and not e.detail.reading]:
        finding = codes.LATENCY_NOT_CHECKED.about(
            subject,
            "The port shows no metrics, so a slow disk or peer would be missed.",
            "Have Prometheus watch etcd's own metrics port.",
        )
        yield with_evidence(finding, endpoints=tuple(hidden))


def _of_member(subject: ObjectRef, cluster: Membership, endpoint: Endpoint) -> Iterator[Finding]:
    if not (tallies := latency.recent(endpoint.readings)):
        return
    name = cluster.name_of(endpoint.detail.member_id or endpoint.url)
    lately = f"in the last {format_duration(endpoint.readings[-1].at - endpoint.readings[0].at)}"

    def over(limit: latency.Limit) -> str:
        return f"took over {limit.seconds * 1000:,.0f} ms {lately}"

    for limit, events in _OF_THE_DISK:
        if limit.is_passed(tally := tallies.get(limit.name, Tally())):
            yield codes.SLOW_DISK.about(
                subject,
                f"The disk of {name} is slow: {tally.slow:,} of {tally.total:,} {events} "
                f"{over(limit)}.",
                "Look for other users of that disk, and for throttled IOPS. etcd needs an SSD.",
            )
            break
    if latency.APPLY.is_passed(tally := tallies.get(latency.APPLY.name, Tally())):
        yield codes.SLOW_APPLIES.about(
            subject,
            f"Member {name} applies slowly: {tally.slow:,} requests were too slow {lately}.",
            "Its log names them, as `took too long`. Check its disk and CPU, and look for "
            "clients that list very much.",
        )
    for series, tally in tallies.items():
        peer = latency.peer_of(series)
        # For a peer that has gone, etcd keeps recording the last figure that it had.
        if peer in (endpoint.detail.active_peers or ()) and latency.PEER.is_passed(tally):
            yield codes.SLOW_PEER.about(
                subject,
                f"Round trips from {name} to {cluster.name_of(peer)} {over(latency.PEER)}.",
                "Check the network between them, and their CPU. Members that are this far apart "
                "need a longer --heartbeat-interval and --election-timeout.",
            )
