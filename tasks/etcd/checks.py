"""Checks endpoints from this process, with no Redis and so no history.

The client is imported late throughout, because every command imports this module.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tasks.etcd import codes, latency, rules
from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import NoAnswer, Stalled
from tasks.etcd.health import divergence
from tasks.etcd.health.cluster import ClusterState
from tasks.etcd.health.membership import Membership
from tasks.etcd.model import Comparison, Endpoint
from tasks.etcd.report import ClustersReport
from tasks.etcd.settings import Cluster, EtcdSettings, endpoint_url
from tasks.etcd.usage import Usage
from tasks.runtime.context import Runtime
from tasks.runtime.errors import Refused, Unreachable
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.values import clock

if TYPE_CHECKING:
    from tasks.runtime.reading.reader import Reader

WINDOW = 2.0
_ROUND_TRIPS_EVERY = 30.0  # how often etcd records them
_QUICK_SCAN = 20.0
_MOST_THREADS = 64


@dataclass(frozen=True)
class Check:
    timeout: float
    discover: bool = False
    compare: bool = False  # whether it may read all the data
    window: float | None = None  # how long to watch latency; by default as long as it takes
    say: Callable[[str], None] = lambda _progress: None

    def report(self, clusters: Sequence[Cluster]) -> ClustersReport:
        accesses = [Access.load(cluster) for cluster in clusters]
        with ThreadPoolExecutor(_MOST_THREADS) as pool:
            return ClustersReport.of([*pool.map(self._state, clusters, accesses)])

    def _state(self, cluster: Cluster, access: Access) -> ClusterState:
        endpoints = ask_all(cluster, access, self.timeout, discover=self.discover)
        endpoints = self._watch(endpoints, access)  # before the hashes, which slow a member
        comparison = compare_data(endpoints, access, self.timeout) if self.compare else None
        state = ClusterState(cluster.name, endpoints, clock.now(), comparison=comparison)
        if self.compare and any(finding.code in codes.OF_SPACE for finding in state.findings):
            self.say(f"Looking for what fills {cluster.name}, for up to {_QUICK_SCAN:g} s.")
            return replace(state, usage=usage_if_quick(endpoints, access, self.timeout))
        return state

    def _watch(self, endpoints: list[Endpoint], access: Access) -> list[Endpoint]:
        """The endpoints with a second reading of their metrics."""
        from tasks.etcd.client.probe import exercise

        if not any(endpoint.detail.reading for endpoint in endpoints):
            return endpoints
        started = time.monotonic()
        with ThreadPoolExecutor(_MOST_THREADS) as pool:
            urls = [endpoint.url for endpoint in endpoints if endpoint.detail.reads]
            list(pool.map(lambda url: exercise(url, access, self.timeout), urls))
        window = WINDOW if self.window is None else self.window
        time.sleep(max(0, started + window - time.monotonic()))
        endpoints = _ask_again(endpoints, access, self.timeout)
        if self.window is None and _a_peer_may_be_slow(endpoints):
            self.say("A peer has been slow before. Waiting up to 30 s for etcd's next measurement.")
            deadline = started + _ROUND_TRIPS_EVERY + 2 * WINDOW
            while _a_peer_may_be_slow(endpoints) and time.monotonic() < deadline:
                time.sleep(WINDOW)
                endpoints = _ask_again(endpoints, access, self.timeout)
        return endpoints


def quick_check(runtime: Runtime, reader: "Reader") -> Callable[[], Report]:
    """For `kubetend check`: no hashes, and no wait for etcd's next measurement of its peers."""
    settings = runtime.settings.section(EtcdSettings)

    def judge() -> Report:
        from tasks.etcd.api_server import look

        if not reader.kube:
            return Report(not_checked=[NotChecked("etcd", "Everything", "Files do not show it.")])
        if settings.clusters:
            return Check(settings.timeout, window=WINDOW).report(settings.clusters)
        return look(reader.kube, None).report()

    return judge


def _a_peer_may_be_slow(endpoints: Sequence[Endpoint]) -> bool:
    """False when there is worse news, which must not wait."""
    is_unhealthy = ClusterState("", endpoints, clock.now()).health == "unhealthy"
    if is_unhealthy or any(endpoint.error or endpoint.busy for endpoint in endpoints):
        return False
    return any(latency.awaits_a_round_trip(e.readings, e.detail.active_peers) for e in endpoints)


def ask_all(cluster: Cluster, access: Access, timeout: float, *, discover: bool) -> list[Endpoint]:
    """At once. With `discover`, also the members that those endpoints list."""
    endpoints = _ask_again([Endpoint(url=url) for url in cluster.urls.values()], access, timeout)
    more = []
    for url in Membership(endpoints).unasked_urls() if discover else ():
        with suppress(ValueError):  # a Unix socket, say
            more.append(Endpoint(url=endpoint_url(url, tls=False)))
    # All again, to compare their lag.
    return _ask_again([*endpoints, *more], access, timeout) if more else endpoints


def _ask_again(endpoints: Sequence[Endpoint], access: Access, timeout: float) -> list[Endpoint]:
    """Those that were silent are not waited for twice."""
    with ThreadPoolExecutor(_MOST_THREADS) as pool:
        return list(pool.map(lambda e: e if e.error else ask(e, access, timeout), endpoints))


def ask(endpoint: Endpoint, access: Access, timeout: float) -> Endpoint:
    """What is known of it after one more check."""
    from tasks.etcd.client.probe import probe

    try:
        return rules.after_answer(endpoint, probe(endpoint.url, access, timeout), clock.now())
    except NoAnswer as error:
        stalled = isinstance(error, Stalled)
        return rules.after_silence(endpoint, str(error), clock.now(), timed_out=stalled)


def compare_data(
    endpoints: Sequence[Endpoint], access: Access, timeout: float
) -> Comparison | None:
    """None if there is nothing to compare, or if the revisions already show a difference."""
    from tasks.etcd.client.hashes import compare

    if divergence.by_revision(Membership(endpoints)):
        return None
    return compare(endpoints, access, timeout)


def sources(endpoints: Sequence[Endpoint]) -> list[Endpoint]:
    """The members to read all the data from, best first. Raises if there is none."""
    cluster = Membership(endpoints)
    if cluster.is_kine:
        raise Refused(rules.NOT_ETCD)
    if len({e.detail.cluster_id for e in cluster.reached.values()}) > 1:
        raise Refused("The endpoints belong to different clusters. Correct the list.")
    if not (answering := [endpoint for endpoint in endpoints if endpoint.answering]):
        causes = "; ".join(f"{endpoint.url}: {endpoint.error}" for endpoint in endpoints)
        raise Unreachable(f"No member answers ({causes}). Check the members and the endpoints.")
    diverged = divergence.by_revision(cluster)
    corrupt = {a.member_id for e in endpoints for a in e.detail.raised_by if a.name == "CORRUPT"}

    def rank(endpoint: Endpoint) -> tuple[int, ...]:
        detail = endpoint.detail
        suspect = endpoint in diverged or detail.member_id in corrupt
        # Members that serve reads are equally current, so among those the leader is spared.
        behind = -(detail.revision or 0) if suspect or not detail.reads else 0
        return suspect, not detail.reads, behind, detail.member_id == cluster.leader_id

    return sorted(answering, key=rank)


def usage_of(cluster: Cluster, timeout: float, *, discover: bool) -> Usage:
    from tasks.etcd.client.scan import scan

    access, failures = Access.load(cluster), []
    for endpoint in sources(ask_all(cluster, access, timeout, discover=discover)):
        try:
            return scan(endpoint, access, timeout)
        except NoAnswer as error:
            failures.append(f"{endpoint.url}: {error}")
    raise Refused(
        f"Cannot read the keys of {cluster.name} ({'; '.join(failures)}). With auth on, give the "
        "root user. Otherwise run this again."
    )


def usage_if_quick(endpoints: Sequence[Endpoint], access: Access, timeout: float) -> Usage | None:
    from tasks.etcd.client.scan import scan

    with suppress(NoAnswer, Refused):
        return scan(sources(endpoints)[0], access, timeout, within=_QUICK_SCAN)
    return None
