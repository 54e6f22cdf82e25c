"""The `routing` section of the settings."""

from typing import Any, ClassVar

from pydantic import Field, field_validator

from tasks.routing.model.profiles import Mode as Mode
from tasks.routing.model.profiles import parse_version as parse_version
from tasks.runtime.settings import Interval, Section


class RoutingSettings(Section):
    key = "routing"
    shared: ClassVar[Any] = {"interval"}

    interval: Interval = Field(300, description="How often the fleet audits the Services.")
    proxy_version: str | None = Field(
        None, description="kube-proxy's version, such as `\"1.34\"`. By default each kubelet's."
    )
    proxy_mode: Mode = Field(
        "iptables", description="kube-proxy's mode: `iptables`, `nftables` or `ipvs`."
    )
    read_pods: bool = Field(
        True,
        description="Let the fleet's audit name causes, from Pods, workloads, policies and "
        "whatever calls a Service. Turn it off to grant the fleet no right to list them.",
    )
    overload_factor: float = Field(
        2.0,
        gt=1,
        allow_inf_nan=False,
        description="A zone whose endpoints take this many times their share is a finding.",
    )

    @field_validator("proxy_version", mode="before")
    @classmethod
    def _known_form(cls, version: object) -> str:
        # YAML reads an unquoted 1.30 as the number 1.3.
        text = f"{version:.2f}" if isinstance(version, float) else str(version)
        return f"1.{parse_version(text)}"

    @property
    def proxy_minor(self) -> int | None:
        return parse_version(self.proxy_version) if self.proxy_version else None
