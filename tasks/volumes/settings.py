"""The `volumes` section of the settings."""

import re
from typing import Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from tasks.runtime.settings import Duration, FilePath, Interval, Section

NO_MOVER_IMAGE = (
    "Moves are switched off. Set volumes.move.image to kubetend's own image, or move.enabled=true "
    "in the chart."
)


class Budget(Section):
    changes: int = Field(ge=1, le=100, description="Changes that the provider allows one volume")
    per: Interval = Field(86400, description="in this long.")
    settling: Duration | None = Field(
        None, description="For each TiB of the disk, how long a change bars the next one."
    )


class UsageSettings(Section):
    source: Literal["off", "kubelet", "prometheus"] = Field(
        "off", description="Where statistics come from: `off`, `kubelet` or `prometheus`."
    )
    interval: Interval = Field(60, description="How often they are sampled.")
    timeout: Interval = Field(5, le=60, description="How long a node or Prometheus may take.")
    stale_after: Interval = Field(300, description="Older figures grow nothing.")
    horizon: Duration = Field(900, description="A disk that would be full this soon grows now.")
    budgets: dict[str, Budget] = Field(
        {}, description="By StorageClass. EBS's own limits need none."
    )
    prometheus_url: str | None = Field(None, description="Such as `http://prometheus:9090`.")
    prometheus_labels: dict[str, str] = Field(
        {}, description="Picks this cluster's series, where one Prometheus holds several."
    )
    prometheus_ca_file: FilePath | None = Field(None, description="By default the system's CAs.")
    prometheus_token_file: FilePath | None = Field(None, description="Holds a bearer token.")
    prometheus_user: str | None = Field(None, description="For basic authentication.")
    prometheus_password_file: FilePath | None = Field(None, description="Holds that password.")

    @field_validator("source", mode="before")
    @classmethod
    def _yaml_reads_off_as_false(cls, source: Any) -> Any:
        return "off" if source is False else source

    @field_validator("prometheus_url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[^\s@/?#]+(/[^\s?#]*)?", url):
            raise ValueError("write http(s)://HOST[:PORT][/PATH], and give credentials in files")
        return url.rstrip("/")

    @model_validator(mode="after")
    def _credentials_only_over_tls(self) -> Self:
        url = urlsplit(self.prometheus_url or "")
        is_exposed = url.scheme == "http" and url.hostname not in ("localhost", "127.0.0.1", "::1")
        if is_exposed and (self.prometheus_token_file or self.prometheus_user):
            raise ValueError("a token or password needs an https:// prometheus_url, or loopback")
        return self

    @field_validator("prometheus_labels")
    @classmethod
    def _label_names(cls, labels: dict[str, str]) -> dict[str, str]:
        if wrong := [name for name in labels if not re.fullmatch("[a-zA-Z_][a-zA-Z0-9_]*", name)]:
            raise ValueError(f"{wrong[0]!r} is no name of a Prometheus label")
        return labels

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.source == "prometheus" and not self.prometheus_url:
            raise ValueError("the source prometheus needs a prometheus_url")
        if bool(self.prometheus_user) != bool(self.prometheus_password_file):
            raise ValueError("give prometheus_user and prometheus_password_file together")
        return self


class MoveSettings(Section):
    image: str | None = Field(
        None, description="kubetend's own image, for the pods that copy. It switches moves on."
    )


class VolumesSettings(Section):
    key = "volumes"
    shared: ClassVar[Any] = {
        **dict.fromkeys(
            ("interval", "cooldown", "keep_template", "restart_grace", "stall_after"), True
        ),
        "usage": {"source", "interval", "stale_after", "horizon", "budgets"},
        "move": True,
    }

    interval: Interval = Field(300, description="How often every request is looked at again.")
    cooldown: Duration = Field(0, description="The least time between changes to one volume.")
    tidb_cooldown: Duration = Field(60, description="The same, for a TidbCluster in drive mode.")
    max_in_progress: int = Field(3, ge=1, description="StatefulSets that may change at once.")
    stall_after: Interval = Field(
        600, description="A job with no progress for this long gives up its slot and is reported."
    )
    keep_template: bool = Field(
        True, description="Change claims only. With false, a set is then recreated to match."
    )
    read_events: bool = Field(
        True, description="Ask for the right to list Events, where some drivers put their errors."
    )
    restart_grace: Duration = Field(
        300, description="How long a file system may take to grow before an opted-in restart."
    )
    eviction_timeout: Interval = Field(
        1800, description="How long a pod may take to answer a leader eviction."
    )
    usage: UsageSettings = UsageSettings()
    move: MoveSettings = MoveSettings()
    only: str | None = Field(
        None, description="Serve just these `KIND/NAMESPACE/NAME`, with commas between."
    )
