"""YAML as plain JSON values, with limits on depth and on what aliases expand to.

The syntax is libyaml's, of which kubectl's parser is a port. Values are built straight from its
events, since PyYAML's graph of nodes takes twice the time and fifty times the text's size.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import orjson
import yaml
from yaml import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from tasks.runtime.config import kubectl_values, strict_values
from tasks.runtime.config.kubectl_values import TAG, BadValue
from tasks.runtime.config.origin import MIB, Origin, Piece

_MAX_DEPTH = 100
_MOST_TEXTS = 10_000
# What aliases may add, in characters: this much and so many for each one written, up to a cap.
_FREE_ALIASED, _ALIASED_PER_WRITTEN, _MAX_ALIASED = MIB, 100, 64 * MIB
_STRAY_CHARACTER = " (indent with spaces, not tabs; leave out ``` lines; quote a leading @ or %)"
_NO_KEY = "a key must be text (is this a template that is not rendered?)"

Event = Any  # the parser's have no types


def pieces(chunks: Iterable[str], origin: Origin, *, manifests: bool) -> Iterator[Piece]:
    """Every document, less the empty ones. Errors never quote a line: it may hold a credential.

    Manifests are read as kubectl reads them, and lists an item at a time. The rest is stricter.
    """
    text = _Text(iter(chunks), manifests)
    try:
        for piece in _Builder(text, origin, manifests).pieces():
            if piece.value is not None or piece.list_kind is not None:
                yield piece
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if "any token" in cause:
            cause += _STRAY_CHARACTER
        elif manifests and text.ends_at(line):
            cause += ". It may be cut short"
        raise origin.fault(f"not valid YAML: {cause}", line) from None
    except yaml.reader.ReaderError as error:
        line = text.line_of(error.position)
        raise origin.fault(f"not valid YAML: {error.reason}", line) from None
    except UnicodeError:
        raise origin.fault("holds a character that is not Unicode") from None


class _Text:
    """The file that libyaml reads. It holds one chunk, since the whole may be too large."""

    def __init__(self, chunks: Iterator[str], manifests: bool) -> None:
        self._chunks = filter(None, chunks)
        self._manifests = manifests
        self._chunk = b"\n"  # stands for the start of the first line
        self._bytes_before = self._lines_before = -1

    def read(self, _size: int = 0) -> bytes:
        if chunk := next(self._chunks, "").encode():
            if self._manifests:  # kubectl takes `---#` for a separator and a comment
                chunk = (self._chunk[-1:] + chunk).replace(b"\n---#", b"\n--- #")[1:]
            self._bytes_before += len(self._chunk)
            self._lines_before += self._chunk.count(b"\n")
            self._chunk = chunk
        return chunk

    def line_of(self, position: int) -> int:
        return self._lines_before + self._chunk[: position - self._bytes_before].count(b"\n") + 1

    def ends_at(self, line: int) -> bool:
        return line >= self._lines_before + self._chunk.count(b"\n") and not self.read()


class _Builder:
    def __init__(self, text: _Text, origin: Origin, manifests: bool) -> None:
        self._next: Callable[[], Event] = yaml.CBaseLoader(text).get_event
        self._origin = origin
        self._manifests = manifests
        self._scalar = kubectl_values.scalar if manifests else strict_values.scalar
        # Words that were text without quotes, and so are with them too.
        self._texts: dict[str, str] = {}
        # By name: the first event, the value, and the size in characters once expanded.
        self._anchors: dict[str, tuple[Event, Any, int]] = {}
        self._aliased = 0
        self._has_alias = False  # since the last piece
        self._end: Event = None  # of the collection that ended last

    def pieces(self) -> Iterator[Piece]:
        self._next()
        while type(self._next()) is yaml.DocumentStartEvent:
            self._anchors.clear()
            event = self._next()
            if self._can_split(event, SequenceStartEvent):
                yield from self._items("List")
            elif self._can_split(event, MappingStartEvent):
                yield from self._items_then_mapping(event)
            else:
                yield self._piece(self._value(event, 0), event)
            self._next()

    def _can_split(self, event: Event, kind: Event) -> bool:
        """Not if an alias may need the whole of it."""
        return self._manifests and isinstance(event, kind) and not event.anchor

    def _items(self, list_kind: str) -> Iterator[Piece]:
        while type(event := self._next()) is not SequenceEndEvent:
            yield self._piece(self._value(event, 0), event, list_kind)

    def _items_then_mapping(self, start: Event) -> Iterator[Piece]:
        mapping: dict[str, Any] = {}
        kinds, has_alias = 0, False
        while type(event := self._next()) is not MappingEndEvent:
            key, first, last = self._key(event, 0), self._next(), event
            kinds += key == "kind"
            if key == "items" and self._can_split(first, SequenceStartEvent):
                has_alias |= self._has_alias
                yield from self._items(str(mapping.get("kind") or ""))
                mapping[key] = []
            elif key is None:
                mapping |= _merged(self._value(first, 0), event)
            else:
                mapping[key] = self._value(first, 0)
        if kinds > 1:  # kubectl would lose an object
            raise _invalid(last, "the key 'kind' appears twice. Is a `---` missing?")
        self._has_alias |= has_alias
        yield self._piece(mapping, start)

    def _piece(self, value: Any, start: Event, list_kind: str | None = None) -> Piece:
        is_alias = isinstance(start, AliasEvent)
        written = self._anchors[str(start.anchor)][0] if is_alias else start
        line = written.start_mark.line + 1
        self._origin.check_plain(value, line)
        if self._has_alias and self._manifests:  # so that no two places share a value
            value, self._has_alias = orjson.loads(orjson.dumps(value)), False
        return Piece(value, line, list_kind)

    def _value(self, event: Event, depth: int) -> Any:
        kind, anchor = type(event), event.anchor
        if kind is AliasEvent:
            return self._follow(event)[1]
        before = self._aliased
        if anchor:  # it has no size until it ends, and an alias inside would expand for ever
            self._anchors[anchor] = event, None, _MAX_ALIASED + 1
        if kind is ScalarEvent:
            value, self._end = self._read(self._scalar, event), event
        elif depth >= _MAX_DEPTH:
            raise self._origin.too_deep(event.start_mark.line + 1)
        else:
            if event.tag and not self._manifests:
                self._read(strict_values.check_collection, event)
            value = (self._mapping if kind is MappingStartEvent else self._sequence)(depth + 1)
        if anchor and self._anchors[anchor][0] is event:  # unless it was defined again inside
            written = self._end.end_mark.index - event.start_mark.index
            self._anchors[anchor] = event, value, written + self._aliased - before
        return value

    def _sequence(self, depth: int) -> list[Any]:
        values = []
        while type(event := self._next()) is not SequenceEndEvent:
            values.append(self._value(event, depth))
        self._end = event
        return values

    def _mapping(self, depth: int) -> dict[str, Any]:
        """Most of a file is words in mappings, so those that are known take no further call."""
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        next_event, is_strict, texts = self._next, not self._manifests, self._texts
        while (kind := type(event := next_event())) is not MappingEndEvent:
            is_bare = kind is ScalarEvent and not (event.anchor or event.tag)
            key = (is_bare and texts.get(event.value)) or self._key(event, depth)
            if is_strict and key in mapping:
                raise _invalid(event, f"the key {key!r} appears twice")
            first = next_event()
            is_bare = type(first) is ScalarEvent and not (first.anchor or first.tag)
            value = (is_bare and texts.get(first.value)) or self._value(first, depth)
            if key is not None:
                mapping[key] = value
            else:  # for kubectl the last one wins, even if it is a merge
                (merged if is_strict else mapping).update(_merged(value, event))
        self._end = event
        return merged | mapping if merged else mapping

    def _key(self, event: Event, depth: int) -> str | None:
        """None for a merge."""
        if type(event) is AliasEvent:
            event = self._follow(event)[0]
        elif event.anchor:
            self._value(event, depth)
        if type(event) is not ScalarEvent:
            raise _invalid(event, _NO_KEY)
        if event.value == "<<" and (event.implicit[0] or event.tag == f"{TAG}merge"):
            return None
        key = self._read(self._scalar, event) if self._manifests else event.value
        if key is None:
            raise _invalid(event, _NO_KEY)
        return key if isinstance(key, str) else str(key).lower()

    def _follow(self, alias: Event) -> tuple[Event, Any]:
        if alias.anchor not in self._anchors:
            raise _invalid(alias, f"found undefined alias {alias.anchor!r}")
        event, value, size = self._anchors[alias.anchor]
        self._aliased += size
        self._has_alias = True
        allowed = _FREE_ALIASED + alias.start_mark.index * _ALIASED_PER_WRITTEN
        if self._aliased > min(allowed, _MAX_ALIASED):
            line, advice = alias.start_mark.line + 1, "Write the values out."
            raise self._origin.fault("its YAML aliases expand too far", line, advice)
        return event, value

    def _read(self, read: Callable[[Event], Any], event: Event) -> Any:
        try:
            value = read(event)
        except BadValue as error:
            raise _invalid(event, str(error)) from None
        if type(value) is str and event.implicit[0] and value != "<<":
            if len(self._texts) > _MOST_TEXTS:
                self._texts.clear()
            self._texts[value] = value
        return value


def _merged(value: Any, key: Event) -> dict[str, Any]:
    """Of several mappings, the first one wins."""
    merged: dict[str, Any] = {}
    for each in reversed(value) if isinstance(value, list) else [value]:
        if not isinstance(each, dict):
            raise _invalid(key, "only mappings can be merged")
        merged |= each
    return merged


def _invalid(event: Event, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
