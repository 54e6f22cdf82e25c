"""Backoff: tenacity's inside a pass, for seconds, and the ledger's between passes."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from tasks.runtime.errors import Transient

T = TypeVar("T")


@dataclass(frozen=True)
class Backoff:
    first: float = 0.5
    cap: float = 60.0
    jitter: float = 0.2

    def delay(self, failures: int) -> float:
        """The wait after that many failures in a row: doubled each time, jittered, capped."""
        doubled = self.first * 2.0 ** min(failures - 1, 60)
        return min(doubled, self.cap / (1 + self.jitter)) * random.uniform(1, 1 + self.jitter)


WITHIN_PASS = Backoff(first=0.2, cap=3.0, jitter=0.5)
_ATTEMPTS = 4
_PATIENCE = 5.0


def read_modify_write(step: Callable[[], T], on: type[Transient] = Transient) -> T:
    """Run `step` up to four times. A long Retry-After or a slow failure goes to the ledger."""
    started = time.monotonic()
    try:
        return step()  # the usual case, for which tenacity would cost more than the planning does
    except on as error:
        first = [error]
    import tenacity

    def attempt() -> T:
        if first:
            raise first.pop()
        return step()

    patience = _PATIENCE - (time.monotonic() - started)
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(on),
        wait=_wait,
        stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_before_delay(patience),
        reraise=True,
    )(attempt)


def retry_after(error: BaseException | None) -> float:
    return error.retry_after if isinstance(error, Transient) else 0.0


def _wait(state: Any) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(WITHIN_PASS.delay(state.attempt_number), retry_after(error))
