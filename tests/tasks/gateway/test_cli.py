import json

from tasks.gateway.publish.snapshot import Snapshot
from tasks.gateway.tasks import RECONCILE
from tests.support.fleet import invoke
from tests.tasks.gateway.builders import OURS, THEIRS, condition, document, entry, parent, verdict


def publish(rig, *flags, objects=(), **envelope):
    text = json.dumps(document(*objects, **envelope))
    return rig.fleet.invoke("gateway", "publish", "-f", "-", *flags, stdin=text)


def test_publish_and_status_tell_each_objects_state(rig, cluster):
    fine, stale, missing, full = (cluster.create(name=name) for name in "abcd")
    cluster.edit(stale)
    cluster.delete(missing)
    cluster.overwrite(full, parents=[entry(controller=THEIRS, name=f"g{n}") for n in range(32)])
    with rig.working():
        result = publish(rig, "-o", "json", objects=map(verdict, (fine, stale, missing, full)))
    report = json.loads(result.stdout)
    assert (result.exit_code, report["synced"]) == (1, 1)
    assert [each["state"] for each in report["findings"]] == ["stale", "missing", "refused"]

    status = rig.fleet.invoke("gateway", "status", OURS, "-o", "json")
    (report,) = json.loads(status.stdout)["controllers"]
    assert (status.exit_code, report["revision"]) == (1, 1)
    assert [each["state"] for each in report["objects"]] == [
        "synced",
        "stale",
        "missing",
        "refused",
    ]

    with rig.working():
        result = publish(rig, objects=[verdict(fine)], revision=2, complete=True)
    assert (result.exit_code, result.stdout) == (0, "1 in sync.\n")
    status = rig.fleet.invoke("gateway", "status", OURS, "--all")
    assert status.exit_code == 0
    assert "revision 2" in status.stdout
    assert f"HTTPRoute/{cluster.namespace}/a   synced" in status.stdout


def test_a_dry_run_shows_the_difference_and_stores_nothing(rig, cluster):
    changed, leaving = cluster.create(name="changed"), cluster.create(name="leaving")
    rig.publish(verdict(changed), verdict(leaving), complete=True)
    before = cluster.read(changed), Snapshot(rig.runtime.store, OURS).head()
    denied = verdict(changed, parents=[parent(condition(status="False", message="\x1b[2J"))])
    result = publish(rig, "--dry-run", objects=[denied], revision=2, complete=True)
    path = f"parents[Gateway/{cluster.namespace}/edge by {OURS}].conditions[Accepted]"
    assert result.stdout.splitlines() == [
        f"HTTPRoute/{cluster.namespace}/changed",
        f"  - {path}: True, Ok, generation 1",
        f"  + {path}: False, Ok, generation 1: \\x1b[2J",
        f"HTTPRoute/{cluster.namespace}/leaving",
        f"  - {path}: True, Ok, generation 1",
        "Revision 2 would write 2 objects. Nothing was stored.",
    ]
    assert result.exit_code == 0
    assert (cluster.read(changed), Snapshot(rig.runtime.store, OURS).head()) == before
    assert publish(rig, "--dry-run", revision=0).exit_code == 1


def test_exit_codes_and_what_stays_stored(rig, cluster):
    objects = [verdict(cluster.create())]
    rig.lead(active=False)
    assert publish(rig, "--no-wait", objects=objects, revision=2).exit_code == 0
    assert publish(rig, "--no-wait", objects=objects, revision=1).exit_code == 1
    assert publish(rig, controller="example.com/other").exit_code == 2
    assert rig.fleet.invoke("gateway", "status", "example.com/other").exit_code == 2
    no_fleet = publish(rig, objects=objects, revision=3)
    assert (no_fleet.exit_code, "is stored" in no_fleet.stderr) == (3, True)
    assert "1 pending" in rig.fleet.invoke("gateway", "status", OURS).stdout

    rig.lead()
    rig.runtime.pause.set(["gateway"], paused=True)
    with rig.working():
        paused = publish(rig, objects=objects, revision=4)
    assert (paused.exit_code, "kubetend resume" in paused.stderr) == (1, True)
    late = publish(rig, "--timeout", "0", objects=objects, revision=5)
    assert (late.exit_code, "1 pending" in late.stdout) == (1, True)
    assert Snapshot(rig.runtime.store, OURS).head().revision == 5


def test_the_schema_needs_no_server():
    result = invoke("gateway", "schema")
    assert "controllerName" in json.loads(result.stdout)["required"]


def test_partial_stores_the_valid_objects_and_prunes_nothing(rig, cluster):
    good, bad = cluster.create(name="good"), cluster.create(name="bad")
    rig.publish(verdict(bad, parents=[parent(condition(message="old"))]))
    objects = [
        verdict(good, parents=[parent(condition(message="m" * 40_000))]),
        verdict(bad, parents=[parent(condition(reason="Two, Reasons"))]),
    ]
    flags = ("--no-wait", "--partial", "-o", "json")
    result = publish(rig, *flags, objects=objects, revision=2, complete=True)
    rig.resync()
    rig.runtime.ledger.sweep([RECONCILE])
    rig.drain()
    (why,) = json.loads(result.stdout)["rejected"]
    assert (result.exit_code, "objects[1].parents[0].conditions[0].reason" in why) == (1, True)
    assert (len(cluster.message(good)), cluster.message(bad)) == (32_768, "old")


def test_a_revision_that_was_too_high_can_be_reset(rig):
    assert publish(rig, "--no-wait", revision=10**12).exit_code == 0
    assert "--reset-revision" in publish(rig, "--no-wait", revision=2).stderr
    assert publish(rig, "--no-wait", "--reset-revision", revision=2).exit_code == 0
    assert publish(rig, "--no-wait", revision=3).exit_code == 0


def test_a_publish_imports_little_and_wakes_the_workers_itself(rig, cluster):
    rig.fleet.env["PYTHONPROFILEIMPORTTIME"] = "1"
    text = json.dumps(document(verdict(cluster.create())))
    result = rig.fleet.shell("gateway", "publish", "-f", "-", "--no-wait", stdin=text)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "redis" in imported
    assert not imported & {"celery", "structlog", "urllib3", "tasks.runtime.passes"}
    assert RECONCILE.name in [task for task, *_ in rig.fleet.messages]
