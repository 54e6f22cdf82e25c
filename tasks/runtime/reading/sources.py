"""Finds the files behind a path: a file, a folder, `.gz`, `.tar.gz`, or `-` for standard input."""

import gzip
import io
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

from tasks.runtime.config import documents
from tasks.runtime.config.origin import Origin

_SUFFIXES = (".json", ".yaml", ".yml")
_GZIP_MAGIC = b"\x1f\x8b"
_TAR_MAGIC = slice(257, 262)
_SMALLER = "Split it up, or dump fewer namespaces at a time."


@dataclass(frozen=True)
class Source:
    """Unpacked content, which can be read until the next source is asked for."""

    origin: Origin
    stream: io.BufferedReader
    named: bool  # by the user, and not merely found in a folder or an archive


def sources(path: str | Path, limit: int, advice: str, *, named: bool) -> Iterator[Source]:
    """`limit` holds for each file once unpacked, and for an archive as a whole."""
    origin = Origin(documents.source_name(path), advice)
    with documents.opened(path) as file:
        if documents.is_larger(path, limit):
            raise origin.too_large(limit, _SMALLER)
        stream = _unpacked(file, _Budget(origin, limit))
        if stream.peek()[_TAR_MAGIC] == b"ustar":
            yield from _members(stream, _Budget(origin, limit))
        else:
            yield Source(origin, stream, named)


def _is_wanted(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") and name != ".."


def files_in(folder: Path, is_excluded: Callable[[Path], bool]) -> Iterator[Path]:
    def refuse(error: OSError) -> NoReturn:
        raise documents.cannot_read(error.filename, error)

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(
            n for n in folders if not (_is_hidden(n) or is_excluded(Path(parent, n)))
        )
        for name in sorted(files):
            path, is_wanted = Path(parent, name), _is_wanted(name) or name == "Kustomization"
            if is_wanted and not (_is_hidden(name) or is_excluded(path)) and path.is_file():
                yield path


def _members(stream: io.BufferedReader, budget: "_Budget") -> Iterator[Source]:
    """Nothing is written to disk, and links are not followed."""
    try:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                path = PurePosixPath(member.name)
                if (
                    member.isfile()
                    and _is_wanted(path.name)
                    and not any(map(_is_hidden, path.parts))
                ):
                    name = documents.source_name(f"{budget.origin.name}:{path}")
                    content = _unpacked(archive.extractfile(member), budget)
                    yield Source(Origin(name, budget.origin.advice), content, named=False)
    except (tarfile.TarError, ValueError):
        raise budget.origin.fault("is a damaged archive, or is cut short") from None
    while stream.read(io.DEFAULT_BUFFER_SIZE):  # gzip's checksum comes last
        pass


@dataclass
class _Budget:
    origin: Origin
    limit: int
    spent: int = 0


def _unpacked(file: Any, budget: _Budget) -> io.BufferedReader:
    stream: Any = io.BufferedReader(_Counted(file, _Budget(budget.origin, budget.limit)))
    if stream.peek().startswith(_GZIP_MAGIC):
        stream = gzip.GzipFile(fileobj=stream)
    return io.BufferedReader(_Counted(stream, budget))


class _Counted(io.RawIOBase):
    """Stops at the limit. Its reads are full, so that a peek sees enough even of a pipe."""

    def __init__(self, file: Any, budget: _Budget) -> None:
        self._file = file
        self._budget = budget

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        budget = self._budget
        try:
            count: int = self._file.readinto(buffer)
        except (OSError, EOFError, zlib.error, tarfile.TarError):
            raise budget.origin.fault("is damaged, or is cut short") from None
        budget.spent += count
        if budget.spent > budget.limit:
            raise budget.origin.too_large(budget.limit, _SMALLER)
        return count
