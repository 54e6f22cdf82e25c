"""The `etcd` section of the settings."""

import hashlib
import re
from collections import Counter
from contextlib import suppress
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_serializer, field_validator, model_validator

from tasks.runtime.errors import BadInput
from tasks.runtime.settings import FilePath, Interval, Section
from tasks.runtime.text import did_you_mean

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"
TIMEOUT = 5.0

_CLIENT_PORT = 2379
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


class Cluster(Section):
    name: str = Field(description="Names the cluster in results and metrics.")
    endpoints: list[str] = Field(
        min_length=1, description="Each member's client URL, or its `host:port`."
    )
    ca_file: FilePath | None = Field(None, description="etcd's CA. By default the system's.")
    cert_file: FilePath | None = Field(None, description="The client certificate.")
    key_file: FilePath | None = Field(None, description="Its key, unless `cert_file` holds it.")
    insecure_skip_tls_verify: bool = Field(False, description="Accept any server certificate.")
    user: str | None = Field(None, description="The etcd user, if auth is on.")
    password: SecretStr | None = Field(None, description="That user's password.")
    password_file: FilePath | None = Field(None, description="A file that holds the password.")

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
    shared: ClassVar[Any] = {"interval": True, "clusters": {"__all__": {"name", "endpoints"}}}

    interval: Interval = Field(300, description="How often every endpoint is checked.")
    timeout: Interval = Field(
        TIMEOUT, le=30, description="How long one endpoint's check may take, at most 30s."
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
