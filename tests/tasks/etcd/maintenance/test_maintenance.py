"""`etcd maintain` on three real members."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache

import pytest

from tasks.etcd.client import etcd_pb2 as pb
from tasks.etcd.client.access import Access
from tasks.etcd.client.grpc import Connection
from tasks.etcd.maintenance import job
from tasks.etcd.maintenance.rules import Run
from tasks.etcd.maintenance.steps import Maintainer
from tasks.etcd.settings import Cluster
from tasks.etcd.tasks import CHECK, MAINTAIN, SYSTEM
from tasks.runtime.errors import KubetendError
from tasks.runtime.values.objects import CONFIG_MAPS
from tests.support.fleet import invoke
from tests.support.systems import stored_findings
from tests.support.waiting import eventually
from tests.tasks.etcd.members import EVERY_ETCD, NEWER, check, endpoints, findings, start_all
from tests.tasks.etcd.writing import PLAIN, Overlaps, Writers, fill, put
from workers.sandbox.servers import ApiServer

QUOTA = "--quota-backend-bytes=8000000"
GO = ("--yes", "--accept-old-version", "--command-timeout=60s")


@pytest.fixture(autouse=True)
def _no_rest(monkeypatch):
    monkeypatch.setattr("tasks.etcd.maintenance.job.SETTLE", 0.05)


def alarms(*given):
    return {a for each in check(*given, "--no-hashes")[1]["endpoints"] for a in each["alarms"]}


def repair_under_load(member, certificates, tmp_path, **options):
    trio = start_all([member(certificates) for _ in range(3)], QUOTA, **options)
    trio[0].enable_auth("secret")
    cert, key = certificates.client
    files = {"ca_file": certificates.ca, "cert_file": cert, "key_file": key}
    login = {"user": "root", "password": "secret"}
    access = Access.load(Cluster(name="c", endpoints=trio[0].url, **files, **login))
    given = [*endpoints(trio), *certificates.flags(), "--user=root:secret"]
    snapshot = tmp_path / "before.db"

    with Writers(trio, access) as writers, Overlaps(trio) as overlaps:
        eventually(lambda: len(writers.acknowledged) > 10)
        fill(trio[0], access)
        before = set(writers.acknowledged)
        result = invoke(
            "etcd", "maintain", *given, *GO, "--compact", "--snapshot", snapshot, "-ojson"
        )
        assert result.exit_code == 0, result.stderr
        done_at = time.monotonic()
        eventually(lambda: sum(at > done_at for at in [*writers.acknowledged.values()]) > 10)

    steps = [line.split()[0] for line in json.loads(result.stdout)["log"]]
    assert [step for step in steps if step != "handed"] == [
        *("checked:", "saved", "compacted", "defragmented", "defragmented", "defragmented"),
        "disarmed",
    ]
    assert steps[-3] == "handed", "the leader goes last"
    assert (overlaps.seen, check(*given)[1]["health"]) == (set(), "healthy")
    for each in trio:
        kept = each.etcdctl("--user=root:secret", "get", "steady/", "--prefix", "--keys-only")
        assert writers.acknowledged.keys() <= set(kept.stdout.split())

    assert (snapshot.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o600, [snapshot])
    restored = member().restore(snapshot).start(program=options["program"])
    read = ["--user=root:secret", "get", "steady/", "--prefix", "--keys-only"]
    assert before <= set(eventually(lambda: restored.etcdctl(*read).stdout).split())


@pytest.mark.parametrize("program", EVERY_ETCD)
def test_from_nospace_to_healthy_with_tls_and_auth(member, certificates, tmp_path, program):
    repair_under_load(member, certificates, tmp_path, program=program)


@pytest.mark.parametrize("program", NEWER)
def test_and_on_ports_that_speak_only_grpc(member, certificates, tmp_path, program):
    repair_under_load(member, certificates, tmp_path, program=program, grpc_only=True)


def test_a_real_api_server_sees_the_fault_and_takes_writes_again(member, group, etcd_binaries):
    trio = start_all([member() for _ in range(3)], QUOTA)
    api = ApiServer(group, etcd_binaries, trio[0], "full")
    api.wait()
    through = ["etcd", "check", "--through-api-server", "--kubeconfig", api.kubeconfig]

    def write():
        with suppress(KubetendError):
            return api.kube.create(
                CONFIG_MAPS, {"metadata": {"generateName": "a", "namespace": "default"}}
            )

    assert write()
    shown = invoke(*through, "--window=0s", "--fail-on=critical")
    assert (shown.exit_code, "etcd ok" in shown.stdout, "quota, alarms" in shown.stdout) == (
        0,
        True,
        True,
    )
    fill(trio[0])
    with ThreadPoolExecutor() as pool:
        watching = pool.submit(invoke, *through, "--window=2s", "-ojson")
        eventually(lambda: write() or watching.done(), every=0.1)
    view = json.loads(watching.result().stdout)["api_server"]
    assert (watching.result().exit_code, list(findings(view))) == (1, ["requests-failing"])
    assert view["db_bytes"] > 7_000_000

    assert (
        invoke(
            "etcd", "maintain", "--endpoint", trio[0].url, "--cluster", *GO, "--compact"
        ).exit_code
        == 0
    )
    assert write()


def test_it_asks_first_and_changes_nothing_that_it_should_not(member, tmp_path):
    pair = start_all([member(), member()], QUOTA)
    fill(pair[0], size=10_000)  # small values leave little for a defragmentation alone to free
    files = [each.database.stat().st_ino for each in pair]
    old = "--accept-old-version"
    for args, stdin, status, said in [
        ([*endpoints(pair), "--yes"], None, 1, "--accept-old-version. Nothing was changed"),
        (["--endpoint", pair[0].url, *GO], None, 1, "pass --cluster"),
        ([*endpoints(pair), old, "--compact", "--dry-run"], None, 0, "1. compact"),
        ([*endpoints(pair), old, "--compact"], "n\n", 1, "Nothing was changed"),
        ([*endpoints(pair), old, "--compact"], "", 1, "pass --yes"),
        ([*endpoints(pair), *GO, "--snapshot", tmp_path / "no" / "x"], None, 1, "Cannot write"),
    ]:
        result = invoke("etcd", "maintain", *args, stdin=stdin)
        assert (result.exit_code, said in result.stderr) == (status, True), result.stderr
    assert [each.database.stat().st_ino for each in pair] == files, "none was defragmented"
    assert pair[0].etcdctl("get", "junk", "--rev=2", "--keys-only").stdout, "or compacted"

    result = invoke("etcd", "maintain", *endpoints(pair), *GO)
    assert (result.exit_code, "maintain --compact" in result.stderr) == (1, True)
    assert alarms(*endpoints(pair)) == {"NOSPACE"}, "history still fills it"


@pytest.mark.parametrize("program", NEWER)
def test_with_the_quota_hidden_a_full_member_keeps_its_alarm(member, program):
    etcd = member().start("--quota-backend-bytes=2000000", program=program, grpc_only=True).wait()
    assert not put(etcd.url, PLAIN, ((f"k{n}", os.urandom(20_000)) for n in range(500)))
    etcd.process.stop()
    etcd.process.argv.append("--quota-backend-bytes=1000000")
    etcd.process.start()
    eventually(lambda: etcd.etcdctl("get", "k").returncode == 0)
    result = invoke("etcd", "maintain", "--endpoint", etcd.url, *GO, "--compact")
    assert (result.exit_code, "raise --quota-backend-bytes" in result.stderr) == (1, True)
    assert alarms("--endpoint", etcd.url) == {"NOSPACE"}


def test_a_corrupt_alarm_is_refused(member):
    etcd = member().start().wait()
    own = int(check("--endpoint", etcd.url)[1]["leader"], 16)
    with Connection(etcd.url, PLAIN) as connection:
        corrupt = pb.AlarmRequest(action=pb.AlarmRequest.RAISE, member_id=own, alarm=pb.CORRUPT)
        connection.call(connection.maintenance.Alarm, corrupt, 60)
    result = invoke("etcd", "maintain", "--endpoint", etcd.url, *GO)
    assert (result.exit_code, "CORRUPT alarm is raised" in result.stderr) == (1, True)


@pytest.mark.parametrize("program", EVERY_ETCD)
def test_it_waits_for_a_defragmentation_whose_client_was_killed(member, program):
    trio = start_all([member() for _ in range(3)], program=program)
    assert put(trio[0].url, PLAIN, ((f"k{n}", os.urandom(1_000_000)) for n in range(60)))
    run = Run(checked=True, compact=True, compacted=True, accept_old_version=True)
    leader = next(
        e["url"] for e in check(*endpoints(trio))[1]["endpoints"] if e["role"] == "leader"
    )
    last = next(each for each in trio if each.url == leader)

    def left_defragmenting():
        argv = [last._binaries / "etcdctl", f"--endpoints={leader}", "defrag"]
        with subprocess.Popen(argv, env={}, stdout=subprocess.DEVNULL) as client:
            eventually(lambda: last.is_defragmenting or client.poll() is not None, every=0.001)
            client.kill()
        return last.is_defragmenting

    # It begins at the worst moment: when another member has just been chosen.
    cluster = Cluster(name="c", endpoints=[each.url for each in trio])
    begun = cache(lambda: eventually(left_defragmenting))
    maintainer = Maintainer(cluster, 60, remember=lambda _run: begun())
    with Overlaps(trio) as overlaps:
        while not run.defragmented:
            run = maintainer.advance(run)
            assert run.state == "running", run.message
    assert overlaps.seen == set()


@pytest.fixture
def configured(make_fleet, member):
    trio = start_all([member() for _ in range(3)], QUOTA)

    def make(**maintenance):
        cluster = {"name": "main", "endpoints": [m.url for m in trio], "maintenance": maintenance}
        return make_fleet(systems=["etcd"], etcd={"clusters": [cluster], "timeout": 30})

    return trio, make


def test_the_fleet_takes_one_step_a_pass_and_outlives_pauses_and_an_empty_redis(
    configured, tmp_path
):
    trio, make = configured
    fill(trio[0])
    fleet = make(allow=True, accept_old_version=True, snapshot_folder=tmp_path)
    runtime = fleet.runtime
    assert fleet.run(MAINTAIN, "main").message == "no maintenance is requested"
    job.request(runtime, "main", Run(compact=True))
    runtime.pause.set(["etcd"], paused=True)
    assert fleet.run(MAINTAIN, "main").reason == "paused"
    runtime.pause.set(["etcd"], paused=False)

    # Redis is emptied after one step, then after two, and so on, until a run gets through.
    for steps in range(1, 12):
        runtime.store.redis.delete(*runtime.store.redis.keys(runtime.store.key("*")))
        job.request(runtime, "main", Run(compact=True))
        for taken in range(steps):
            outcome = fleet.run(MAINTAIN, "main")
            assert len(job.latest(runtime, "main").log) <= taken + 1
        if outcome.verdict == "done":
            break
    assert (job.latest(runtime, "main").state, alarms(*endpoints(trio))) == ("done", set())
    assert len(list(tmp_path.glob("main-*Z.db"))) == 5


def test_standalone_obeys_the_installed_fleets_pause(configured, make_fleet):
    trio, make = configured
    fill(trio[0])
    cluster = {"name": "main", "endpoints": [m.url for m in trio], "maintenance": {"allow": True}}
    laptop = make_fleet(home_namespace="default", etcd={"clusters": [cluster]})
    installed = make()
    standalone = ["etcd", "maintain", "--standalone", "--compact", *GO]
    installed.runtime.pause.set(["etcd"], paused=True)
    assert laptop.invoke(*standalone, "--dry-run").exit_code == 0
    held = laptop.invoke(*standalone, "--timeout=0.2s")
    assert (held.exit_code, "etcd is paused" in held.stderr) == (1, True)
    assert alarms(*endpoints(trio)) == {"NOSPACE"}

    installed.runtime.pause.set(["etcd"], paused=False)
    assert laptop.invoke(*standalone).exit_code == 0
    assert alarms(*endpoints(trio)) == set()


def test_beat_starts_a_run_only_where_it_is_allowed_and_in_the_window(configured):
    trio, make = configured
    fill(trio[0])

    def window(hours):
        times = (datetime.now(UTC) + timedelta(hours=hours + edge) for edge in (-1, 1))
        return "-".join(f"{time:%H:%M}" for time in times)

    def after_beat(**settings):
        fleet = make(min_unused_percent=0, min_unused_size="0", compact=True, **settings)
        fleet.run(CHECK, "*")
        fleet.run(MAINTAIN, "*")
        return fleet, job.latest(fleet.runtime, "main")

    assert after_beat(window=window(0))[1] is None
    assert "do not allow" in make().invoke("etcd", "maintain", "--standalone", "-y").stderr
    assert after_beat(allow=True, window=window(3))[1] is None

    fleet, run = after_beat(allow=True, window=window(0))
    assert run.state == "stopped"
    stopped = [f for f in stored_findings(fleet, SYSTEM) if f.code == "maintenance-stopped"]
    assert "--accept-old-version" in stopped[0].message
    fleet.run(MAINTAIN, "*")
    assert job.latest(fleet.runtime, "main").id == run.id, "it rests before it tries again"

    fleet, run = after_beat(allow=True, window=window(0), accept_old_version=True)
    eventually(lambda: fleet.run(MAINTAIN, "main").verdict == "done")
    assert alarms(*endpoints(trio)) == set()


def test_the_command_follows_a_real_fleet_whose_worker_is_killed(configured, tmp_path):
    trio, make = configured
    fill(trio[0])
    fleet = make(allow=True).start()
    args = ["etcd", "maintain", "main", "--compact", "--snapshot", str(tmp_path / "s.db")]
    assert "--accept-old-version" in fleet.invoke("etcd", "maintain", "--dry-run").stderr

    with Overlaps(trio) as overlaps, ThreadPoolExecutor() as pool:
        command = pool.submit(fleet.shell, *args, *GO)
        eventually(lambda: command.done() or job.latest(fleet.runtime, "main").begun, every=0.005)
        fleet.processes.named("worker")[0].kill()
        fleet.processes.start("worker")
    assert command.result().returncode == 0, command.result().stderr
    assert "disarmed NOSPACE" in command.result().stderr
    assert (overlaps.seen, alarms(*endpoints(trio))) == (set(), set())
    assert json.loads(fleet.invoke("etcd", "check", "--hashes", "-ojson").stdout)["clusters"][0][
        "hashes_compared"
    ]
