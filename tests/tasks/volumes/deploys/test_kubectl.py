"""Jobs beside a pipeline or an operator that writes the same StatefulSet."""

import pytest

from tasks.runtime.errors import Refused
from tasks.runtime.values.objects import CLAIMS, CONFIG_MAPS, STATEFUL_SETS, uid_of
from tasks.volumes.annotations import Want
from tasks.volumes.recreation.rules import RETENTION
from tasks.volumes.requests.target import Target
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tasks import RECONCILE, RESYNC
from tests.support.waiting import eventually
from tests.tasks.volumes.database import GROW, KEEP
from workers.sandbox.samples import claim_template

SERVER_SIDE = ("--server-side", "--force-conflicts", "--field-manager=cd")
GOLD = {"attributes-class.kubetend.io/data": "gold"}


def test_a_forced_apply_of_the_old_manifest_costs_no_claim(database, sandbox):
    db = database()
    sandbox.kubectl("apply", "-f-", stdin=db.manifest())
    claims = {name: uid_of(claim) for name, claim in db.await_up().claims().items()}
    assert "whenDeleted is Retain" in db.annotate(GROW).run().message
    assert "managed by `kubectl apply`" in db.events("RecreationAhead")[0]["message"]

    sandbox.kubectl("apply", "--force", "-f-", stdin=db.manifest())

    eventually(lambda: db.uids().get("db-1") not in (None, db.original_uids["db-1"]))
    assert claims.items() <= db.await_up().uids().items()
    assert not any("deletionTimestamp" in claim["metadata"] for claim in db.claims().values())


@pytest.mark.parametrize("flags", [(), ("--server-side",)])
def test_applying_the_new_manifest_restores_when_deleted(database, sandbox, flags):
    db = database()
    sandbox.kubectl("apply", *flags, "-f-", stdin=db.manifest(replicas=1))
    db.await_up().annotate(GROW).run()
    assert db.live()["spec"][RETENTION]["whenDeleted"] == "Retain"
    sandbox.kubectl("apply", *flags, "-f-", stdin=db.manifest("2Gi", replicas=1))
    db.assert_whole()


def test_keeping_the_template_needs_no_allow_owned_and_new_replicas_catch_up(
    database, kube, namespace
):
    owner = kube.create(CONFIG_MAPS, {"metadata": {"namespace": namespace, "name": "operator"}})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "controller": True}
    db = database().create(
        replicas=1, metadata={"ownerReferences": [{**reference, "uid": uid_of(owner)}]}
    )
    assert "Pass --keep-template" in db.command("plan", "data=2Gi", "--no-keep-template").stderr
    db.ask("data=2Gi").run()
    db.assert_whole()
    assert uid_of(db.live()) == uid_of(db.original)
    db.scale(2).run()
    assert (db.capacities(), db.template()["resources"]["requests"]) == (
        ["2Gi"] * 2,
        {"storage": "1Gi"},
    )


def test_the_setting_is_a_default_that_an_annotation_overrides(database):
    db = database(keep_template=False).create(replicas=1)
    db.annotate({**GROW, **KEEP}).run()
    assert uid_of(db.live()) == uid_of(db.original)
    assert "Write keep or recreate" in db.annotate({"kubetend.io/template": "kep"}).run().message
    db.ask("--no-keep-template").run()
    assert db.template()["resources"]["requests"] == {"storage": "2Gi"}


@pytest.mark.parametrize("sync", ["apply", "replace"])
def test_a_request_outlives_a_sync_and_reaches_new_replicas(database, sandbox, sync):
    db = database()
    in_git = {"size.kubetend.io/data": "1Gi", "attributes-class.kubetend.io/data": "silver"}

    def deploy(annotations=in_git, **spec):
        if sync == "replace":
            db.replace(sandbox, annotations=annotations, **spec)
        else:
            manifest = db.manifest(annotations=annotations, **spec)
            sandbox.kubectl("apply", *SERVER_SIDE, "-f-", stdin=manifest)
        return db.await_up()

    sandbox.kubectl("apply", *SERVER_SIDE, "-f-", stdin=db.manifest(annotations=in_git))
    db.await_up().hold(0).ask("data=5Gi", "--attributes-class=data=gold")
    deploy().run_to("volumes of db-0")
    assert deploy().hold(0, on=False).run().findings == ()
    deploy(replicas=3).run()
    assert (db.capacities(), db.attributes()) == (["5Gi"] * 3, ["gold"] * 3)

    for later in ("gold", "silver"):  # git has the last word once it speaks again
        deploy({"attributes-class.kubetend.io/data": later}, replicas=3).run()
    assert (db.capacities(), db.attributes()) == (["5Gi"] * 3, ["silver"] * 3)


def test_a_replaced_set_gets_a_pass_although_it_has_no_annotation(database, sandbox):
    db = database().create(replicas=1)
    db.ask("data=2Gi").run()
    db.fleet.run(RECONCILE, str(db.key))
    db.replace(sandbox, replicas=2)
    db.await_up().fleet.start()
    eventually(lambda: db.capacities() == ["2Gi", "2Gi"])
    db.replace(sandbox, replicas=3)
    eventually(lambda: db.requests() == ["2Gi"] * 3)


def test_a_replace_does_not_take_the_leader_eviction_from_a_request(database, sandbox):
    db = database().create(replicas=2).ask("--attributes-class=data=gold", "--evict-leaders")
    db.replace(sandbox)
    db.run()
    assert (db.attributes(), len(db.events("EvictingLeaders"))) == (["gold", "gold"], 2)


def test_a_cancelled_request_stays_so_after_a_replace(database, sandbox):
    db = database().create(replicas=2).hold(0)
    db.ask("data=5Gi").run_to("volumes of db-0")
    with pytest.raises(Refused, match="data-db-1 did not get 5Gi"):
        Target(db.kube, VolumesSettings(), db.key).confirm({"data": Want("5Gi")})
    assert "Cancelled" in db.command("cancel").stdout
    db.replace(sandbox)
    db.hold(0, on=False).run()
    assert db.requests() == ["5Gi", "1Gi"]


def test_an_annotation_that_git_takes_back_halfway_stays_visible(database, sandbox):
    db = database()
    sandbox.kubectl("apply", "-f-", stdin=db.manifest(annotations={"size.kubetend.io/data": "5Gi"}))
    db.await_up().hold(0).run_to("volumes of db-0")
    sandbox.kubectl("apply", "-f-", stdin=db.manifest())

    for _ in range(2):
        assert [f.code for f in db.run().findings] == ["job-interrupted"]
        db.hold(0, on=False)
        eventually(lambda: db.capacities() == ["5Gi", "1Gi"])
    listed = db.fleet.invoke("volumes", "status", "-n", db.namespace)
    assert (listed.exit_code, "(data to 5Gi)" in listed.stdout) == (1, True)
    assert "Cancelled" in db.command("cancel").stdout
    assert (db.status()[0], db.run().findings) == (0, ())


def test_an_option_that_modify_overrides_is_no_conflict_for_the_next_apply(database, sandbox):
    db = database()
    manifest = db.manifest(annotations={"kubetend.io/evict-leaders": "false"}, replicas=1)
    sandbox.kubectl("apply", "--server-side", "-f-", stdin=manifest)
    db.await_up().ask("data=2Gi", "--evict-leaders")
    assert "applied" in sandbox.kubectl("apply", "--server-side", "-f-", stdin=manifest)


def test_a_finished_request_is_a_floor_and_undoes_no_later_change(database):
    db = database().create(replicas=1)
    db.annotate({**GROW, **GOLD, **KEEP}).run()
    by_hand = {"resources": {"requests": {"storage": "9Gi"}}, "volumeAttributesClassName": "silver"}
    db.change(CLAIMS, "data-db-0", {"spec": by_hand})
    eventually(lambda: (db.capacities(), db.attributes()) == (["9Gi"], ["silver"]))
    assert (db.run().verdict, db.status()[0]) == ("done", 0)

    db.scale(2).run()
    db.ask("data=3Gi").run()
    assert (db.capacities(), db.attributes()) == (["9Gi", "3Gi"], ["silver", "gold"])
    db.ask("--attributes-class=data=gold").run()
    assert db.attributes() == ["gold", "gold"]


def test_a_mistyped_template_is_lowered_but_an_old_annotation_lowers_nothing(database):
    db = database(keep_template=False).create(replicas=1)
    db.ask("data=20Ti", "--yes").run()
    db.ask("data=20Gi").run()
    assert (db.template()["resources"]["requests"], db.capacities()) == (
        {"storage": "20Gi"},
        ["20Ti"],
    )
    assert db.annotate({"size.kubetend.io/data": "1Gi"}).run().verdict == "done"
    assert db.template()["resources"]["requests"] == {"storage": "20Gi"}


def test_a_template_that_is_larger_than_its_claims_is_reported(database, kube):
    db = database()
    kube.create(
        CLAIMS, {**claim_template(""), "metadata": {"namespace": db.namespace, "name": "data-db-0"}}
    )
    db.create(claim_template("data", "3Gi"), replicas=1)

    def stored():
        db.fleet.run(RESYNC, "*")
        return [f.code for _, found in db.fleet.runtime.findings.of(RECONCILE.name) for f in found]

    assert stored() == ["template-larger"]
    assert "data=3Gi`" in db.fleet.invoke("volumes", "status", "-n", db.namespace).stdout
    kube.delete(STATEFUL_SETS, db.live())
    assert stored() == []
