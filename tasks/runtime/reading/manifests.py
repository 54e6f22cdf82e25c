"""The one reader of Kubernetes objects: manifests, and whatever kubectl printed."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from tasks.runtime.config import documents, json_parser, yaml_parser
from tasks.runtime.config.origin import MIB, Origin, Piece
from tasks.runtime.errors import BadInput
from tasks.runtime.reading.sources import Source, sources
from tasks.runtime.values.objects import Object, dig

LIMIT = 4096 * MIB  # for each file or archive, once unpacked
OBJECT_LIMIT = 256 * MIB  # for one document, or one item of a list, which is held whole

_CHUNK = MIB
_IS_TABLE = "is kubectl's table or text output, not JSON or YAML"
_TABLE = re.compile(
    r"(NAME|NAMESPACE) {2,}[A-Z]|(node|service|endpointslice\S*)/\S+\s|Name: {2,}\S"
)
_COMPLAINT = re.compile(
    r"error: |Error from server|Warning: |No resources found|The connection to|[EW]\d{4} "
)
_SERVED_GROUP = re.compile(r"((apps|batch|policy|(?!.*config\.)[a-z.]+\.k8s\.io)/)?v1")
_JSON_START = re.compile(r'\{\s*("|$)|\[\s*(\{|$)')
_LOGS_START = re.compile(r"^==== START logs for container ", re.MULTILINE)
_LOGS_END = re.compile(r"==== END logs for container \S+ of pod \S+ ====")


class Found(NamedTuple):
    obj: Object  # it has a `kind`, even if only its list named it
    source: str  # the file; `archive:member` for one in an archive
    line: int  # where the object begins


class ObjectReader:
    """Yields objects one at a time, so that a large dump is never in memory whole.

    A fault raises BadInput, which ends with `advice`, possibly after objects have been yielded.
    """

    def __init__(self, advice: str = "Correct the file.") -> None:
        self._advice = advice
        self.listed_kinds: set[str] = set()  # of typed lists, which count even when empty
        self.has_read = False  # an object, or a list

    def read(self, path: str | Path, *, named: bool = True) -> Iterator[Found]:
        """One file or archive. Unless the user has named it, it may hold anything else."""
        for source in sources(path, LIMIT, self._advice, named=named):
            for found in self._objects(source):
                self.has_read = True
                if found:
                    yield found

    def _objects(self, source: Source) -> Iterator[Found | None]:
        """Each object, and None for each list."""
        waiting: list[Piece] = []  # items whose kind only their list will tell
        for piece in _pieces(source):
            value, line, list_kind = piece
            if list_kind is None:
                if source.named or _resembles_object(value, source.origin, line):
                    yield from self._flatten(value, "", source.origin, line, waiting)
                waiting = []
            elif not list_kind.endswith("List") and not _kind(value):
                waiting.append(piece)
            elif source.named or list_kind not in ("List", "") or _has_kind_and_body(value):
                yield from self._flatten(value, list_kind.removesuffix("List"), source.origin, line)

    def _flatten(
        self, value: Any, implied: str, origin: Origin, line: int, items: Iterable[Piece] = ()
    ) -> Iterator[Found | None]:
        if isinstance(value, list):
            for item in value:
                yield from self._flatten(item, implied, origin, line)
            return
        if not isinstance(value, dict):
            raise origin.fault(
                "it holds something other than Kubernetes objects, or is cut short", line
            )
        kind = _kind(value) or implied
        if kind == "Table":
            raise origin.fault(_IS_TABLE)
        if "items" in value and kind.endswith("List"):
            if dig(value, "metadata", "continue"):
                raise origin.fault("holds only one page of a longer list")
            if implied := kind.removesuffix("List"):
                self.listed_kinds.add(implied)
            yield None
            for item in chain(items, [Piece(value["items"] or [], line)]):
                yield from self._flatten(item.value, implied, origin, item.line)
        elif "items" in value and "List".startswith(kind):  # kubectl prints it after the items
            raise origin.cut_short()
        elif not kind:
            raise origin.fault("an object has no kind, or is cut short", line)
        else:
            if items:  # no list after all
                value["items"] = [item.value for item in items]
            value["kind"] = kind
            yield Found(value, origin.name, line)


def _kind(value: Any) -> str:
    kind = value.get("kind") if isinstance(value, dict) else None
    return kind if isinstance(kind, str) else ""


def _has_kind_and_body(value: Any) -> bool:
    kind = _kind(value)
    return bool(kind and (isinstance(value.get("metadata"), dict) or kind.endswith("List")))


def _resembles_object(value: Any, origin: Origin, line: int) -> bool:
    """A folder may also hold a chart's values, a CI file and the like."""
    if not isinstance(value, dict) or _has_kind_and_body(value):
        return isinstance(value, dict)
    if _SERVED_GROUP.fullmatch(str(value.get("apiVersion"))) and value.keys() & {
        "metadata",
        "spec",
    }:
        raise origin.fault(f"an object has no {'metadata' if _kind(value) else 'kind'}", line)
    if len(value) == 1 and _has_kind_and_body(inner := next(iter(value.values()))):
        raise origin.fault(f"its {inner['kind']} is nested under a stray key", line)
    return False


def _pieces(source: Source) -> Iterable[Piece]:
    origin, chunks = source.origin, _text(source)
    first, second = next(chunks, ""), next(chunks, None)
    start = first[:4096].lstrip()
    if source.named and _TABLE.match(start):
        raise origin.fault(_IS_TABLE)
    if _COMPLAINT.match(start):
        raise origin.fault("begins with an error or warning from kubectl, not with its output")
    text = chain([first, second or ""], chunks)
    as_yaml = partial(yaml_parser.pieces, manifests=True)
    if not _JSON_START.match(start):
        return _limited(as_yaml, text, origin)
    if second is not None:
        return _limited(json_parser.pieces, text, origin)
    try:
        return list(json_parser.pieces(text, origin))
    except BadInput as fault:  # as for kubectl, a small file may still be flow-style YAML
        try:
            return list(as_yaml([first], origin))
        except BadInput:
            raise fault from None


def _limited(
    parse: Callable[[Iterator[str], Origin], Iterator[Piece]], text: Iterator[str], origin: Origin
) -> Iterator[Piece]:
    """Refuses text that goes on too long with no object ending."""
    size = 0

    def counted() -> Iterator[str]:
        nonlocal size
        for chunk in text:
            if (size := size + len(chunk)) > OBJECT_LIMIT:
                cause = (
                    f"holds one value that is larger than the limit of {OBJECT_LIMIT // MIB} MiB"
                )
                raise origin.fault(cause, advice="Give the objects as documents, or in one List.")
            yield chunk

    for piece in parse(counted(), origin):
        size = 0
        yield piece


def _text(source: Source) -> Iterator[str]:
    """Chunks of whole lines. The logs in `kubectl cluster-info dump` become blank lines."""
    name, line = source.origin.name, 1
    encoding = documents.encoding_of(source.stream.peek(), name)
    # Logs may hold any bytes, so bad ones are marked here, and refused once the logs are gone.
    file = io.TextIOWrapper(source.stream, encoding, "surrogateescape", newline="")
    logs = _Logs()
    try:
        while chunk := file.read(_CHUNK) + file.readline(_CHUNK):
            chunk = documents.without_marks(logs.blanked(chunk))
            chunk.encode()
            yield chunk
            line += chunk.count("\n")
    except UnicodeEncodeError as error:
        raise documents.not_text(name, line + chunk.count("\n", 0, error.start)) from None
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        raise documents.not_text(name, line + before.count("\n")) from None
    if logs.inside:
        raise source.origin.cut_short()


class _Logs:
    inside = False

    def blanked(self, chunk: str) -> str:
        if not self.inside and "==== START" not in chunk:
            return chunk
        kept, position = [], 0
        while position < len(chunk):
            mark = (_LOGS_END if self.inside else _LOGS_START).search(chunk, position)
            end = len(chunk) if not mark else mark.end() if self.inside else mark.start()
            part, position = chunk[position:end], end
            kept.append("\n" * part.count("\n") if self.inside else part)
            self.inside ^= bool(mark)
        return "".join(kept)
