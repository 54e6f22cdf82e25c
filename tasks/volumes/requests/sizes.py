"""Sizes as people type them: `20Gi`, `+10Gi` or `+50%`."""

import math
import re
from fractions import Fraction

from tasks.runtime.errors import BadInput
from tasks.runtime.quantity import format_bytes, parse_bytes

_PERCENT = re.compile(r"\+([0-9]{1,6}(?:\.[0-9]{1,6})?)%")
_MIB = 2**20


def is_relative(text: str) -> bool:
    return text.startswith("+") or text.endswith("%")


def grown(base: int, text: str) -> str:
    """A percentage is rounded up to a whole Mi."""
    if match := _PERCENT.fullmatch(text):
        return format_bytes(math.ceil(base * (1 + Fraction(match[1]) / 100) / _MIB) * _MIB)
    if text.endswith("%"):
        raise BadInput(f"{text!r} is not a relative size. Write one like +50% or +10Gi.")
    return format_bytes(base + parse_bytes(text))
