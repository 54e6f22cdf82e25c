"""Measures a volume's files, and compares them with their copy."""

# Paths are strings here: pathlib would double the time of a walk, for which a replica is down.
# ruff: noqa: PTH115, PTH123, PTH208

import errno
import hashlib
import os
import stat
from collections.abc import Container, Iterator
from contextlib import suppress

LOST_AND_FOUND = "lost+found"  # at the top it is the file system's own, and only root reads it
SELINUX = "security.selinux"  # the node sets it for each mount

_CHUNK = 1 << 20
_GONE = (FileNotFoundError, NotADirectoryError)


def walk(top: str) -> Iterator[tuple[str, os.stat_result]]:
    """Each path below `top`, from "" for itself. What a writer removes meanwhile is left out."""
    paths = [""]
    while paths:
        path = paths.pop()
        with suppress(*_GONE):
            found = os.lstat(top + path)
            yield path, found
            if stat.S_ISDIR(found.st_mode):
                paths += (f"{path}/{name}" for name in names_in(top, path))


def names_in(top: str, path: str) -> set[str]:
    return set(os.listdir(top + path)) - (set() if path else {LOST_AND_FOUND})


def measure(top: str) -> tuple[int, int]:
    """Bytes and inodes. Raises PermissionError for whatever cannot be read."""
    used, inodes, linked = 0, 0, set[int]()
    for path, found in walk(top):
        if stat.S_ISREG(found.st_mode):
            with suppress(*_GONE):
                os.close(os.open(top + path, os.O_RDONLY | os.O_NONBLOCK))
            if found.st_nlink > 1:
                if found.st_ino in linked:
                    continue
                linked.add(found.st_ino)
        used, inodes = used + found.st_blocks * 512, inodes + 1
    return used, inodes


class Comparison:
    """One walk over both trees. A file whose fingerprint is `trusted` is not read again."""

    def __init__(self, source: str, target: str, notes: str, trusted: Container[int] = ()) -> None:
        self._source, self._target, self._notes, self._trusted = source, target, notes, trusted
        self._copy_of: dict[int, int] = {}  # by inode, for files with several names
        self._original_of: dict[int, int] = {}
        self.used = 0

    def __iter__(self) -> Iterator[tuple[str, os.stat_result, str, int]]:
        """Each path, the original's status, what differs, and the pair's fingerprint."""
        for path, original in walk(self._source):
            try:
                copy = os.lstat(self._target + path)
                fingerprint = _fingerprint(path, original, copy)
                what = self._difference(path, original, copy, fingerprint in self._trusted)
            except _GONE:
                what, fingerprint = "name", 0
            yield path, original, what, fingerprint

    def _difference(
        self, path: str, original: os.stat_result, copy: os.stat_result, is_trusted: bool
    ) -> str:
        source, target, kind = self._source + path, self._target + path, original.st_mode
        if original.st_ino not in self._copy_of:
            self.used += original.st_blocks * 512
        if stat.S_IFMT(kind) != stat.S_IFMT(copy.st_mode):
            return "type"
        if (original.st_uid, original.st_gid) != (copy.st_uid, copy.st_gid):
            return "owner"
        if kind != copy.st_mode:
            return "mode"
        if _attributes(source) != _attributes(target):
            return "extended attributes"
        if stat.S_ISDIR(kind):
            copied = names_in(self._target, path) - (set() if path else {self._notes})
            return "names" if names_in(self._source, path) != copied else ""
        if not self._is_linked_alike(original, copy):
            return "hard links"
        if stat.S_ISLNK(kind):
            return "link" if os.readlink(source) != os.readlink(target) else ""
        if not stat.S_ISREG(kind):
            return "device" if original.st_rdev != copy.st_rdev else ""
        if original.st_size != copy.st_size:
            return "contents"
        return "" if is_trusted else _difference_in_data(source, target)

    def _is_linked_alike(self, original: os.stat_result, copy: os.stat_result) -> bool:
        return original.st_nlink == copy.st_nlink == 1 or (
            self._copy_of.setdefault(original.st_ino, copy.st_ino) == copy.st_ino
            and self._original_of.setdefault(copy.st_ino, original.st_ino) == original.st_ino
        )


def _fingerprint(path: str, original: os.stat_result, copy: os.stat_result) -> int:
    """A program can put a file's mtime back, but not its ctime."""
    facts = path, original.st_ino, original.st_ctime_ns, copy.st_ino, copy.st_mtime_ns
    return int.from_bytes(hashlib.blake2b(repr(facts).encode(), digest_size=8).digest())


def _attributes(path: str) -> dict[str, bytes]:
    """POSIX ACLs and file capabilities are among them."""
    try:
        names = os.listxattr(path, follow_symlinks=False)
        return {n: os.getxattr(path, n, follow_symlinks=False) for n in names if n != SELINUX}
    except OSError as error:
        if error.errno in (errno.ENOTSUP, errno.ENODATA):
            return {}
        raise


def _difference_in_data(source: str, target: str) -> str:
    with open(source, "rb") as original, open(target, "rb") as copy:
        # The copy has been synced, so this makes the disk answer, not the page cache.
        os.posix_fadvise(copy.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        while chunk := original.read(_CHUNK):
            if chunk != copy.read(_CHUNK):
                return "contents"
        return "holes" if _is_sparse(original.fileno()) and not _has_hole(copy.fileno()) else ""


def _is_sparse(file: int) -> bool:
    found = os.fstat(file)
    return found.st_blocks * 512 + _CHUNK < found.st_size and _has_hole(file)


def _has_hole(file: int) -> bool:
    size = os.fstat(file).st_size
    return size > 0 and os.lseek(file, 0, os.SEEK_HOLE) < size
