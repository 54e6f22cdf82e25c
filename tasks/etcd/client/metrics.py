"""Reads a member's /metrics page."""

from collections.abc import Iterator, Sequence
from typing import Any

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from tasks.etcd import latency
from tasks.etcd.client.errors import NoAnswer
from tasks.etcd.client.http import Client
from tasks.etcd.model import Reading, Tally
from tasks.runtime.config.documents import MIB
from tasks.runtime.values import clock

_GAUGES = {
    "etcd_server_has_leader": "has_leader",
    "etcd_server_quota_backend_bytes": "quota_bytes",
    "etcd_mvcc_db_total_size_in_bytes": "db_bytes",
    "etcd_mvcc_db_total_size_in_use_in_bytes": "db_bytes_in_use",
    "etcd_server_leader_changes_seen_total": "leaders_seen",
    "process_start_time_seconds": "started_at",
}
_PEERS, _APPLIED = "etcd_network_active_peers", "etcd_server_proposals_applied_total"
_WANTED = (*_GAUGES, _PEERS, _APPLIED, *(x.metric for x in (*latency.HISTOGRAMS, latency.APPLY)))


def read_metrics(http: Client) -> dict[str, Any]:
    """Some of Detail's fields, or none if the page is missing or broken.

    Before 3.6 the quota is only here. The sizes stand in for a status that is refused.
    """
    try:
        lines = http.send("/metrics", limit=4 * MIB).body.decode().splitlines()
        wanted = "\n".join(line for line in lines if line.startswith(_WANTED))
        families = text_string_to_metric_families(wanted)
        samples = [s for family in families for s in family.samples if abs(s.value) < 2**63]
        tallies = dict(_tallies(samples))
    except (NoAnswer, ValueError, OverflowError):
        return {}
    facts: dict[str, Any] = {_GAUGES[s.name]: int(s.value) for s in samples if s.name in _GAUGES}
    if not facts:
        return {}
    if "has_leader" in facts:
        facts["has_leader"] = bool(facts["has_leader"])
    if tallies:
        started_at = facts.get("started_at")
        facts["reading"] = Reading(at=clock.now(), started_at=started_at, tallies=tallies)
    peers = [s.labels.get("Remote", "") for s in samples if s.name == _PEERS and s.value > 0]
    return facts | {"active_peers": peers}


def _tallies(samples: Sequence[Sample]) -> Iterator[tuple[str, Tally]]:
    values = {(s.name, s.labels.get("To"), s.labels.get("le")): int(s.value) for s in samples}
    for limit in latency.HISTOGRAMS:
        for (name, peer, bound), quick in values.items():
            if name == f"{limit.metric}_bucket" and float(bound or 0) == limit.seconds:
                total = values.get((f"{limit.metric}_count", peer, None), quick)
                tally = Tally(slow=total - quick, total=total)
                yield f"{limit.name}/{peer}" if peer else limit.name, tally
    if (slow := values.get((latency.APPLY.metric, None, None))) is not None:
        yield latency.APPLY.name, Tally(slow=slow, total=values.get((_APPLIED, None, None), 0))
