"""Checks endpoints from this process, with no Redis and so no history."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tasks.etcd import rules
from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import NoAnswer, TimedOut
from tasks.etcd.membership import Membership
from tasks.etcd.model import Comparison, Endpoint
from tasks.etcd.report import Report
from tasks.etcd.settings import Cluster, endpoint_url

_MOST_THREADS = 64
HASH_TIMEOUT = 120.0


def fresh_reports(
    clusters: Sequence[Cluster], timeout: float, *, discover: bool = False, compare: bool = False
) -> list[Report]:
    def check(cluster: Cluster, access: Access) -> Report:
        endpoints = ask_all(cluster, access, timeout, discover=discover)
        comparison = compare_data(endpoints, access, timeout) if compare else None
        return Report(cluster.name, endpoints, time.time(), comparison=comparison)

    accesses = [Access.load(cluster) for cluster in clusters]
    with ThreadPoolExecutor(_MOST_THREADS) as pool:
        return list(pool.map(check, clusters, accesses))


def ask_all(cluster: Cluster, access: Access, timeout: float, *, discover: bool) -> list[Endpoint]:
    """At once. With `discover`, also the members that those endpoints list."""
    with ThreadPoolExecutor(_MOST_THREADS) as pool:

        def ask_each(urls: Sequence[str]) -> list[Endpoint]:
            return list(pool.map(lambda url: ask(Endpoint(url=url), access, timeout), urls))

        endpoints = ask_each(given := list(cluster.urls.values()))
        more = []
        for url in Membership(endpoints).unasked_urls() if discover else ():
            with suppress(ValueError):  # a Unix socket, say
                more.append(endpoint_url(url, tls=False))
        return ask_each([*given, *more]) if more else endpoints  # all again, to compare their lag


def ask(endpoint: Endpoint, access: Access, timeout: float) -> Endpoint:
    """What is known of it after one more check."""
    from tasks.etcd.client.probe import probe  # late, because every command imports this module

    try:
        return rules.after_answer(endpoint, probe(endpoint.url, access, timeout), time.time())
    except NoAnswer as error:
        timed_out = isinstance(error, TimedOut)
        return rules.after_silence(endpoint, str(error), time.time(), timed_out=timed_out)


def compare_data(
    endpoints: Sequence[Endpoint], access: Access, timeout: float
) -> Comparison | None:
    from tasks.etcd.client.hashes import compare

    return compare(endpoints, access, max(timeout, HASH_TIMEOUT))
