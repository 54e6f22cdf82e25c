"""Kubernetes quantities as whole bytes."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from tasks.runtime.errors import BadInput

# The Kubernetes package is slow to import, and reads forms that the API server refuses, such as 4K.
_QUANTITY = re.compile(
    r"\+?([0-9]{1,30}\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]{1,2})?"
)
_LOOSE = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([kmgtpe])i?b?", re.IGNORECASE)
_BINARY = [(2 ** (10 * power), f"{letter}i") for power, letter in enumerate("KMGTPE", 1)]
_DECIMAL = [(1000**power, letter) for power, letter in enumerate("kMGTPE", 1)]
_UNITS = {"m": Fraction(1, 1000), **{unit: Fraction(size) for size, unit in _BINARY + _DECIMAL}}


def parse_bytes(quantity: str | int) -> int:
    return _parsed(str(quantity).strip())


@lru_cache(maxsize=1024)  # a cluster has few sizes, and fractions are slow
def _parsed(text: str) -> int:
    if not (match := _QUANTITY.fullmatch(text)):
        loose = _LOOSE.fullmatch(text)
        advice = f"Write {loose[1]}{loose[2].upper()}i." if loose else "Write one like 20Gi."
        raise BadInput(f"{text!r} is not a Kubernetes quantity. {advice}")
    if match[2] in _UNITS:
        return math.ceil(Fraction(match[1]) * _UNITS[match[2]])
    return math.ceil(Fraction(text))


def format_bytes(count: int) -> str:
    """The shortest quantity that is exactly this many bytes."""
    exact = [f"{count // size}{unit}" for size, unit in _BINARY + _DECIMAL if count % size == 0]
    return min([*exact, str(count)], key=len)
