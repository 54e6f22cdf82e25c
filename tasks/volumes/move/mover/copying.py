"""Copies one volume with rsync, and verifies the copy.

The warm copy leaves notes on the target: a fingerprint of each file that it found equal. The final
copy reads again only the files whose fingerprint has changed, and removes the notes.
"""

import os
import re
import stat
import subprocess
import time
from array import array
from contextlib import suppress
from pathlib import Path

from tasks.runtime.values import clock
from tasks.volumes.move.mover import trees

_QUIET_FOR = 2.0  # a later write to a file this old gets another ctime, however coarse the clock
_PARTLY_COPIED = (23, 24)  # rsync's exit statuses for files that failed or vanished
_LASTING = re.compile("Permission denied|not permitted|not supported|No space left|quota exceeded")
_PROGRESS = re.compile(r"^\s*(\d+) +\d+% +\S+ +[\d:?]+ *(\(xfr[^)]*\))?")
_METADATA = ("owner", "mode", "extended attributes")


class CopyFailed(Exception):
    """Trying again would not help."""


class Volume:
    def __init__(self, source: str, target: str, most_bytes: int, notes: str) -> None:
        self._source, self._target, self._most_bytes = source, target, most_bytes
        self._notes = Path(target, notes)

    def measure(self) -> int:
        return trees.measure(self._source)[0]

    def warm(self) -> int:
        # A volume that was made by hand may hold someone's data.
        if not self._notes.exists() and trees.names_in(self._target, ""):
            raise CopyFailed("The new disk is not empty. Give its class only empty volumes.")
        self._notes.touch()
        if not self._source:  # only its own pod may mount it
            return 0
        used = self._measure_against_target()
        quiet_before = clock.now() - _QUIET_FOR
        # A write to a mapped page moves the ctime only if the page was clean. This cleans them.
        _sync(self._source)
        self._rsync(is_live=True)
        verified = array("Q")
        for path, original, what, fingerprint in self._compare():
            if original.st_ctime >= quiet_before:
                continue
            if not what and stat.S_ISREG(original.st_mode):
                verified.append(fingerprint)
            elif what in _METADATA:  # perhaps only because a folder was renamed
                self._rsync(is_live=True)
                self._require_same_metadata(path)
        self._notes.write_bytes(verified)
        self._rsync(is_live=True)  # so that the final copy has less to catch up
        _sync(self._target)
        return used

    def final(self) -> int:
        noted = self._notes.read_bytes() if self._notes.exists() else b""
        trusted = set(array("Q", noted[: len(noted) // 8 * 8]))
        if not trusted:
            self._measure_against_target()
        complaint = self._rsync()
        if differing := self._differences(comparison := self._compare(trusted)):
            # rsync passes over a file with the same size and mtime, and keeps a stale hard link.
            for path in filter(None, differing):
                with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                    Path(self._target + path).unlink()
            complaint = self._rsync()
            differing = self._differences(comparison := self._compare(trusted))
        if complaint:
            raise CopyFailed(complaint)
        if differing:
            raise CopyFailed(_describe(*min(differing.items())))
        self._check_room(comparison.used)
        self._notes.unlink(missing_ok=True)
        _sync(self._target)
        return comparison.used

    def _compare(self, trusted: set[int] | None = None) -> trees.Comparison:
        _sync(self._target)
        return trees.Comparison(self._source, self._target, self._notes.name, trusted or ())

    @staticmethod
    def _differences(comparison: trees.Comparison) -> dict[str, str]:
        return {path: what for path, _, what, _ in comparison if what}

    def _require_same_metadata(self, path: str) -> None:
        again = trees.Comparison(self._source + path, self._target + path, self._notes.name)
        for _, original, what, _ in again:
            if what in _METADATA and original.st_ctime < clock.now() - _QUIET_FOR:
                raise CopyFailed(_describe(path, what))
            return

    def _check_room(self, used: int) -> None:
        if self._most_bytes and used > self._most_bytes:
            raise CopyFailed(
                f"Its data does not fit: it has {used:,} bytes, and with room to spare the new "
                f"size holds {self._most_bytes:,}. Ask for more, or delete data."
            )

    def _measure_against_target(self) -> int:
        used, inodes = trees.measure(self._source)
        self._check_room(used)
        disk = os.statvfs(self._target)
        if 0 < disk.f_files < inodes:  # some file systems make inodes as they need them
            raise CopyFailed(
                f"Its data does not fit: it has {inodes:,} files, and the new disk has "
                f"{disk.f_files:,} inodes. Ask for more."
            )
        return used

    def _rsync(self, *, is_live: bool = False) -> str:
        """Raises for a lasting failure. Returns its complaint about files that it missed."""
        # Without root, the top folder's times cannot be set.
        may_set_times = os.geteuid() in (0, Path(self._target).stat().st_uid)
        command = [
            *("rsync", "--archive", "--hard-links", "--xattrs", "--sparse", "--numeric-ids"),
            "--super",  # so that an owner which cannot be set is an error
            "--inplace",  # a smaller disk has no room for a second copy of a large file
            "--delete-before",
            "--modify-window=-1",  # compare nanoseconds
            f"--filter=-x {trees.SELINUX}",  # any such rule also lets ACLs through
            *(f"--exclude=/{name}" for name in (trees.LOST_AND_FOUND, self._notes.name)),
            *([] if may_set_times else ["--omit-dir-times"]),
            *("--info=progress2", "--no-human-readable", f"{self._source}/", f"{self._target}/"),
        ]
        complaint, said_at = "", 0.0
        with subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            env={**os.environ, "LC_ALL": "C"},
        ) as rsync:
            for line in rsync.stdout or ():
                if (copied := _PROGRESS.match(line)) and time.monotonic() - said_at > 0.5:
                    said_at = time.monotonic()
                    print(f"copied {copied[1]}", flush=True)
                said = _PROGRESS.sub("", line).strip()  # an error may end a line of progress
                if not _LASTING.search(complaint) and (_LASTING.search(said) or not complaint):
                    complaint = said
        if rsync.returncode < 0:
            raise SystemExit(f"rsync was killed by signal {-rsync.returncode}")
        if not rsync.returncode:
            return ""
        complaint = f"{complaint or 'rsync failed'} (exit status {rsync.returncode})."
        if rsync.returncode not in _PARTLY_COPIED or (is_live and _LASTING.search(complaint)):
            raise CopyFailed(complaint)
        return complaint


def _describe(path: str, what: str) -> str:
    return f"The copy of {path or '/'} differs in its {what}: the new disk does not keep that."


def _sync(path: str) -> None:
    subprocess.run(["sync", "--file-system", path], check=True)
