"""The `etcd` section of the settings."""

import hashlib
import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_serializer, field_validator, model_validator

from tasks.runtime.errors import BadInput
from tasks.runtime.settings import FilePath, Interval, Section, WordsOrAll
from tasks.runtime.values.quantity import parse_bytes
from tasks.runtime.values.text import did_you_mean

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"
TIMEOUT = 5.0

_CLIENT_PORT = 2379
_TIME = "((?:[01]?[0-9]|2[0-3]):[0-5][0-9])"
_WINDOW = re.compile(f"{_TIME} ?- ?{_TIME}")
_DAY, _DAYS = 86400, ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_AUTHORITY = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:[0-9]+)?", re.ASCII)


def endpoint_url(text: str, *, tls: bool) -> str:
    """One spelling for each endpoint. As in etcdctl, a bare `host:port` follows the TLS options."""
    if "@" in text:
        raise ValueError("an endpoint holds a user or password; give those separately")
    bare = "://" not in text
    with suppress(ValueError):
        url = urlsplit(f"{'https' if tls else 'http'}://{text}" if bare else text)
        if (
            url.scheme in ("http", "https")
            and _AUTHORITY.fullmatch(url.netloc.lower())
            and url.port != 0
            and not (url.path.strip("/") or url.query or url.fragment)
        ):
            port = f":{_CLIENT_PORT}" if bare and url.port is None else ""
            return f"{url.scheme}://{url.netloc.lower()}{port}"
    raise ValueError(f"{text!r} is not an endpoint; write https://HOST:PORT or HOST:PORT")


class Maintenance(Section):
    never_blank = ("days",)

    allow: bool = Field(False, description="Let `etcd maintain` and the window change it.")
    accept_old_version: bool = Field(
        False, description="Go on although the version has a known defragmentation fault."
    )
    snapshot_folder: FilePath | None = Field(
        None, description="Where each run first saves a snapshot, as `NAME-DATE.db`."
    )
    snapshots_kept: int = Field(5, ge=2, description="How many of those files stay.")
    window: str | None = Field(
        None,
        description="When beat may start a run or compare the members' data, in UTC: "
        "`02:00-04:00`. Without it, beat starts no run and compares at any time.",
    )
    days: WordsOrAll = Field(
        [], description="The days on which it opens: `sat, sun`. By default, all."
    )
    min_unused_percent: float = Field(
        30, ge=0, le=100, description="Beat starts a run when this much of a member is unused,"
    )
    min_unused_size: str = Field("100Mi", description="and at least this much.")
    compact: bool = Field(False, description="Whether beat's runs compact.")

    @field_validator("window")
    @classmethod
    def _two_times(cls, window: str) -> str:
        if not (match := _WINDOW.fullmatch(window)) or match[1] == match[2]:
            raise ValueError("write two different times of day in UTC, such as 02:00-04:00")
        return window

    @field_validator("days")
    @classmethod
    def _weekdays(cls, days: list[str]) -> list[str]:
        if unknown := [day for day in days if day.lower() not in _DAYS]:
            raise ValueError(f"{unknown[0]!r} is no day; choose from {', '.join(_DAYS)}")
        return [day.lower() for day in days]

    @field_validator("min_unused_size")
    @classmethod
    def _quantity(cls, size: str) -> str:
        try:
            parse_bytes(size)
        except BadInput as error:
            raise ValueError(str(error)) from None
        return size

    def is_open(self, now: float) -> bool:
        """A window that runs past midnight belongs to the day on which it opens."""
        if not (match := _WINDOW.fullmatch(self.window or "")):
            return False
        opens, closes = (3600 * int(t[:-3]) + 60 * int(t[-2:]) for t in match.groups())
        day = _DAYS[datetime.fromtimestamp(now - opens, UTC).weekday()]
        return (now - opens) % _DAY < (closes - opens) % _DAY and day in (self.days or _DAYS)


class Cluster(Section):
    name: str = Field(description="Names the cluster in results and metrics.")
    endpoints: list[str] = Field(
        min_length=1, description="Each member's client URL, or its `host:port`."
    )
    ca_file: FilePath | None = Field(None, description="etcd's CA. By default the system's.")
    cert_file: FilePath | None = Field(None, description="The client certificate.")
    key_file: FilePath | None = Field(None, description="Its key, unless `cert_file` holds it.")
    insecure_skip_tls_verify: bool = Field(False, description="Accept any server certificate.")
    insecure_transport: bool = Field(
        False, description="Send the password to other hosts without TLS."
    )
    user: str | None = Field(None, description="The etcd user, if auth is on.")
    password: SecretStr | None = Field(None, description="That user's password.")
    password_file: FilePath | None = Field(None, description="A file that holds the password.")
    maintenance: Maintenance = Maintenance()

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if not re.fullmatch(NAME, name):
            raise ValueError("begin with a-z, A-Z or 0-9, and add up to 62 of those or of . _ -")
        return name

    @field_validator("endpoints", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        items = [value] if isinstance(value, str) else value
        if isinstance(items, list) and all(isinstance(item, str) for item in items):
            return re.findall(r"[^\s,]+", ",".join(items))
        return value

    @field_validator("endpoints")
    @classmethod
    def _addresses(cls, endpoints: list[str]) -> list[str]:
        for endpoint in endpoints:
            endpoint_url(endpoint, tls=False)
        return endpoints

    @model_validator(mode="after")
    def _whole_credentials(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("a key needs its client certificate; give both")
        if (self.password is not None) + (self.password_file is not None) != bool(self.user):
            raise ValueError("give a user together with one password, or neither")
        return self

    @field_serializer("endpoints")
    def _with_schemes(self, _endpoints: list[str]) -> list[str]:
        """So that a command derives the same keys without knowing of the certificates."""
        return list(self.urls.values())

    @property
    def urls(self) -> dict[str, str]:
        """Each endpoint by its ledger key, which holds no address and survives reordering."""
        tls = bool(self.ca_file or self.cert_file or self.insecure_skip_tls_verify)
        urls = (endpoint_url(endpoint, tls=tls) for endpoint in self.endpoints)
        return {f"{self.name}/{hashlib.sha256(u.encode()).hexdigest()[:12]}": u for u in urls}


class EtcdSettings(Section):
    key = "etcd"
    shared: ClassVar[Any] = {
        "interval": True,
        "clusters": {"__all__": {"name": True, "endpoints": True, "maintenance": {"allow"}}},
    }

    interval: Interval = Field(300, description="How often every endpoint is checked.")
    timeout: Interval = Field(
        TIMEOUT, le=30, description="How long one endpoint's check may take, at most 30s."
    )
    compare_interval: Interval = Field(
        86400, description="How often the members' data is compared, which reads all of it."
    )
    clusters: list[Cluster] = Field([], description="The clusters to check.")

    @field_validator("clusters")
    @classmethod
    def _distinct(cls, clusters: list[Cluster]) -> list[Cluster]:
        names = [cluster.name for cluster in clusters]
        urls = [url for cluster in clusters for url in cluster.urls.values()]
        for value, count in Counter(names + urls).items():
            if count > 1:
                raise ValueError(f"{value} appears in {count} clusters; keep it in one")
        return clusters

    def named(self, *names: object) -> list[Cluster]:
        """Those clusters, or all of them if none is named."""
        known = [cluster.name for cluster in self.clusters]
        for name in names:
            if name not in known:
                hint = did_you_mean(str(name), known)
                raise BadInput(f"The etcd cluster {name!r} is not in the settings. {hint}")
        return [cluster for cluster in self.clusters if cluster.name in names or not names]
