"""What YAML's scalars mean to kubectl, whose dialect is neither YAML 1.1 nor 1.2."""

import base64
import math
import re
from typing import Any

import yaml

TAG = "tag:yaml.org,2002:"

_WORDS: dict[str, Any] = {
    spelling: value
    for value, words in (
        (True, ("y", "yes", "true", "on")),
        (False, ("n", "no", "false", "off")),
        (None, ("", "~", "null")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|(?P<octal>0[oO]?[0-7]+)|0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LOOSE_UNDERSCORE = re.compile(r"(?<![0-9])_|_(?![0-9])")
_TYPES: dict[str, Any] = {"bool": bool, "int": int, "float": int | float, "null": type(None)}
_LONGEST_NUMBER = 400


class BadValue(Exception):
    """The parser adds the line."""


def scalar(event: yaml.ScalarEvent) -> Any:
    if event.implicit[0]:  # it has neither quotes nor a tag
        return _plain(event.value)
    name = (event.tag or "str").removeprefix(TAG)
    if name == "binary":
        try:
            return base64.b64decode(event.value).decode(errors="replace")
        except ValueError:
            raise BadValue("the value is not base64") from None
    if name not in _TYPES:
        return event.value
    value = _plain(event.value)
    if not isinstance(value, _TYPES[name]) or isinstance(value, bool) != (name == "bool"):
        raise BadValue(f"the value is no {name}")
    return value


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    if text.isascii() and text.isdigit() and text[0] != "0" and len(text) < 19:  # most numbers
        return int(text)
    if _NOT_FINITE.fullmatch(text):
        raise BadValue(f"JSON has no {text}")
    if text[0] == "." and _LOOSE_UNDERSCORE.search(text):
        return text
    digits = text.replace("_", "")
    match = _INTEGER.fullmatch(digits)
    if match and -(2**63) <= (whole := int(digits, 8 if match["octal"] else 0)) < 2**64:
        return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text
