"""Times and durations as Kubernetes and Go write them."""

import re
import time
from datetime import datetime

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"\d+(?:\.\d+)?"
_PART = re.compile(rf"({_NUMBER}) ?(ns|us|µs|ms|s|m|h|d) ?")


def now() -> float:
    """The one source of the time of day. Call it as `clock.now()`, so that a test can move it."""
    return time.time()


def parse_duration(text: str) -> float:
    """Seconds in `90`, `90s` or `1h30m`."""
    text = text.strip()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not text or _PART.sub("", text):
        raise ValueError(f"{text!r} is not a duration; write one like 30s, 5m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))


def format_duration(seconds: float) -> str:
    """A rounded duration in the largest unit that fits twice, as kubectl shows ages."""
    for unit in "dhm":
        if seconds >= 2 * _UNITS[unit]:
            return f"{seconds // _UNITS[unit]:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def format_time(epoch: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch))


def parse_time(text: str | None) -> float | None:
    """Seconds since the epoch, or None for anything but an RFC 3339 time."""
    try:
        moment = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo else None
