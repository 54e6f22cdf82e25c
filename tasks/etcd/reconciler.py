"""Probes endpoints, and keeps and reads the results.

`<prefix>:snapshots:etcd` holds an `Endpoint` under each endpoint's key. It never expires. Losing it
makes every verdict unknown until the endpoints answer again, a silent endpoint's "no" included.

`<prefix>:snapshots:etcd-hashes` holds each cluster's last `Comparison`. Losing it costs one more.
"""

from collections.abc import Sequence

from tasks.etcd import checks, rules
from tasks.etcd.client.access import Access
from tasks.etcd.health.cluster import ClusterState
from tasks.etcd.health.observe import cause_of_silence, no_answer, subject_of
from tasks.etcd.model import Comparison, Endpoint
from tasks.etcd.settings import Cluster, EtcdSettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput
from tasks.runtime.ledger.lease import current_claim
from tasks.runtime.outcome import Outcome, done, failed
from tasks.runtime.store.snapshots import Snapshots
from tasks.runtime.values import clock
from tasks.runtime.values.text import plural

_STALE_AFTER_INTERVALS = 3
_LEAST_STALE_AGE = 60.0
_RETRY_AFTER = 3600.0


def cluster_of_endpoint(runtime: Runtime, key: str) -> Cluster:
    for cluster in runtime.settings.section(EtcdSettings).clusters:
        if key in cluster.urls:
            return cluster
    raise BadInput("it is the key of no endpoint in the settings. Send kubetend.etcd.check.")


def check_endpoint(runtime: Runtime, cluster: Cluster, key: str) -> Outcome:
    settings = runtime.settings.section(EtcdSettings)
    url = cluster.urls[key]
    snapshots = _snapshots(runtime)
    endpoint = stored.data if (stored := snapshots.get(key)) else Endpoint(url=url)
    try:
        endpoint = checks.ask(endpoint, Access.load(cluster), settings.timeout)
    except BadInput as error:  # retried like silence, since the file may yet be mounted
        endpoint = rules.after_silence(endpoint, str(error).rstrip("."), clock.now())
    if claim := current_claim.get():
        claim.lease.check()  # a pass that stalled must not replace its successor's result
    snapshots.put(key, endpoint)
    if endpoint.error or endpoint.busy:  # failing, it is asked again soon
        cause = f"{url}: {cause_of_silence(endpoint)}"
        silent = no_answer(subject_of(cluster.name), cause)
        return failed(f"{cause}. Check the member and its settings.").with_findings([silent])
    verdicts = (f"{f.name} {rules.endpoint_support(f, endpoint)}" for f in rules.FEATURES)
    return done(f"{url} runs {endpoint.version}: {', '.join(verdicts)}")


def forget_removed(runtime: Runtime) -> None:
    clusters = runtime.settings.section(EtcdSettings).clusters
    _snapshots(runtime).keep_only(keys_of(clusters))
    _comparisons(runtime).keep_only(c.name for c in clusters if len(c.urls) > 1)


def keys_of(clusters: Sequence[Cluster]) -> list[str]:
    return [key for cluster in clusters for key in cluster.urls]


def stored_states(runtime: Runtime, *names: object) -> list[ClusterState]:
    """The last results for the named clusters, or for all, from Redis alone."""
    settings = runtime.settings.section(EtcdSettings)
    clusters = settings.named(*names)
    stored = _snapshots(runtime).all()
    stale_after = max(_STALE_AFTER_INTERVALS * settings.interval, _LEAST_STALE_AGE)

    def last_known(cluster: Cluster) -> list[Endpoint]:
        return [stored[k].data if k in stored else Endpoint(url=u) for k, u in cluster.urls.items()]

    compared = {name: each.data for name, each in _comparisons(runtime).all().items()}
    return [
        ClusterState(c.name, last_known(c), clock.now(), stale_after, compared.get(c.name))
        for c in clusters
    ]


def compare_members(runtime: Runtime, cluster: Cluster) -> Outcome:
    """It asks the members afresh, because stored revisions may have been compacted since."""
    timeout = runtime.settings.section(EtcdSettings).timeout
    access = Access.load(cluster)
    endpoints = checks.ask_all(cluster, access, timeout, discover=False)
    if not (comparison := checks.compare_data(endpoints, access, timeout)):
        return done("there are not two voters whose revisions agree")
    last = _comparisons(runtime).get(cluster.name)
    if not (comparison.error and last and last.data.diverged):  # only agreement clears that
        _comparisons(runtime).put(cluster.name, comparison)
    return done(comparison.error or f"{plural(len(comparison.diverged), 'member')} diverged")


def due_for_comparison(runtime: Runtime, clusters: Sequence[Cluster]) -> list[str]:
    """Rarely, and only in the maintenance window if there is one: hashing holds up writes."""
    interval = runtime.settings.section(EtcdSettings).compare_interval
    results = _comparisons(runtime).all()

    def is_due(cluster: Cluster) -> bool:
        if cluster.maintenance.window and not cluster.maintenance.is_open(clock.now()):
            return False
        if not (last := results.get(cluster.name)):
            return True
        return last.age > (interval if last.data == Comparison() else min(interval, _RETRY_AFTER))

    return [cluster.name for cluster in clusters if len(cluster.urls) > 1 and is_due(cluster)]


def _comparisons(runtime: Runtime) -> Snapshots[Comparison]:
    return runtime.snapshots("etcd-hashes", Comparison)


def _snapshots(runtime: Runtime) -> Snapshots[Endpoint]:
    return runtime.snapshots("etcd", Endpoint)
