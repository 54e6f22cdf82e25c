"""What the audit can find. A code keeps its meaning and its severity."""

import re
from enum import StrEnum
from typing import NamedTuple, Self

ALL = "all"


class Code(StrEnum):
    severity: str

    def __new__(cls, value: str, severity: str) -> Self:
        code = str.__new__(cls, value)
        code._value_, code.severity = value, severity
        return code

    NO_READY_ENDPOINTS = "no-ready-endpoints", "error"
    SLICES_UNUSABLE = "slices-unusable", "error"
    INTERNAL_LOCAL_DROP = "internal-local-drop", "error"
    EXTERNAL_BLACK_HOLE = "external-black-hole", "error"
    EXTERNAL_LOCAL_DROP = "external-local-drop", "warning"
    NO_SLICES = "no-slices", "warning"
    TERMINATING_FALLBACK = "terminating-fallback", "warning"
    AMBIGUOUS_DUPLICATE = "ambiguous-duplicate", "warning"
    HINTS_MISSING = "hints-missing", "warning"
    HINTS_IGNORED = "hints-ignored", "warning"
    ZONE_OVERLOAD = "zone-overload", "warning"
    NODE_WITHOUT_ZONE = "node-without-zone", "warning"
    NO_ENDPOINTS = "no-endpoints", "info"
    EXTERNAL_LOCAL_BALANCED = "external-local-balanced", "info"
    HINTS_FALLBACK = "hints-fallback", "info"
    UNKNOWN_SILENCE = "unknown-silence", "info"


class Problem(NamedTuple):
    code: Code
    message: str


def silenced_codes(annotation: str) -> set[str]:
    return set(re.findall(r"""[^\s,;\[\]"']+""", annotation.lower().replace("*", ALL)))


def is_silenced(code: Code, annotation: str) -> bool:
    return bool(annotation) and not silenced_codes(annotation).isdisjoint((code.value, ALL))
