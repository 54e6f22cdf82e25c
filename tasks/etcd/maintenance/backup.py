"""Saves snapshots. One holds every Secret, so only its owner may read it. None is ever replaced."""

import glob
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from math import inf
from pathlib import Path
from typing import Any

from tasks.etcd import checks
from tasks.etcd.checks import ask_all
from tasks.etcd.client import etcd_pb2 as pb
from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import NoAnswer, TimedOut
from tasks.etcd.client.grpc import Connection
from tasks.etcd.health import divergence
from tasks.etcd.health.membership import Membership
from tasks.etcd.model import Endpoint
from tasks.etcd.settings import Cluster
from tasks.runtime.errors import Refused
from tasks.runtime.values import clock
from tasks.runtime.values.text import format_size

_DIGEST = hashlib.sha256().digest_size
_LONGEST_SILENCE = 30.0


@dataclass(frozen=True)
class Saved:
    path: Path
    size: int
    source: Endpoint

    def __str__(self) -> str:
        return f"saved {self.path} ({format_size(self.size)}, verified)"


@dataclass(frozen=True)
class File:
    """A name that the user gave. If it is taken, the snapshot goes beside it, with the date."""

    path: Path

    def next_path(self) -> Path:
        return _dated(self.path) if os.path.lexists(self.path) else self.path

    def note_saved(self, path: Path) -> None:
        pass

    def note_repaired(self) -> None:
        pass


@dataclass(frozen=True)
class Folder:
    """Dated files, of which `keep` stay.

    Each attempt at a repair adds one. So that repeated attempts cannot push out the snapshot from
    before the first, `.NAME.unfinished` names it until a run gets to its end.
    """

    path: Path
    name: str
    keep: int

    def next_path(self) -> Path:
        return _dated(self.path / f"{self.name}.db")

    def note_saved(self, path: Path) -> None:
        ours = re.compile(re.escape(self.name) + r"-\d{8}T\d{6}Z\.db")
        try:
            files = sorted(each for each in self.path.iterdir() if ours.fullmatch(each.name))
            first = self.path / self._mark.read_text() if self._mark.exists() else None
            if first not in files:
                self._mark.write_text((first := path).name)
            others = [each for each in files if each not in (first, path)]
            for old in others[: max(0, len(files) - self.keep)]:
                old.unlink(missing_ok=True)
        except OSError as error:
            raise Refused(f"Cannot tidy {self.path}: {error.strerror}. Check its owner.") from None

    def note_repaired(self) -> None:
        with suppress(OSError):  # at worst, one old snapshot stays
            self._mark.unlink()

    @property
    def _mark(self) -> Path:
        return self.path / f".{self.name}.unfinished"


def folder_of(cluster: Cluster) -> Folder | None:
    folder = cluster.maintenance.snapshot_folder
    return Folder(folder, cluster.name, cluster.maintenance.snapshots_kept) if folder else None


def _dated(path: Path) -> Path:
    stamps = (datetime.fromtimestamp(at, UTC) for at in count(int(clock.now())))
    paths = (path.with_stem(f"{path.stem}-{stamp:%Y%m%dT%H%M%SZ}") for stamp in stamps)
    return next(each for each in paths if not os.path.lexists(each))


def save(
    endpoints: Sequence[Endpoint], access: Access, path: Path, timeout: float, within: float = inf
) -> Saved:
    """From the best member that gives one. The file appears only when it is whole and verified."""
    _require_free(path)
    failures, deadline = [], time.monotonic() + within
    for endpoint in checks.sources(endpoints):
        try:
            with Connection(endpoint.url, access) as member:
                if endpoint.detail.reads:  # a login needs quorum, and a certificate may be enough
                    member.log_in(timeout)
                return Saved(path, _write(member, path, timeout, deadline), endpoint)
        except NoAnswer as error:
            failures.append(f"{endpoint.url}: {error}")
    raise Refused(
        f"No member gives a snapshot ({'; '.join(failures)}). With auth on it takes root, whose "
        "password works only with quorum. As a last resort, "
        "copy member/snap/db from a member's data directory."
    )


def _require_free(path: Path) -> None:
    if os.path.lexists(path):
        raise Refused(f"{path} exists, and a snapshot replaces no file. Give another name.")


def _write(member: Connection, path: Path, timeout: float, deadline: float) -> int:
    prefix = f".{re.sub(r'-[0-9]{8}T[0-9]{6}Z', '', path.name)}."
    try:
        for left_by_a_kill in path.parent.glob(f"{glob.escape(prefix)}*.part"):
            left_by_a_kill.unlink(missing_ok=True)
        descriptor, name = tempfile.mkstemp(".part", prefix, path.parent)
        try:
            size = _download(member, descriptor, timeout, deadline)
            _require_free(path)
            Path(name).rename(path)
        finally:
            Path(name).unlink(missing_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    return size


def _download(member: Connection, descriptor: int, timeout: float, deadline: float) -> int:
    digest, tail = hashlib.sha256(), b""
    with os.fdopen(descriptor, "wb") as file:

        def take(chunk: pb.Chunk) -> None:
            nonlocal tail
            if time.monotonic() > deadline:
                raise TimedOut("the snapshot takes too long")
            try:
                file.write(chunk.blob)
            except OSError as error:  # or the connection would take a full disk for its own fault
                raise Refused(f"Cannot write the snapshot: {error.strerror}. Make room.") from None
            data = tail + chunk.blob
            digest.update(data[:-_DIGEST])
            tail = data[-_DIGEST:]

        silence = max(timeout, _LONGEST_SILENCE)
        member.stream(member.maintenance.Snapshot, pb.Nothing(), silence, take)
        if digest.digest() != tail:  # its last bytes are the SHA-256 of the rest
            raise NoAnswer("its snapshot fails the checksum")
        file.flush()
        os.fsync(descriptor)
        return file.tell()


def save_from_any(
    cluster: Cluster, file: Path, timeout: float, discover: bool
) -> tuple[dict[str, Any], str]:
    """The result as a document, and as a line."""
    access = Access.load(cluster)
    endpoints = ask_all(cluster, access, timeout, discover=discover)
    saved = save(endpoints, access, file, timeout)
    current = bool(saved.source.detail.reads) and not divergence.by_revision(Membership(endpoints))
    document = {
        "cluster": cluster.name,
        "file": str(file),
        "bytes": saved.size,
        "endpoint": saved.source.url,
        "current": current,
    }
    doubt = "" if current else ". Other members may hold writes that it lacks"
    return document, f"{saved} from {saved.source.url}{doubt}."
