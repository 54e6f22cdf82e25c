"""Reads one small YAML or JSON file whole. `manifests` reads Kubernetes objects."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import orjson

from tasks.runtime.config.origin import MIB as MIB
from tasks.runtime.config.origin import Origin
from tasks.runtime.errors import BadInput
from tasks.runtime.values.text import printable


def source_name(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else printable(str(path))


@contextmanager
def opened(path: str | Path) -> Iterator[IO[bytes]]:
    """A file, or standard input for `-`."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise cannot_read(path, error) from error


def cannot_read(path: str | Path, error: OSError) -> BadInput:
    return BadInput(f"Cannot read {source_name(path)}: {error.strerror}. Check the path.")


def is_larger(path: str | Path, limit: int) -> bool:
    """Known without reading, except for a pipe."""
    return str(path) != "-" and Path(path).stat().st_size > limit


def read_bytes(path: str | Path, limit: int) -> bytes:
    with opened(path) as file:
        if is_larger(path, limit) or len(data := file.read(limit + 1)) > limit:
            raise Origin(source_name(path)).too_large(limit)
    return data


def encoding_of(start: bytes, source: str) -> str:
    encoding = json.detect_encoding(start)
    if encoding not in ("utf-8", "utf-8-sig", "utf-16"):
        raise not_text(source, 1)
    return encoding


def not_text(source: str, line: int) -> BadInput:
    cause = "this is neither UTF-8 nor UTF-16 with its byte order mark, or it is cut short"
    return Origin(source).fault(cause, line, "Save it again as UTF-8.")


def decode(data: bytes, source: str) -> str:
    encoding = encoding_of(data, source)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        raise not_text(source, before.count("\n") + 1) from None


def without_marks(text: str) -> str:
    """Files that were joined have a byte order mark each, which YAML would take into a key."""
    return text.replace("\n\ufeff", "\n").removeprefix("\ufeff")


def parse(text: str, source: str) -> list[Any]:
    """Every document in JSON or YAML text, less the empty ones."""
    origin, text = Origin(source), without_marks(text)
    json_fault = None
    if text[:4096].lstrip()[:1] in ("{", "["):
        try:
            origin.check_plain(value := orjson.loads(text), 1)
            return [value]
        except orjson.JSONDecodeError as error:  # it may still be flow-style YAML
            json_fault = origin.fault(f"not valid JSON: {error.msg}", error.lineno)
    from tasks.runtime.config import yaml_parser  # late, so that JSON does not wait for it

    try:
        return [piece.value for piece in yaml_parser.pieces([text], origin, manifests=False)]
    except BadInput as error:
        raise json_fault or error from None


def read_text(path: str | Path, limit: int) -> str:
    return decode(read_bytes(path, limit), source_name(path))


def read_documents(path: str | Path, limit: int) -> list[Any]:
    return parse(read_text(path, limit), source_name(path))
