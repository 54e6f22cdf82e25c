"""How a pass ends."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["done", "wait", "failed", "refused"]


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    message: str = ""
    delay: float = 0.0

    def __str__(self) -> str:
        return f"{self.verdict}: {self.message}" if self.message else self.verdict


def done(message: str = "") -> Outcome:
    return Outcome("done", message)


def wait(seconds: float, message: str) -> Outcome:
    """Run again after a delay, or sooner on an event. No retry is spent."""
    return Outcome("wait", message, seconds)


def failed(message: str, *, at_least: float = 0.0) -> Outcome:
    """Run again after the job's backoff."""
    return Outcome("failed", message, at_least)


def refused(message: str) -> Outcome:
    """Do not run again until an event or a resync brings the key back."""
    return Outcome("refused", message)
