"""Probes endpoints, and keeps and reads the results.

`<prefix>:snapshots:etcd` holds an `Endpoint` under each endpoint's key. It never expires. Losing it
makes every verdict unknown until the endpoints answer again, a silent endpoint's "no" included.
"""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tasks.etcd import rules
from tasks.etcd.access import Access
from tasks.etcd.client import NoAnswer
from tasks.etcd.findings import no_answer, subject_of
from tasks.etcd.model import Answer, Endpoint
from tasks.etcd.report import Report
from tasks.etcd.settings import Cluster, EtcdSettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput
from tasks.runtime.ledger.lease import current_claim
from tasks.runtime.outcome import Outcome, done, failed, ignored
from tasks.runtime.store.snapshots import Snapshots

_STALE_AFTER_INTERVALS = 3
_LEAST_STALE_AGE = 60.0
_MOST_THREADS = 256


def check_endpoint(runtime: Runtime, key: str) -> Outcome:
    settings = runtime.settings.section(EtcdSettings)
    cluster = next((cluster for cluster in settings.clusters if key in cluster.urls), None)
    if cluster is None:
        return ignored("it is the key of no endpoint in the settings. Send kubetend.etcd.check.")
    url = cluster.urls[key]
    try:
        heard = _ask(url, Access.load(cluster), settings.timeout)
    except BadInput as error:  # retried like silence, since the file may yet be mounted
        heard = str(error).rstrip(".")
    snapshots = _snapshots(runtime)
    stored = snapshots.get(key)
    endpoint = _updated(stored.data if stored else Endpoint(url=url), heard)
    if claim := current_claim.get():
        claim.lease.check()  # a pass that stalled must not replace its successor's result
    snapshots.put(key, endpoint)
    if endpoint.error:
        silent = no_answer(subject_of(cluster.name), f"{url}: {endpoint.error}")
        return failed(f"{url}: {endpoint.error}. Check the member and its settings.").with_findings(
            [silent]
        )
    verdicts = (f"{f.name} {rules.endpoint_support(f, endpoint)}" for f in rules.FEATURES)
    return done(f"{url} runs {endpoint.version}: {', '.join(verdicts)}")


def forget_removed(runtime: Runtime) -> None:
    snapshots = _snapshots(runtime)
    configured = keys_of(runtime.settings.section(EtcdSettings).clusters)
    snapshots.drop(*snapshots.all().keys() - configured)


def keys_of(clusters: Sequence[Cluster]) -> list[str]:
    return [key for cluster in clusters for key in cluster.urls]


def stored_reports(runtime: Runtime, *names: object) -> list[Report]:
    """The last results for the named clusters, or for all, from Redis alone."""
    settings = runtime.settings.section(EtcdSettings)
    clusters = settings.named(*names)
    stored = _snapshots(runtime).all()
    stale_after = max(_STALE_AFTER_INTERVALS * settings.interval, _LEAST_STALE_AGE)

    def last_known(cluster: Cluster) -> list[Endpoint]:
        return [stored[k].data if k in stored else Endpoint(url=u) for k, u in cluster.urls.items()]

    return [Report(c.name, last_known(c), time.time(), stale_after) for c in clusters]


def fresh_reports(clusters: Sequence[Cluster], timeout: float) -> list[Report]:
    """Probe every endpoint at once from this process, with no Redis and so no history."""
    accesses = {cluster.name: Access.load(cluster) for cluster in clusters}

    def check(url: str, access: Access) -> Endpoint:
        return _updated(Endpoint(url=url), _ask(url, access, timeout))

    with ThreadPoolExecutor(_MOST_THREADS) as pool:
        checks = {
            c.name: [pool.submit(check, url, accesses[c.name]) for url in c.urls.values()]
            for c in clusters
        }
    return [Report(name, [f.result() for f in each], time.time()) for name, each in checks.items()]


def _ask(url: str, access: Access, timeout: float) -> Answer | str:
    """The endpoint's answer, or why there was none."""
    from tasks.etcd.probe import probe  # late, because every command imports this module

    try:
        return probe(url, access, timeout)
    except NoAnswer as error:
        return str(error)


def _updated(endpoint: Endpoint, heard: Answer | str) -> Endpoint:
    if isinstance(heard, Answer):
        return rules.after_answer(endpoint, heard, time.time())
    return rules.after_silence(endpoint, heard, time.time())


def _snapshots(runtime: Runtime) -> Snapshots[Endpoint]:
    return runtime.snapshots("etcd", Endpoint)
