"""The annotations that switch growth on, and the one that records it."""

import re
from dataclasses import dataclass
from typing import Any

from tasks.runtime.errors import BadInput
from tasks.runtime.values.objects import Object, annotations_of
from tasks.runtime.values.quantity import parse_bytes
from tasks.volumes.annotations import option_key, read_record, record, size_limit
from tasks.volumes.usage.rules import Grown, Policy

GROWN = "kubetend.io/grown-on-usage"

_PERCENT = re.compile(r"([0-9]{1,4}(?:\.[0-9]{1,4})?) ?%")


def policy_of(subject: Object, volume: str) -> Policy | None:
    if (limit := size_limit(subject, volume)) is None:
        return None
    fields: dict[str, Any] = {}
    at, by = (option_key(subject, option, volume) for option in ("grow-at", "grow-by"))
    if (text := annotations_of(subject).get(at)) is not None:
        if not 0 < (share := _share(text) or 0) < 1:
            raise BadInput(f"Its annotation {at} is {text!r}. Write a share under 100%, like 80%.")
        fields["grow_at"] = share
    if (text := annotations_of(subject).get(by)) is not None:
        try:
            step = (share, 0) if (share := _share(text) or 0) else (0, parse_bytes(text))
        except BadInput:
            step = (0, 0)
        if not (step[0] or step[1] >= 2**20):
            raise BadInput(f"Its annotation {by} is {text!r}. Write a step like 25% or 10Gi.")
        fields["by_share"], fields["by_bytes"] = step
    return Policy(limit, **fields)


def _share(text: str) -> float | None:
    match = _PERCENT.fullmatch(text.strip())
    return float(match[1]) / 100 if match else None


@dataclass(frozen=True)
class _Growth:
    volumes: dict[str, Grown]


def growth_of(subject: Object) -> dict[str, Grown]:
    """By volume."""
    return stored.volumes if (stored := read_record(subject, GROWN, _Growth)) else {}


def as_annotation(subject: Object, growth: dict[str, Grown]) -> dict[str, str]:
    return {GROWN: record(_Growth(growth), subject)}
