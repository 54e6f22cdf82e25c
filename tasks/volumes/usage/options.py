"""The annotations that switch growth on, and the one that records it."""

import re
from collections.abc import Mapping
from typing import Any

import orjson
from pydantic import TypeAdapter

from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.objects import Object, annotations_of, uid_of
from tasks.runtime.quantity import parse_bytes
from tasks.volumes.annotations import FORMAT, option_key, size_limit
from tasks.volumes.usage.rules import Grown, Policy

GROWN = "kubetend.io/grown-on-usage"

_PERCENT = re.compile(r"([0-9]{1,4}(?:\.[0-9]{1,4})?) ?%")
_GROWN = TypeAdapter(dict[str, Grown])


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


def growth_of(subject: Object) -> dict[str, Grown]:
    """By volume. Empty also for an annotation that was mangled, or copied from another object."""
    try:
        stored = orjson.loads(annotations_of(subject)[GROWN])
        if stored["v"] > FORMAT:
            raise Refused(f"Its annotation {GROWN} is from a newer kubetend. Upgrade this one.")
        return _GROWN.validate_python(stored["volumes"]) if stored["uid"] == uid_of(subject) else {}
    except (KeyError, TypeError, ValueError):
        return {}


def as_annotation(subject: Object, growth: Mapping[str, Grown]) -> dict[str, str]:
    stored = {"v": FORMAT, "uid": uid_of(subject), "volumes": growth}
    return {GROWN: orjson.dumps(stored).decode()}
