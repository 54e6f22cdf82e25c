"""Asks one member about itself. It changes no key and no alarm."""

import re
import time
from contextlib import suppress
from typing import Any

from prometheus_client.parser import text_string_to_metric_families
from pydantic import Field

from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import NoAnswer, Rejected, TimedOut
from tasks.etcd.client.grpc import Connection
from tasks.etcd.client.http import Client
from tasks.etcd.model import Alarm, Answer, Detail, Member, Value
from tasks.runtime.certificates import BadCertificate, read_chain
from tasks.runtime.config.documents import MIB
from tasks.runtime.text import shorten

_Facts = dict[str, Any]  # some of Detail's fields

_GAUGES = {
    "etcd_server_has_leader": "has_leader",
    "etcd_server_quota_backend_bytes": "quota_bytes",
    "etcd_mvcc_db_total_size_in_bytes": "db_bytes",
    "etcd_mvcc_db_total_size_in_use_in_bytes": "db_bytes_in_use",
    "etcd_server_leader_changes_seen_total": "leaders_seen",
    "process_start_time_seconds": "started_at",
}
_PEERS = "etcd_network_active_peers"
_ALARM = re.compile(r"(?:memberID:(\d{1,20}) +)?\balarm[: ] *([A-Z]+)", re.IGNORECASE)
_LONGEST_VERSION = 256


class _Version(Value):
    etcdserver: str = Field(max_length=_LONGEST_VERSION)


class _Health(Value):
    health: bool
    reason: str = ""


def probe(url: str, access: Access, timeout: float) -> Answer:
    """Only the version is required, for a member may refuse the rest. Raises `NoAnswer`."""
    http = Client(url, access.tls, timeout)
    facts: _Facts = {"client_certificate_expires": access.expires}
    not_http = None
    try:
        facts["version"] = http.send("/version").read(_Version).etcdserver  # needs no login
    except TimedOut:
        raise
    except NoAnswer as error:
        not_http = error  # the port may speak only gRPC, as on k3s
    else:
        facts |= _metrics(http)
    with Connection(url, access) as member:
        # Logging in needs quorum, so everything that may be open to all is asked for first.
        status = _status(member, http)
        refused = isinstance(status, Rejected)
        if isinstance(status, NoAnswer) and not refused and not_http:
            raise not_http
        facts |= {} if isinstance(status, NoAnswer) else status
        if facts.get("has_leader") is not False and not facts.get("is_learner"):
            facts |= _log_in(member, http)
            if refused and access.user and "login_error" not in facts:
                status = _status(member, http)
        if not isinstance(status, NoAnswer):
            facts |= status | _members(member, http)
        elif not_http:
            why = facts.get("login_error", f"{status}; with auth on, give the root user")
            raise NoAnswer(f"this port speaks only gRPC, and refuses its status: {why}")
        else:
            facts |= {"status_error": str(status), "busy": isinstance(status, TimedOut)}
            facts |= _health(http, facts)
        with suppress(BadCertificate):
            facts["certificate_expires"] = read_chain(member.certificate.encode()).not_after
    return Answer(version=facts.pop("version"), detail=Detail(**facts))


def _status(member: Connection, http: Client) -> _Facts | NoAnswer:
    try:
        status = member.call("Maintenance/Status", http.time_left)
    except NoAnswer as error:
        return error
    return {
        "version": status.version[:_LONGEST_VERSION],  # the one that API servers judge
        "status_at": time.time(),
        "cluster_id": f"{status.header.cluster_id:x}",
        "member_id": f"{status.header.member_id:x}",
        "revision": status.header.revision,
        "has_leader": status.leader != 0,
        "leader_id": f"{status.leader:x}" if status.leader else None,
        **{
            name: getattr(status, name)
            for name in ("is_learner", "raft_term", "raft_index", "applied_index")
        },
        **{  # older releases and substitutes leave these at zero
            name: getattr(status, name)
            for name in ("db_bytes", "db_bytes_in_use", "quota_bytes")
            if getattr(status, name)
        },
        **_complaints(status.errors),
    }


def _complaints(texts: list[str]) -> _Facts:
    """The alarm list proper needs quorum, and these texts do not."""
    alarms = {found for text in texts for found in _ALARM.findall(text)}
    others = [t for t in texts if not _ALARM.search(t) and "no leader" not in t.lower()]
    return {
        "alarms": sorted({name for _, name in alarms}),
        "raised_by": [Alarm(member_id=f"{int(by):x}", name=n) for by, n in sorted(alarms) if by],
        "errors": [shorten(text, 200) for text in others],
    }


def _metrics(http: Client) -> _Facts:
    """Before 3.6 the quota is only here. Sizes stand in for a status that is refused."""
    facts: _Facts = {}
    peers = []
    with suppress(NoAnswer, ValueError, OverflowError):
        lines = http.send("/metrics", limit=4 * MIB).body.decode().splitlines()
        wanted = "\n".join(line for line in lines if line.startswith((*_GAUGES, _PEERS)))
        for sample in (s for f in text_string_to_metric_families(wanted) for s in f.samples):
            if sample.name == _PEERS and sample.value > 0:
                peers.append(sample.labels.get("Remote", ""))
            elif (fact := _GAUGES.get(sample.name)) and abs(sample.value) < 2**63:
                facts[fact] = bool(sample.value) if fact == "has_leader" else int(sample.value)
    return facts and facts | {"active_peers": peers}


def _health(http: Client, known: _Facts) -> _Facts:
    """The only place where an alarm shows without a login. 3.4 gives no reason."""
    with suppress(NoAnswer):
        health = http.send("/health").read(_Health, also=503)
        if "no leader" in health.reason.lower():
            return {"has_leader": False}
        if not health.health and (health.reason or known.get("has_leader") is not False):
            return _complaints([health.reason or "its health check fails, perhaps from an alarm"])
    return {}


def _members(member: Connection, http: Client) -> _Facts:
    try:
        listed = member.call("Cluster/MemberList", http.time_left).members
    except NoAnswer:  # a learner refuses
        return {}
    return {
        "members": [
            Member(id=f"{m.id:x}", name=m.name, client_urls=m.client_urls, is_learner=m.is_learner)
            for m in listed
        ]
    }


def _log_in(member: Connection, http: Client) -> _Facts:
    try:
        member.log_in(http.time_left)
    except NoAnswer as error:
        return {"login_error": str(error), "busy": isinstance(error, TimedOut)}
    return {}
