"""How a tenant's last patrol ended: the stored format, and its entry in a command's output."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from tasks.runtime.clock import format_time
from tasks.runtime.objects import Object

Health = Literal["unknown", "healthy", "capped", "failing", "stopped"]


class PatrolResult(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    health: Health = "unknown"
    error: str | None = None
    last_success: float | None = Field(default=None, alias="lastSuccess")
    counts: dict[str, int] | None = None  # of the last success
    copied: dict[str, int] = {}  # then, the copies of each kind
    queued: int = 0
    deleted: int = 0
    findings: list[Object] = []  # each as `Difference.as_json` gives it
    sighted: list[str] = []  # the UIDs of stale copies, which a second sighting deletes

    def as_json(self, name: str) -> Object:
        return {
            "name": name,
            **self.model_dump(by_alias=True, exclude={"sighted"}),
            "lastSuccess": format_time(self.last_success) if self.last_success else None,
        }
