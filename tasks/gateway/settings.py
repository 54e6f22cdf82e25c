"""The `gateway` section of the settings."""

import re
from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from tasks.gateway.kinds import CLASSES, CONTROLLER, KINDS, MOST_ADDRESSES, Kind, typed_address
from tasks.runtime.settings import Interval, Section, Words
from tasks.runtime.values.dns import DOMAIN


class GatewaySettings(Section):
    key = "gateway"
    shared: ClassVar[Any] = {
        "controllers",
        "compute",
        "audit",
        "read_secrets",
        "gateway_class_status",
        "fallback_addresses",
        "interval",
        "repair_burst",
        "repair_interval",
    }

    controllers: Words = Field(
        [], description="The only controller names that may be published for. None means idle."
    )
    compute: Words = Field(
        [], description="Controller names whose statuses the fleet computes. They may publish too."
    )
    audit: bool = Field(True, description="Whether `gateway check` runs at each `interval`.")
    read_secrets: bool = Field(
        False, description="Whether `compute` and `audit` read the Secrets that listeners name."
    )
    gateway_class_status: bool = Field(True, description="Whether GatewayClasses are written.")
    fallback_addresses: Words = Field(
        [],
        max_length=MOST_ADDRESSES,
        description="IPs or hostnames for a Gateway whose named Service does not exist.",
    )
    interval: Interval = Field(
        300, description="How often every object is listed and compared with the snapshots."
    )
    repair_burst: int = Field(10, ge=1, description="Repairs of one object that go out at once.")
    repair_interval: Interval = Field(
        5, description="The gap between repairs of one object once that burst is spent."
    )

    @field_validator("controllers", "compute")
    @classmethod
    def _controller_names(cls, names: list[str]) -> list[str]:
        for name in names:
            if len(name) > 253 or not re.fullmatch(CONTROLLER, name):
                raise ValueError(f"{name!r} is no controller name; write one like example.com/edge")
        return list(dict.fromkeys(names))

    @field_validator("fallback_addresses")
    @classmethod
    def _addresses(cls, values: list[str]) -> list[str]:
        for value in values:
            if typed_address(value)["type"] == "Hostname" and not re.fullmatch(DOMAIN, value):
                raise ValueError(f"{value!r} is neither an IP address nor a lower-case hostname")
        return values

    @model_validator(mode="after")
    def _computed_are_controllers(self) -> Self:
        self.controllers.extend([name for name in self.compute if name not in self.controllers])
        return self

    def writes(self, kind: Kind) -> bool:
        return kind is not CLASSES or self.gateway_class_status

    @property
    def kinds(self) -> list[Kind]:
        """The kinds that are written; none while the system idles."""
        return [kind for kind in KINDS.values() if self.controllers and self.writes(kind)]
