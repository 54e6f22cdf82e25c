"""What one check found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    check: str
    # A warning is worth knowing but stops nothing, so it leaves the exit status at 0.
    result: Literal["ok", "warning", "failed", "unreachable"]
    detail: str
    fix: str = ""
