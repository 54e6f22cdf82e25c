"""Asks one member about itself. It changes no key and no alarm."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import Field

from tasks.etcd.client import etcd_pb2 as pb
from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import NoAnswer, Rejected, TimedOut
from tasks.etcd.client.grpc import Connection
from tasks.etcd.client.http import Client
from tasks.etcd.client.metrics import read_metrics
from tasks.etcd.model import Alarm, Answer, Detail, Member, Value
from tasks.runtime.values import clock
from tasks.runtime.values.certificates import BadCertificate, read_chain
from tasks.runtime.values.text import shorten

_Facts = dict[str, Any]  # some of Detail's fields

_ALARM = re.compile(r"(?:memberID:(\d{1,20}) +)?\balarm[: ] *([A-Z]+)", re.IGNORECASE)
_LONGEST_VERSION = 256
# etcd looks at the user only after it has confirmed with a quorum that it is up to date.
_NOT_ALLOWED = ("PERMISSION_DENIED", "INVALID_ARGUMENT", "UNAUTHENTICATED")
_TRIAL_ENTRIES = 5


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
        facts |= read_metrics(http)
    with Connection(url, access) as member:
        # Logging in needs quorum, so everything that may be open to all is asked for first.
        status = _status(member, http)
        refused = isinstance(status, Rejected)
        if isinstance(status, NoAnswer) and not refused and not_http:
            raise status if isinstance(status, TimedOut) else not_http
        facts |= {} if isinstance(status, NoAnswer) else status
        if facts.get("kine"):
            return Answer(version=facts["version"], detail=Detail(kine=True))
        if not isinstance(status, NoAnswer):
            facts |= _members(member, http)
        if facts.get("has_leader") is not False and not facts.get("is_learner"):
            facts |= _log_in(member, http)
            if refused and access.user and "login_error" not in facts:
                status = _status(member, http)
        if not isinstance(status, NoAnswer):
            facts |= status | ({} if "members" in facts else _members(member, http))
        elif not_http:
            why = facts.get("login_error", f"{status}; with auth on, give the root user")
            raise NoAnswer(f"this port speaks only gRPC, and refuses its status: {why}")
        elif not isinstance(status, TimedOut):
            facts |= {"status_error": str(status)}
        speaks_grpc = isinstance(status, dict | Rejected | TimedOut)
        if speaks_grpc and not facts.get("is_learner"):
            facts |= _read(member, http, facts, timeout)
        if "status_error" in facts:
            facts |= _health(http, facts)
        with suppress(BadCertificate):
            facts["certificate_expires"] = read_chain(member.certificate.encode()).not_after
    return Answer(version=facts.pop("version"), detail=Detail(**facts))


def exercise(url: str, access: Access, timeout: float) -> None:
    """Makes the disks sync a few times, so that an idle cluster's metrics have something to show.

    Listing the alarms goes through the log and changes nothing. `etcdctl endpoint health` does it.
    """
    deadline = time.monotonic() + timeout
    with Connection(url, access) as member, suppress(NoAnswer):
        member.log_in(timeout)
        for _ in range(_TRIAL_ENTRIES):
            member.call(member.maintenance.Alarm, pb.AlarmRequest(), deadline - time.monotonic())


def _status(member: Connection, http: Client) -> _Facts | NoAnswer:
    try:
        before = member.call(member.maintenance.Status, pb.Nothing(), http.time_left)
        status = member.call(member.maintenance.Status, pb.Nothing(), http.time_left)
    except NoAnswer as error:
        return error
    version = status.version[:_LONGEST_VERSION]  # the one that API servers judge
    if not (status.header.cluster_id or status.header.member_id or status.raft_term):
        return {"version": version, "kine": True}
    return {
        "version": version,
        "status_at": clock.now(),
        "cluster_id": f"{status.header.cluster_id:x}",
        "member_id": f"{status.header.member_id:x}",
        "revision": status.header.revision,
        "applied_before": before.applied_index,
        "has_leader": status.leader != 0,
        "leader_id": f"{status.leader:x}" if status.leader else None,
        **{
            name: getattr(status, name)
            for name in ("is_learner", "raft_term", "raft_index", "applied_index")
        },
        **{  # older releases leave these at zero
            name: getattr(status, name)
            for name in ("db_bytes", "db_bytes_in_use", "quota_bytes")
            if getattr(status, name)
        },
        **_complaints(status.errors),
    }


def _read(member: Connection, http: Client, known: _Facts, timeout: float) -> _Facts:
    if known.get("has_leader") is False:
        return {"reads": False, "read_error": "it has no leader"}
    for _ in range(2):
        try:
            member.read(http.time_left)
        except TimedOut:
            return {"reads": False, "read_error": f"it gave no answer in {timeout:g} s"}
        except NoAnswer as error:  # perhaps only because the leader has just changed
            if not (isinstance(error, Rejected) and error.code in _NOT_ALLOWED):
                cause = str(error)
                continue
        return {"reads": True}
    return {"reads": False, "read_error": cause}


def _complaints(texts: Sequence[str]) -> _Facts:
    """The alarm list proper needs quorum, and these texts do not."""
    alarms = {found for text in texts for found in _ALARM.findall(text)}
    others = [t for t in texts if not _ALARM.search(t) and "no leader" not in t.lower()]
    return {
        "alarms": sorted({name for _, name in alarms}),
        "raised_by": [Alarm(member_id=f"{int(by):x}", name=n) for by, n in sorted(alarms) if by],
        "errors": [shorten(text, 200) for text in others],
    }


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
        listed = member.call(member.cluster.MemberList, pb.Nothing(), http.time_left).members
    except NoAnswer:  # a learner refuses, and newer releases want a login
        return {}
    return {
        "members": [
            Member(
                id=f"{m.id:x}",
                name=m.name,
                client_urls=tuple(m.client_urls),
                is_learner=m.is_learner,
            )
            for m in listed
        ]
    }


def _log_in(member: Connection, http: Client) -> _Facts:
    try:
        member.log_in(http.time_left)
    except TimedOut:
        return {}  # the member is busy, which the read reports
    except NoAnswer as error:
        return {"login_error": str(error)}
    return {}
