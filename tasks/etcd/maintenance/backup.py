"""Saves a member's snapshot. It holds every Secret, so only its owner may read the file."""

import glob
import hashlib
import os
import tempfile
from pathlib import Path

from tasks.etcd.client.grpc import Connection
from tasks.runtime.errors import Refused

_DIGEST = hashlib.sha256().digest_size


def save(member: Connection, path: Path, timeout: float) -> int:
    """Returns its size. A file at that path is replaced only by a whole, verified snapshot."""
    prefix = f".{path.name}."
    try:
        for left_by_a_kill in path.parent.glob(f"{glob.escape(prefix)}*.part"):
            left_by_a_kill.unlink(missing_ok=True)
        descriptor, name = tempfile.mkstemp(".part", prefix, path.parent)
        try:
            size = _download(member, descriptor, timeout)
            Path(name).replace(path)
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


def _download(member: Connection, descriptor: int, timeout: float) -> int:
    digest, tail = hashlib.sha256(), b""
    with os.fdopen(descriptor, "wb") as file:

        def take(blob: bytes) -> None:
            nonlocal tail
            file.write(blob)
            data = tail + blob
            digest.update(data[:-_DIGEST])
            tail = data[-_DIGEST:]

        member.stream("Maintenance/Snapshot", timeout, lambda chunk: take(chunk.blob))
        if digest.digest() != tail:  # its last bytes are the SHA-256 of the rest
            raise Refused(f"The snapshot from {member.url} fails its checksum. Run this again.")
        file.flush()
        os.fsync(descriptor)
        return file.tell()
