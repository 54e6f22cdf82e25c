"""A real leader and worker, with only the permissions that the system declares."""

import json
import signal
from pathlib import Path

from tasks.runtime import pause
from tasks.runtime.values.objects import INGRESSES, dig, uid_of
from tasks.tenants.permissions import in_tenant
from tasks.tenants.settings import Policy
from tasks.tenants.tasks import SYSTEM
from tests.support.waiting import eventually
from tests.tasks.tenants.objects import ADDRESS, spec
from tests.tasks.tenants.world import rules_of, token_with


def test_the_fleet_syncs_by_events_and_survives_its_faults(
    world, a, b, sandbox, own_redis, tmp_path
):
    rules = rules_of([*SYSTEM.permissions(world.fleet.settings), pause.PERMISSION])
    token = token_with(world.host, world.id, rules)
    kubeconfig = sandbox.api.write_kubeconfig(tmp_path / "host", token=token)
    a.lead_to(token=token_with(a.kube, world.id, rules_of(in_tenant([Policy()]))))

    # Drift from before any leader ran. Beat is too slow to help with anything here.
    for name in ("bent", "gone"):
        a.synced(name)
    a.bend("bent", spec=spec(f"typo.{a.domain}"))
    a.remove("gone")
    shared = {
        "redis_url": own_redis.url,
        "kubeconfig": str(kubeconfig),
        "worker": {"concurrency": 3},
    }
    fleet = world.configure(fleet=shared, interval="1h", timeout=10).start()
    eventually(lambda: a.copy("bent")["spec"] == a.get("bent")["spec"])
    for _ in "12":
        result = fleet.invoke("tenants", "patrol", "-o", "json")
        assert result.exit_code == 0, result.output
    assert [t["name"] for t in json.loads(result.stdout)["tenants"]] == [a.name, b.name]
    assert a.copy("gone") is None
    assert fleet.invoke("tenants", "patrol", "nobody").exit_code == 2

    a.add(body=spec(world.shared_domain))
    eventually(lambda: dig(a.copy(), "spec") == spec(world.shared_domain))
    a.bend(status=ADDRESS)
    eventually(lambda: a.get()["status"] == ADDRESS)
    first = a.copy()
    world.host.delete(INGRESSES, first)
    eventually(lambda: dig(a.copy(), "spec") == first["spec"])
    assert uid_of(a.copy()) != uid_of(first)
    refused = a.add("grab", spec("bank.example"))
    eventually(lambda: "DomainNotAllowed" in a.events(refused))
    a.remove()
    eventually(lambda: a.copy() is None)

    before = a.copies()
    a.server.process.send_signal(signal.SIGSTOP)
    try:
        own_redis.client.flushall()
        a.bend("bent", spec=spec(f"typo.{a.domain}"))
        b.add()
        eventually(b.copy)
    finally:
        a.server.process.send_signal(signal.SIGCONT)
    eventually(lambda: a.copy("bent")["spec"] == a.get("bent")["spec"])
    assert a.copies() == before

    # A shell with other settings cannot offboard a live tenant. Editing the fleet's file can.
    config = Path(fleet.env["KUBETEND_CONFIG"])
    settings = json.loads(config.read_text())
    settings["tenants"]["clusters"] = [a.settings()]
    settings["kubeconfig"] = str(sandbox.api.kubeconfig)
    other = tmp_path / "other.yaml"
    other.write_text(json.dumps(settings))
    offboard = ("tenants", "offboard", b.name, "--yes", "--config", other)
    eventually(lambda: fleet.invoke("status").exit_code == 0)
    assert "still a tenant" in fleet.invoke(*offboard).stderr
    config.write_text(json.dumps(settings))
    assert (fleet.invoke(*offboard).exit_code, b.copy()) == (0, None)
