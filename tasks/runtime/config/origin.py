"""Where input came from, so that every refusal names its place and the next step."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from tasks.runtime.errors import BadInput
from tasks.runtime.values.text import printable

MIB = 1024 * 1024


class BadFile(BadInput):
    def __init__(self, message: str, cause: str = "", line: int | None = None) -> None:
        super().__init__(message)
        self.cause, self.line = cause, line


@dataclass(frozen=True)
class Origin:
    name: str
    advice: str = "Correct the file."

    def fault(self, cause: str, line: int | None = None, advice: str = "") -> BadInput:
        """`cause` follows the name, or the line and a colon. It must quote no credential."""
        place = self.name if line is None else f"{self.name}, line {line}:"
        return BadFile(printable(f"{place} {cause}. {advice or self.advice}"), cause, line)

    def cut_short(self) -> BadInput:
        return self.fault("is cut short")

    def too_large(self, limit: int, advice: str = "Split it up.") -> BadInput:
        return self.fault(f"is larger than the limit of {limit / MIB:g} MiB", advice=advice)

    def too_deep(self, line: int) -> BadInput:
        return self.fault("it nests deeper than any Kubernetes object", line)

    def check_plain(self, value: Any, line: int) -> None:
        """Refuse what could not be written as JSON again, which all later code relies on."""
        try:
            orjson.dumps(value)
        except orjson.JSONEncodeError as error:
            if "Recursion" in str(error):
                raise self.too_deep(line) from None
            raise self.fault(f"a value is out of JSON's range ({error})", line) from None


class Piece(NamedTuple):
    """A document, or one of its `items`. A document follows its items, and no longer has them."""

    value: Any
    line: int
    list_kind: str | None = None  # for an item: its list's kind, or "" if that comes later
