"""YAML as plain JSON values, with limits on depth and on what aliases expand to."""

from collections.abc import Iterator
from typing import Any

import yaml
from yaml.composer import Composer

from tasks.runtime.config.origin import MIB, Origin, Piece

_MAX_DEPTH = 100
# What aliases may add, in characters: this much and so many for each one written, up to a cap.
_FREE_ALIASED, _ALIASED_PER_WRITTEN, _MAX_ALIASED = MIB, 100, 64 * MIB
_LONGEST_NUMBER = 100
_TAG = "tag:yaml.org,2002:"
_STRAY_CHARACTER = " (indent with spaces, not tabs; leave out ``` lines; quote a leading @ or %)"


def pieces(text: str, origin: Origin, *, split_lists: bool) -> Iterator[Piece]:
    """Every document, less the empty ones. Errors never quote a line: it may hold a credential."""
    try:
        for piece in _Loader(text, origin).pieces(split_lists):
            if piece.value is not None or piece.list_kind is not None:
                origin.check_plain(piece.value, piece.line)
                yield piece
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if "any token" in cause:
            cause += _STRAY_CHARACTER
        elif split_lists and line >= text.count("\n"):
            cause += ". It may be cut short"
        raise origin.fault(f"not valid YAML: {cause}", line) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise origin.fault(f"not valid YAML: {error.reason}", line) from None
    except UnicodeError:
        raise origin.fault("holds a character that is not Unicode") from None
    except RecursionError:  # a long chain of merged aliases
        raise origin.too_deep(1) from None


class _Loader(Composer, yaml.CSafeLoader):
    """libyaml's parser under PyYAML's composer, which can be asked for one node at a time.

    The graph of a whole document is fifty times the size of its text.
    """

    def __init__(self, text: str, origin: Origin) -> None:
        yaml.CSafeLoader.__init__(self, text)
        self._origin = origin
        self._depth = 0
        self._aliased = 0
        self._sizes: dict[str, int] = {}

    def pieces(self, split_lists: bool) -> Iterator[Piece]:
        events: Any = self  # the parser's methods have no types
        events.get_event()
        while isinstance(events.get_event(), yaml.DocumentStartEvent):
            self.anchors, self._sizes = {}, {}
            if split_lists and self._enter(yaml.SequenceStartEvent):
                yield from self._items("List")
            elif split_lists and (start := self._enter(yaml.MappingStartEvent)):
                yield from self._items_then_mapping(start.start_mark)
            else:
                yield self._piece(self.compose_node(None, None))
            events.get_event()

    def _enter(self: Any, kind: type[yaml.NodeEvent]) -> Any:
        """Step into a collection, unless an alias may need the whole of it."""
        event = self.peek_event()
        return self.get_event() if isinstance(event, kind) and not event.anchor else None

    def _items(self: Any, list_kind: str) -> Iterator[Piece]:
        while not self.check_event(yaml.SequenceEndEvent):
            yield self._piece(self.compose_node(None, None), list_kind)
        self.get_event()

    def _items_then_mapping(self: Any, mark: yaml.Mark) -> Iterator[Piece]:
        node, kind = yaml.MappingNode(f"{_TAG}map", [], mark), ""
        while not self.check_event(yaml.MappingEndEvent):
            key = self.compose_node(None, None)
            if key.value == "items" and self._enter(yaml.SequenceStartEvent):
                yield from self._items(kind)
                value = yaml.SequenceNode(f"{_TAG}seq", [])
            else:
                value = self.compose_node(None, None)
            if key.value == "kind" and isinstance(value, yaml.ScalarNode):
                kind = value.value
            node.value.append((key, value))
        self.get_event()
        yield self._piece(_with_plain_keys(node))

    def _piece(self: Any, node: yaml.Node, list_kind: str | None = None) -> Piece:
        return Piece(self.construct_document(node), node.start_mark.line + 1, list_kind)

    def compose_node(self: Any, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if not event.anchor and type(event) is yaml.ScalarEvent:  # most nodes, so the short way
            return self.compose_scalar_node(None)
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise self._origin.too_deep(event.start_mark.line + 1)
        before = self._aliased
        node = Composer.compose_node(self, parent, index)
        self._depth -= 1
        if type(event) is yaml.AliasEvent:
            self._count_alias(event)
        elif event.anchor:
            written = node.end_mark.index - event.start_mark.index
            self._sizes[event.anchor] = written + self._aliased - before
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        return _with_plain_keys(super().compose_mapping_node(anchor))

    def _count_alias(self, event: Any) -> None:
        # An anchor has no size until it ends, and an alias inside it would expand for ever.
        self._aliased += self._sizes.get(event.anchor, _MAX_ALIASED + 1)
        allowed = _FREE_ALIASED + event.start_mark.index * _ALIASED_PER_WRITTEN
        if self._aliased > min(allowed, _MAX_ALIASED):
            raise self._origin.fault(
                "its YAML aliases expand too far",
                event.start_mark.line + 1,
                "Write the values out.",
            )


def _with_plain_keys(node: yaml.MappingNode) -> yaml.MappingNode:
    """Keys are text, as in JSON, and none may replace another."""
    seen = set()
    for index, (key, value) in enumerate(node.value):
        if not isinstance(key, yaml.ScalarNode):
            raise _invalid(key, "a key must be text (is this a template that is not rendered?)")
        if key.tag == f"{_TAG}merge":
            continue
        if key.value in seen:
            raise _invalid(key, f"the key {key.value!r} appears twice")
        seen.add(key.value)
        if key.tag != f"{_TAG}str":
            node.value[index] = yaml.ScalarNode(f"{_TAG}str", key.value), value
    return node


def _construct_text(loader: _Loader, node: yaml.ScalarNode) -> Any:
    return loader.construct_scalar(node)


def _construct_number_or_bool(loader: _Loader, node: yaml.ScalarNode) -> Any:
    text = loader.construct_scalar(node)
    if ":" in text or len(text) > _LONGEST_NUMBER:  # kubectl has no base 60, and no such number
        return text
    try:
        return yaml.SafeLoader.yaml_constructors[node.tag](loader, node)
    except (LookupError, ValueError):
        raise _invalid(node, f"the value is no {node.tag.removeprefix(_TAG)}") from None


def _refuse_tag(_loader: _Loader, node: yaml.Node) -> None:
    raise _invalid(node, f"the tag {node.tag.replace(_TAG, '!!')} has no meaning in JSON")


def _invalid(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


for _name in ("bool", "int", "float"):
    _Loader.add_constructor(_TAG + _name, _construct_number_or_bool)
for _name in ("timestamp", "value", "merge"):  # a date, `=` and `<<` are text
    _Loader.add_constructor(_TAG + _name, _construct_text)
for _name in ("binary", "set", "omap", "pairs"):
    _Loader.add_constructor(_TAG + _name, _refuse_tag)
