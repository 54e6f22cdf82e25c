"""Asks one member about itself, through etcd's HTTP endpoints. It changes no key and no alarm."""

import re
from contextlib import suppress
from typing import Annotated, Any

from prometheus_client.parser import text_string_to_metric_families
from pydantic import Field

from tasks.etcd.access import Access
from tasks.etcd.client import Client, NoAnswer
from tasks.etcd.model import Answer, Detail, Member, Value
from tasks.runtime.config.documents import MIB
from tasks.runtime.text import shorten

_Size = Annotated[int, Field(gt=-(2**63), lt=2**63)]
_Facts = dict[str, Any]  # some of Detail's fields

_GAUGES = {
    "etcd_server_has_leader": "has_leader",
    "etcd_server_quota_backend_bytes": "quota_bytes",
    "etcd_mvcc_db_total_size_in_bytes": "db_bytes",
    "etcd_mvcc_db_total_size_in_use_in_bytes": "db_bytes_in_use",
}
_ALARM = re.compile(r"\balarm[: ] *([A-Z]+)", re.IGNORECASE)


class _Version(Value):
    etcdserver: str = Field(max_length=256)


class _Header(Value):
    cluster_id: int
    member_id: int


class _Status(Value):
    """64-bit numbers arrive as strings, and whatever is zero or empty is left out."""

    header: _Header
    leader: int = 0
    errors: list[str] = Field(default_factory=list)
    db_bytes: _Size | None = Field(None, alias="dbSize")
    db_bytes_in_use: _Size | None = Field(None, alias="dbSizeInUse")
    quota_bytes: _Size | None = Field(None, alias="dbSizeQuota")


class _Member(Value):
    id: int = Field(alias="ID")
    name: str = ""
    client_urls: tuple[str, ...] = Field((), alias="clientURLs")


class _Members(Value):
    members: list[_Member]


class _Health(Value):
    health: bool
    reason: str = ""


class _Login(Value):
    token: str = Field(pattern=r"^[!-~]+$")


def probe(url: str, access: Access, timeout: float) -> Answer:
    """Only the version is required, for many sound set-ups refuse the rest. Raises `NoAnswer`."""
    client = Client(url, access.tls, timeout)
    version = client.send("/version").read(_Version).etcdserver
    # Logging in needs quorum, so everything that may be open to all is asked for first.
    status, gauges = _status(client), _gauges(client)
    login: _Facts = {}
    if access.user and {**gauges, **status}.get("has_leader") is not False:
        login = _log_in(client, access)
        if client.token and "status_error" in status:
            status = _status(client)
    rest = _health(client, gauges) if "status_error" in status else _members(client)
    return Answer(version=version, detail=Detail(**{**gauges, **status, **login, **rest}))


def _status(client: Client) -> _Facts:
    try:
        status = client.send("/v3/maintenance/status", {}).read(_Status)
    except NoAnswer as error:
        return {"status_error": str(error)}
    return {
        "cluster_id": f"{status.header.cluster_id:x}",
        "member_id": f"{status.header.member_id:x}",
        "has_leader": status.leader != 0,
        **status.model_dump(include=set(_GAUGES.values()), exclude_none=True),
        **_complaints(status.errors),
    }


def _complaints(texts: list[str]) -> _Facts:
    alarms = {alarm for text in texts for alarm in _ALARM.findall(text)}
    others = [t for t in texts if not _ALARM.search(t) and "no leader" not in t.lower()]
    return {"alarms": sorted(alarms), "errors": [shorten(text, 200) for text in others]}


def _gauges(client: Client) -> _Facts:
    """Before 3.6 the quota is only here. The rest stands in for a status that is refused."""
    facts: _Facts = {}
    with suppress(NoAnswer, ValueError, OverflowError):
        page = client.send("/metrics", limit=4 * MIB).body.decode()
        wanted = "\n".join(line for line in page.splitlines() if line.startswith(tuple(_GAUGES)))
        for family in text_string_to_metric_families(wanted):
            for sample in family.samples:
                if (fact := _GAUGES.get(sample.name)) and abs(sample.value) < 2**63:
                    facts[fact] = bool(sample.value) if fact == "has_leader" else int(sample.value)
    return facts


def _health(client: Client, gauges: _Facts) -> _Facts:
    """The only other place where an alarm shows. 3.4 gives no reason."""
    with suppress(NoAnswer):
        health = client.send("/health").read(_Health, also=503)
        if "no leader" in health.reason.lower():
            return {"has_leader": False}
        if not health.health and (health.reason or gauges.get("has_leader") is not False):
            return _complaints([health.reason or "its health check fails, perhaps from an alarm"])
    return {}


def _members(client: Client) -> _Facts:
    try:
        listed = client.send("/v3/cluster/member/list", {}).read(_Members).members
    except NoAnswer:
        return {}
    return {
        "members": [Member(id=f"{m.id:x}", name=m.name, client_urls=m.client_urls) for m in listed]
    }


def _log_in(client: Client, access: Access) -> _Facts:
    reply = None
    try:
        login = {"name": access.user, "password": access.password}
        reply = client.send("/v3/auth/authenticate", login)
        client.token = reply.read(_Login).token
    except NoAnswer as error:
        if reply is None:
            return {"login_error": str(error)}
        # The reply is not quoted, for a proxy's error page may repeat the request.
        if b"authentication failed" in reply.body:
            return {"login_error": f"etcd rejects the password of user {access.user!r}"}
        if b"authentication is not enabled" not in reply.body:
            return {"login_error": f"{reply.path} gave HTTP {reply.status} and no token"}
    return {}
