"""How a tenant's last patrol ended: the stored format, and its entry in a command's output."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from tasks.runtime.values.clock import format_time
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import plural
from tasks.tenants.differences import DRIFT_KINDS, KINDS
from tasks.tenants.mirrors.kinds import INGRESS, MIRRORS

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

    @property
    def was_compared(self) -> bool:
        return self.health in ("healthy", "capped")

    @property
    def drift(self) -> int:
        return sum((self.counts or {}).get(kind, 0) for kind in DRIFT_KINDS)

    @property
    def headline(self) -> str:
        if not (self.counts and self.was_compared):
            return self.health
        parts = [plural(self.counts["ingresses"], "Ingress", "Ingresses")]
        parts += [
            plural(count, f"copied {MIRRORS[kind].resource.kind}")
            for kind, count in self.copied.items()
            if count and kind != INGRESS.kind
        ]
        parts += [f"{n:,} {kind}" for kind in KINDS if (n := self.counts.get(kind))] or ["in step"]
        repairs = {"queued": self.queued, "deleted": self.deleted}
        return ", ".join(parts + [f"{count:,} {what}" for what, count in repairs.items() if count])

    @property
    def why_incomplete(self) -> str:
        if not self.was_compared:
            return "Its patrol did not finish." if self.error else "It was never patrolled."
        hidden = sum((self.counts or {}).get(kind, 0) for kind in KINDS) - len(self.findings)
        return f"The fleet stored all but {plural(hidden, 'finding')}." if hidden else ""

    def as_json(self, name: str) -> Object:
        return {
            "name": name,
            **self.model_dump(by_alias=True, exclude={"sighted"}),
            "lastSuccess": format_time(self.last_success) if self.last_success else None,
        }
