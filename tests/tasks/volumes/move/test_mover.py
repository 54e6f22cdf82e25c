"""The mover's program, with real rsync on real folders."""

import json
import mmap
import os
import struct
import subprocess
import sys

import pytest

from tasks.volumes.move.manifests import COMMAND
from tasks.volumes.move.mover import copying, trees
from tasks.volumes.move.mover.copying import CopyFailed, Volume
from workers.local import binaries

# The owner, user 1234, the group, the mask and the others, as Linux stores an ACL.
ACL = struct.pack("<I", 2) + b"".join(
    struct.pack("<HHi", *entry)
    for entry in ((1, 6, -1), (2, 4, 1234), (4, 4, -1), (16, 4, -1), (32, 0, -1))
)


@pytest.fixture(autouse=True)
def _rsync(sandbox_settings, monkeypatch):
    folder = binaries.install(binaries.REDIS + binaries.RSYNC, sandbox_settings)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").mkdir()
    return tmp_path / "old"


@pytest.fixture
def new(tmp_path):
    (tmp_path / "new").mkdir()
    return tmp_path / "new"


@pytest.fixture
def volume(old, new, monkeypatch):
    """Every file counts as quiet, so the warm copy vouches for it."""
    monkeypatch.setattr(copying, "_QUIET_FOR", -60)
    return Volume(str(old), str(new), 0, ".notes")


def differences(old, new):
    return {path: what for path, _, what, _ in trees.Comparison(str(old), str(new), "") if what}


def fill(old):
    (old / "base/lost+found").mkdir(parents=True)
    for name in ("table", "base/lost+found/row", "-n *\n", os.fsdecode(b"\xff")):
        (old / name).write_text("data")
    (old / "twin").hardlink_to(old / "table")
    (old / "link").symlink_to("/nowhere")
    os.mkfifo(old / "pipe")
    with (old / "sparse").open("wb") as file:
        file.seek(64 << 20)
        file.write(b"end")
    os.setxattr(old / "table", "user.note", b"kept")
    os.setxattr(old / "sparse", "system.posix_acl_access", ACL)
    (old / "base").chmod(0o2750)
    if os.geteuid() == 0:
        os.chown(old / "base", 999, 999)


def test_it_keeps_all_that_a_file_is_and_skips_only_the_top_lost_and_found(old, new, volume):
    fill(old)
    (old / "lost+found").mkdir()
    (old / "lost+found/orphan").touch()

    assert volume.warm() == volume.final() == volume.measure() < 2**20

    assert differences(old, new) == {}
    assert {p.name for p in new.iterdir()} == {p.name for p in old.iterdir()} - {"lost+found"}
    assert (new / "base/lost+found/row").read_text() == "data"
    assert (new / "twin").samefile(new / "table")
    assert (new / "sparse").stat().st_blocks < 100
    assert os.getxattr(new / "table", "user.note") == b"kept"
    assert os.getxattr(new / "sparse", "system.posix_acl_access") == ACL
    assert (new / "base").stat()[:1] == (old / "base").stat()[:1]
    assert (new / "base").stat().st_uid == (old / "base").stat().st_uid


def rewrite(path, text):
    """With the size and the times that it had."""
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def unlink_twin(top):
    (top / "twin").unlink()
    (top / "twin").write_text("data")
    os.setxattr(top / "twin", "user.note", b"kept")


def fill_holes(top):
    (top / "sparse").write_bytes((top / "sparse").read_bytes())


@pytest.mark.parametrize(
    ("spoil", "what"),
    [
        (lambda top: rewrite(top / "-n *\n", "DATA"), "contents"),
        (lambda top: (top / "pipe").unlink(), "name"),
        (lambda top: (top / "base/extra").touch(), "names"),
        (lambda top: (top / "base").chmod(0o700), "mode"),
        (lambda top: os.removexattr(top / "table", "user.note"), "extended attributes"),
        (lambda top: ((top / "link").unlink(), (top / "link").symlink_to("/else")), "link"),
        (lambda top: ((top / "pipe").unlink(), (top / "pipe").mkdir()), "type"),
        (unlink_twin, "hard links"),
        (fill_holes, "holes"),
    ],
)
@pytest.mark.parametrize("side", ["old", "new"])
def test_each_kind_of_difference_is_seen_and_mended(old, new, volume, spoil, what, side):
    fill(old)
    volume.warm()
    if side == "new":  # nothing else writes there, so only a copy that is not vouched for is read
        (new / ".notes").unlink()
        spoil(new)
        assert what in differences(old, new).values()
    else:
        spoil(old)

    volume.final()

    assert differences(old, new) == {}


def test_folders_that_swap_names_are_copied_again(old, new, volume):
    for name in "ab":
        (old / name).mkdir()
        (old / name / "page").write_text(name)
        os.utime(old / name / "page", (0, 0))
    volume.warm()
    for before, after in ("ac", "ba", "cb"):
        (old / before).rename(old / after)

    volume.final()

    assert (new / "a/page").read_text() == "b"


def test_a_write_to_a_page_that_was_already_dirty_is_not_missed(old, new, volume):
    (old / "mapped").write_bytes(bytes(4096))
    with (old / "mapped").open("r+b") as file, mmap.mmap(file.fileno(), 0) as page:
        page[0] = 1
        volume.warm()
        page[0] = 2

    volume.final()

    assert (new / "mapped").read_bytes()[0] == 2


def test_the_final_copy_reads_only_what_has_changed(old, volume, monkeypatch):
    for name in "abc":
        (old / name).write_text(name)
    volume.warm()
    (old / "b").write_text("longer")
    read, compare = [], trees._difference_in_data
    monkeypatch.setattr(trees, "_difference_in_data", lambda a, b: read.append(a) or compare(a, b))

    volume.final()

    assert read == [str(old / "b")]


def test_a_disk_with_someones_data_is_not_overwritten(old, new, volume):
    (new / "theirs").touch()
    with pytest.raises(CopyFailed, match="not empty"):
        volume.warm()
    assert [path.name for path in new.iterdir()] == ["theirs"]


def run(task, old, new, most=0, wrapper=()):
    report = old.parent / "report"
    given = ["--notes=.notes", f"--report={report}", "--volume", old, new, str(most)]
    ended = subprocess.run(
        [*wrapper, sys.executable, *COMMAND[1:], task, *given], capture_output=True
    )
    return ended.returncode, json.loads(report.read_text())


def test_it_reports_by_its_exit_status_and_a_message(old, new):
    (old / "table").write_bytes(b"x" * 8192)
    code, report = run("warm", old, new, most=8192)
    assert (code, report["volume"], "does not fit" in report["error"]) == (1, 0, True)
    assert run("final", old, new) == (0, {"used": [trees.measure(str(old))[0]]})


def test_a_disk_that_refuses_owners_or_attributes_is_learnt_in_the_warm_copy(old, new):
    (old / "table").touch()
    os.setxattr(old / "table", "user.note", b"kept")
    refused = "/chown|setxattr"
    if os.geteuid() == 0:  # anyone else has no file of another owner to try
        os.chown(old / "table", 999, 999)
    wrapper = [
        "strace",
        "-f",
        "-o/dev/null",
        f"--trace={refused}",
        f"--inject={refused}:error=EPERM",
    ]
    before = (old / "table").stat()

    code, report = run("warm", old, new, wrapper=wrapper)

    assert (code, "not permitted" in report["error"]) == (1, True)
    assert (old / "table").stat().st_ctime_ns == before.st_ctime_ns
