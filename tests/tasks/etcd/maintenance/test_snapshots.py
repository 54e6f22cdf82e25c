"""Backups: from a degraded cluster, restored, and never replaced."""

import json
import os

from tasks.etcd.maintenance.backup import Folder
from tasks.runtime.values.objects import CONFIG_MAPS
from tests.support.fleet import invoke
from tests.support.waiting import eventually
from tests.tasks.etcd.members import check, endpoints, findings, start_all
from tests.tasks.etcd.writing import PLAIN, put
from workers.sandbox.servers import ApiServer

GO = ("--yes", "--accept-old-version", "--command-timeout=60s")


def test_an_api_server_finds_its_objects_in_the_snapshot_of_a_degraded_cluster(
    member, group, etcd_binaries, tmp_path
):
    trio = start_all([member() for _ in range(3)])
    api = ApiServer(group, etcd_binaries, trio[2], "restored")
    api.wait()
    metadata = {"name": "precious", "namespace": "default"}
    made = api.kube.create(CONFIG_MAPS, {"metadata": metadata, "data": {"a": "b"}})
    api.process.kill()

    def snapshot(name):
        given = (*endpoints(trio), "--command-timeout=60s", "-ojson")
        return invoke("etcd", "snapshot", tmp_path / name, *given)

    trio[0].process.kill()
    trio[2].wait()
    assert json.loads(snapshot("one-down.db").stdout)["current"]
    refused = invoke("etcd", "maintain", *endpoints(trio), *GO, "--snapshot", tmp_path / "m.db")
    assert (refused.exit_code, (tmp_path / "m.db").exists()) == (1, True)
    trio[1].process.kill()
    eventually(lambda: "no-leader" in findings(check(*endpoints(trio), "--command-timeout=1s")[1]))
    saved = json.loads(snapshot("no-quorum.db").stdout)
    assert (saved["endpoint"], saved["current"]) == (trio[2].url, False)
    again = snapshot("no-quorum.db")
    assert (again.exit_code, "replaces no file" in again.stderr) == (1, True)
    trio[2].process.kill()
    assert snapshot("none.db").exit_code == 3
    modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}
    assert modes == dict.fromkeys(["one-down.db", "m.db", "no-quorum.db"], 0o600)

    restored = member().restore(tmp_path / "no-quorum.db").start().wait()
    api.process.argv[1] = f"--etcd-servers={restored.url}"
    api.process.start()
    api.wait()
    assert api.kube.get(CONFIG_MAPS, "default", "precious") == made


def test_running_maintain_again_keeps_the_snapshot_from_before(plain, tmp_path):
    assert put(plain.url, PLAIN, [("k", os.urandom(100_000))] * 20)
    before, kept = tmp_path / "before.db", []
    for _ in range(2):
        given = ("--endpoint", plain.url, "--snapshot", before, "--compact")
        assert invoke("etcd", "maintain", *given, *GO).exit_code == 0
        kept.append(before.read_bytes())
    (later,) = tmp_path.glob("before-2*Z.db")
    assert kept[0] == kept[1]
    assert later.stat().st_size < 500_000 < len(kept[0])


def test_a_folder_keeps_its_number_and_the_first_of_an_unfinished_repair(tmp_path):
    strangers = {tmp_path / name for name in ("main.db", "main-2-20200101T000000Z.db", "notes")}
    for path in strangers:
        path.touch()
    folder, saved = Folder(tmp_path, "main", keep=3), []

    def attempt():
        saved.append(path := tmp_path / f"main-20260101T0000{len(saved):02}Z.db")
        path.touch()
        folder.note_saved(path)
        return sorted(set(tmp_path.glob("main*")) - strangers)

    assert [attempt() for _ in range(6)][-1] == [saved[0], *saved[4:]]
    folder.note_repaired()
    assert attempt() == saved[4:]
    assert all(path.exists() for path in strangers)
