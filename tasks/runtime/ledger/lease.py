"""The running pass's lease, checked before each write."""

import time
from contextvars import ContextVar
from dataclasses import dataclass, field

from tasks.runtime.errors import LeaseLost


@dataclass
class Lease:
    """A worker's own view of its claim. It narrows races; preconditions close them."""

    expires: float

    def check(self) -> None:
        if time.monotonic() > self.expires:
            raise LeaseLost("The claim ran out before this write, so the key will run again.")


@dataclass
class Claim:
    lease: Lease
    written: list[str] = field(default_factory=list)  # stamps, whose echoes the ledger ignores


current_claim: ContextVar[Claim | None] = ContextVar("current_claim", default=None)
