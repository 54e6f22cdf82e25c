"""The commands that need no fleet."""

import json
from pathlib import Path

import pytest

from tasks.runtime.values.objects import CONFIG_MAPS, INGRESSES, uid_of
from tasks.tenants import names
from tasks.tenants.tasks import PATROL
from tests.support.golden import assert_golden
from tests.tasks.tenants.objects import ADDRESS, spec


def findings(result):
    tenants = json.loads(result.stdout)["tenants"]
    return {(f["name"], f["kind"], f["managedBy"]) for t in tenants for f in t["findings"]}


def test_a_dry_run_prints_fields_and_needs_no_redis(world, a, b, dead_port, namespace):
    a.synced()
    assert world.fleet.invoke("tenants", "patrol", "--dry-run").exit_code == 0
    bent = a.bend(spec=spec(f"bent.{a.domain}"))
    b.add()
    fleet = world.configure(fleet={"redis_url": f"redis://127.0.0.1:{dead_port}"})
    result = fleet.invoke("tenants", "patrol", "--dry-run")
    assert result.exit_code == 1
    assert f'spec.rules[0].host: "bent.{a.domain}" -> "web.{a.domain}"' in result.stdout
    assert f"missing  ingress/{b.place()}/web" in result.stdout
    assert (a.copy(), b.copy()) == (bent, None)
    assert len(list(world.host.list(CONFIG_MAPS, namespace, labels=names.INSTALLATION))) == 1


def test_the_documented_json(world, a):
    a.synced()
    a.bend(spec=spec(f"bent.{a.domain}"))
    a.add("new", spec(f"new.{a.domain}"))
    shown = json.loads(
        world.fleet.invoke("tenants", "patrol", a.name, "--dry-run", "-ojson").stdout
    )
    text = json.dumps({name: shown[name] for name in ("tenants", "departed")}, indent=1)
    text = text.replace(a.domain, "acme.example").replace(a.name, "acme")
    assert_golden(Path(__file__).parent / "golden/dry-run.json", text + "\n")


def test_a_dry_run_reports_each_broken_tenant_alone(world, a, b):
    a.kubeconfig.unlink()
    b.add()
    result = world.fleet.invoke("tenants", "patrol", "--dry-run", "-o", "json")
    assert [t["health"] for t in json.loads(result.stdout)["tenants"]] == ["failing", "healthy"]
    assert (result.exit_code, findings(result)) == (1, {("web", "missing", "kubetend")})


def test_virtualclusters_own_copies_are_reported_and_never_changed(world, a):
    world.configure(check_backends=False)
    a.synced("ours")
    original = a.add(body=spec(a.domain))
    for name in ("web", "gone"):
        marks = {names.CLUSTER: a.name, names.NAMESPACE: "default", names.UID: uid_of(original)}
        metadata = {"name": name, "namespace": a.place(), "annotations": marks}
        world.host.create(INGRESSES, {"metadata": metadata, "spec": spec(f"old.{a.domain}")})
    before = a.bend(status=ADDRESS), a.copy("gone"), original
    assert findings(world.fleet.invoke("tenants", "patrol", "--dry-run", "-o", "json")) == {
        ("web", "spec", "virtualcluster"),
        ("web", "status", "virtualcluster"),
        ("gone", "orphan", "virtualcluster"),
    }
    for step in (a.down, a.up, a.patrol, a.patrol):
        step()
    world.configure(clusters=[]).invoke("tenants", "offboard", a.name, "--yes")
    assert (a.copy(), a.copy("gone"), a.get()) == before


def test_a_dry_run_reports_a_name_that_the_host_took_later(world, a, namespace):
    copy = a.synced()
    metadata = {"name": "own", "namespace": namespace}
    world.host.create(INGRESSES, {"metadata": metadata, "spec": copy["spec"]})
    result = world.fleet.invoke("tenants", "patrol", a.name, "--dry-run")
    assert f"default/web: On the host, {namespace}/own also serves" in result.stdout


def test_check_is_a_dry_run_and_a_threshold_replaces_the_commands_own_rule(world, a, b):
    a.add()
    b.kubeconfig.unlink()

    def checked(*args):
        result = world.fleet.invoke("check", "tenants", "-ojson", *args)
        report = json.loads(result.stdout)
        assert f"Objects of tenant {b.name}" in [gap["what"] for gap in report["notChecked"]]
        return result.exit_code, [(each["code"], each["subject"]) for each in report["findings"]]

    failing = ("failing", f"tenant/{b.name}")
    assert checked("-A") == (1, [failing, ("missing", f"ingress/{a.place()}/web")])
    assert (checked("-n", "default"), a.copy()) == ((1, [failing]), None)
    dry_run = ("tenants", "patrol", a.name, "--dry-run")
    statuses = [world.fleet.invoke(*dry_run, *more).exit_code for more in ([], ["--fail-on=error"])]
    assert statuses == [1, 0]


def test_with_no_tenant_nothing_is_called_checked(world):
    fleet = world.configure(clusters=[])
    for command in ("check tenants -A", "tenants patrol --dry-run", "findings tenants"):
        result = fleet.invoke(*command.split())
        assert (result.exit_code, result.stdout.count("No tenant is configured.")) == (1, 1)
        assert "Checked:" not in result.stdout


def test_status_shows_health_counts_and_last_success(world, a, b):
    a.synced()
    assert "never" in world.fleet.invoke("tenants", "status").stdout
    b.kubeconfig.unlink()
    world.fleet.run(PATROL, "*")
    result = world.fleet.invoke("tenants", "status")
    rows = [line.split() for line in result.stdout.splitlines()]
    assert rows[1][:7] == [a.name, "healthy", "1", "1", "0", "0", "1"]
    assert (rows[1][-1], rows[2][1], result.exit_code) == ("ago", "failing", 1)
    assert "Check the path" in result.stdout


def test_offboarding_takes_a_departure_and_a_confirmation(world, a, b, namespace):
    a.synced()
    kept = b.synced()
    assert "still a tenant" in world.fleet.invoke("tenants", "offboard", a.name, "-y").stderr
    fleet = world.configure(clusters=[b.settings()])
    assert f"kubetend tenants offboard {a.name}" in fleet.invoke("tenants", "status").stdout
    for answer in ("", "n\n"):
        assert fleet.invoke("tenants", "offboard", a.name, stdin=answer).exit_code == 1
    assert a.copy()

    result = fleet.invoke("tenants", "offboard", a.name, stdin="y\n")
    assert (result.exit_code, a.copy(), b.copy()) == (0, None, kept)
    [pin] = world.host.list(CONFIG_MAPS, namespace, labels=names.INSTALLATION)
    assert pin["data"]["tenant"] == b.name
    assert fleet.invoke("tenants", "status").exit_code == 0


@pytest.mark.parametrize(
    ("args", "status", "complaint"),
    [
        ("patrol", 3, "--dry-run"),
        ("patrol nobody --dry-run", 2, "is not a tenant"),
        ("patrol --max-deletions 5", 2, "needs a tenant's name"),
        ("offboard a,b=c", 2, "cannot be a tenant's name"),
        ("offboard nobody --yes", 1, "has nothing of a tenant"),
        ("repin nobody 12", 2, "not a valid UUID"),
        ("repin nobody 0b5e4c1e-6d0a-4a53-9b0c-6f3f0d8e2a11", 1, "has no pin"),
    ],
)
def test_mistakes_are_explained(world, args, status, complaint):
    result = world.fleet.invoke("tenants", *args.split())
    assert result.exit_code == status
    assert complaint in result.stderr
