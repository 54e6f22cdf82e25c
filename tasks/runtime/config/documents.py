"""Reads YAML and JSON files as people really save them."""

import codecs
import sys
from pathlib import Path
from typing import Any

import orjson
import yaml

from tasks.runtime.errors import BadInput

MIB = 1024 * 1024
_MAX_DEPTH = 100
_MAX_ALIAS_GROWTH = 100
_ALWAYS_ALLOWED_NODES = 100_000
_MAX_ALIASED_NODES = 10_000_000
_STRAY_CHARACTER = " (indent with spaces, not tabs; leave out ``` lines; quote a leading @ or %)"

# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Keeps dates as text, as JSON does, and refuses a key that would replace another."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)


def source_name(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read_bytes(path: str | Path, limit: int) -> bytes:
    """The content of a file, or of standard input for `-`, if it is at most `limit` bytes."""
    too_large = BadInput(
        f"{source_name(path)} is larger than the limit of {limit / MIB:g} MiB. Split it up."
    )
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(limit + 1)
        elif Path(path).stat().st_size > limit:
            raise too_large
        else:
            with Path(path).open("rb") as file:
                data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > limit:
        raise too_large
    return data


def decode(data: bytes, source: str) -> str:
    """Text from UTF-8, UTF-16 or UTF-32, with or without a mark, or from Windows-1252."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    for candidate in [encoding] if encoding else ["utf-8", "cp1252"]:
        try:
            text = data.decode(candidate)
        except UnicodeDecodeError:
            continue
        # Joined files carry a mark each, and DOS tools end a file with Ctrl-Z.
        return text.replace("\ufeff", "").removesuffix("\x1a")
    raise BadInput(f"{source} is not text, or is cut short. Save it again as UTF-8.")


def parse(text: str, source: str) -> list[Any]:
    """Every document in JSON or YAML text, less the empty ones."""
    json_error = None
    if text[:4096].lstrip()[:1] in ("{", "["):
        try:
            return [orjson.loads(text)]
        except orjson.JSONDecodeError as error:
            json_error = error  # it may still be flow-style YAML, or JSON with comments
    try:
        _check_expansion(text, source)
        return [doc for doc in yaml.load_all(text, _Loader) if doc is not None]
    except (yaml.YAMLError, ValueError) as error:
        raise BadInput(f"{source}{_describe(json_error or error)}. Correct the file.") from None


def read_documents(path: str | Path, limit: int) -> list[Any]:
    source = source_name(path)
    return parse(decode(read_bytes(path, limit), source), source)


def _describe(error: Exception) -> str:
    """Position and cause without the offending line, which may hold a credential."""
    if isinstance(error, orjson.JSONDecodeError):
        return f", line {error.lineno}: not valid JSON: {error.msg}"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        hint = _STRAY_CHARACTER if "any token" in str(error.problem) else ""
        return f", line {error.problem_mark.line + 1}: not valid YAML: {error.problem}{hint}"
    return f": not valid YAML: {str(error).splitlines()[0]}"


def _check_expansion(text: str, source: str) -> None:
    """Refuse deep nesting and alias bombs from the event stream, before anything is built."""
    expanded = 0
    anchors: dict[str, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    for written, event in enumerate(yaml.parse(text, _Loader), 1):
        expanded += 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, expanded))
            if event.anchor:
                anchors[event.anchor] = _MAX_ALIASED_NODES + 1  # inside itself, it never ends
            if len(open_nodes) > _MAX_DEPTH:
                raise BadInput(f"{source} nests deeper than {_MAX_DEPTH} levels. Flatten it.")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            if anchor:
                anchors[anchor] = expanded - start
        elif isinstance(event, yaml.AliasEvent):
            expanded += anchors.get(event.anchor or "", 0)
            allowed = min(_ALWAYS_ALLOWED_NODES + written * _MAX_ALIAS_GROWTH, _MAX_ALIASED_NODES)
            if expanded - written > allowed:
                raise BadInput(f"{source}: its YAML aliases expand too far. Write the values out.")
