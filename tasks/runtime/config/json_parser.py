"""JSON values in a row, as `cat` and `jq` write them, with lists read an item at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tasks.runtime.config.origin import Origin, Piece
from tasks.runtime.errors import BadInput

_SPACE = re.compile(r"[ \t\r\n]*")
_BETWEEN_DOCUMENTS = re.compile(r"(?:[ \t\r\n\ufeff]++|---|#.*)*+")
_DECODER = json.JSONDecoder()


def pieces(chunks: Iterator[str], origin: Origin) -> Iterator[Piece]:
    window = _Window(chunks, origin)
    while first := window.peek(_BETWEEN_DOCUMENTS):
        if first == "{":
            yield from _items_then_object(window)
        elif first == "[":
            yield from _items(window, "List")
        else:
            yield window.piece()


def _items_then_object(window: "_Window") -> Iterator[Piece]:
    fields: dict[str, Any] = {}
    line = window.line
    for _ in window.members("}"):
        if window.peek() != '"':
            raise window.unexpected("a key in double quotes")
        key = window.piece().value
        window.take(":")
        if key == "items" and window.peek() == "[":
            yield from _items(window, str(fields.get("kind") or ""))
            fields[key] = []
        else:
            fields[key] = window.piece().value
    yield Piece(fields, line)


def _items(window: "_Window", list_kind: str) -> Iterator[Piece]:
    for _ in window.members("]"):
        yield window.piece(list_kind)


class _Window:
    """The part of the text that is being read. The whole may be too large to hold."""

    def __init__(self, chunks: Iterator[str], origin: Origin) -> None:
        self._chunks = chunks
        self._origin = origin
        self._text = ""
        self._position = 0
        self.line = 1

    def peek(self, skipped: re.Pattern[str] = _SPACE) -> str:
        """The next character that matters, or "" at the end."""
        while True:
            if match := skipped.match(self._text, self._position):
                self._move(match.end())
            if self._position < len(self._text) or not self._widen():
                return self._text[self._position : self._position + 1]

    def take(self, character: str) -> None:
        if self.peek() != character:
            raise self.unexpected(repr(character))
        self._position += 1

    def members(self, closing: str) -> Iterator[None]:
        """Step into a collection, and stop before each member for the caller to read it."""
        self._position += 1
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._position += 1
                yield
        self.take(closing)

    def piece(self, list_kind: str | None = None) -> Piece:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                if not self._widen():
                    raise self._invalid(error.msg.removesuffix(" at"), error.pos) from None
            except RecursionError:
                raise self._origin.too_deep(self.line) from None
            except ValueError:
                raise self._origin.fault("a number is too long", self.line) from None
            else:
                if end < len(self._text) or not self._widen():  # a number may go on
                    break
        piece = Piece(value, self.line, list_kind)
        self._origin.check_plain(value, self.line)
        self._move(end)
        return piece

    def unexpected(self, expected: str) -> BadInput:
        return self._invalid(f"Expecting {expected}", self._position)

    def _invalid(self, cause: str, position: int) -> BadInput:
        rest = self._text[position:].rstrip()
        if "\n" not in rest and not rest.endswith(("}", "]")):
            return self._origin.cut_short()
        self._move(position)
        return self._origin.fault(f"not valid JSON: {cause}", self.line)

    def _move(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position

    def _widen(self) -> bool:
        """Double what is unread, so that retrying a long value costs linear time."""
        parts, wanted = [], len(self._text) - self._position
        while wanted >= 0 and (chunk := next(self._chunks, None)) is not None:
            parts.append(chunk)
            wanted -= len(chunk)
        if parts:
            self._text, self._position = "".join([self._text[self._position :], *parts]), 0
        return bool(parts)
