"""One fleet, one cluster: two real API servers, and one kubeconfig with a context for each."""

import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from tasks.routing.tasks import AUDIT
from tasks.runtime.context import Runtime
from tasks.runtime.errors import WrongCluster
from tasks.runtime.fleet import membership, running_settings
from tasks.runtime.pause import NAME
from tasks.runtime.store.cluster import claim, served_cluster
from tasks.runtime.store.members import LeaderLock, Member, Roster
from tasks.runtime.values.objects import CONFIG_MAPS, NAMESPACES, uid_of
from tests.support.systems import announce_settings
from tests.support.waiting import eventually
from workers.local.processes import ProcessGroup
from workers.sandbox.servers import ApiServer

ETCD = {"clusters": [{"name": "main", "endpoints": ["http://127.0.0.1:1"]}]}


@pytest.fixture(scope="module")
def prod(sandbox):
    with ProcessGroup() as group:
        api = ApiServer(group, sandbox.binaries, sandbox.etcd, "prod")
        api.wait()
        yield api


@pytest.fixture
def kubeconfig(sandbox, prod, tmp_path):
    """Writes the file. Keywords replace a context's server or token."""

    def write(current="staging", staging=sandbox.api, token="", url=""):
        document = {"current-context": current, "clusters": [], "users": [], "contexts": []}
        for name, api in {"staging": staging, "prod": prod}.items():
            server = {"server": url or api.url, "certificate-authority": str(api.ca_file)}
            document["clusters"].append({"name": name, "cluster": server})
            document["users"].append({"name": name, "user": {"token": token or api.token}})
            document["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
        (tmp_path / "new").write_text(json.dumps(document))
        return str((tmp_path / "new").replace(tmp_path / "kubeconfig"))

    return write


@pytest.fixture
def staging(make_fleet, kubeconfig, lasting_members):
    """A fleet that Redis shows as live."""
    fleet = make_fleet(kubeconfig=kubeconfig(), etcd=ETCD, gateway={"controllers": ["a.example/b"]})
    announce_settings(fleet)
    LeaderLock(fleet.runtime.store, "leader").acquire()
    Roster(fleet.runtime.store, "worker").announce(Member("worker", 4))
    return fleet


def uid(kube):
    return uid_of(kube.get(NAMESPACES, None, "kube-system"))


@pytest.mark.parametrize(
    "command",
    [
        *("status", "findings", "doctor", "pause", "resume", "volumes usage"),
        "volumes modify statefulset/db data=5Gi",
        *("gateway status", "gateway publish -f-", "gateway publish -f- --dry-run"),
        *("etcd status", "etcd check", "etcd maintain main --yes", "routing audit --last"),
        *("tenants status", "tenants patrol", "tenants offboard acme --yes"),
    ],
)
def test_a_command_of_another_cluster_is_refused_and_names_both(staging, kube, prod, command):
    result = staging.invoke("--context", "prod", *command.split(), stdin="")
    assert result.exit_code == 1
    for text in ("context staging", uid(kube), "context prod", uid(prod.kube)):
        assert text in result.output
    assert not list(prod.kube.list(CONFIG_MAPS, fields=f"metadata.name={NAME}"))


def test_the_current_context_is_compared_too_and_none_needs_no_cluster(staging, kubeconfig, kube):
    kubeconfig("prod")
    assert "context prod" in staging.invoke("status").stderr
    shown = staging.invoke("status", "--kubeconfig", os.devnull, "-o", "json")
    assert json.loads(shown.stdout)["cluster"]["uid"] == uid(kube)
    assert uid(kube) in staging.invoke("status", "--context", "staging").stdout


@pytest.mark.parametrize("command", ["findings", "etcd maintain main --yes", "volumes policy"])
def test_a_context_that_does_not_exist_is_an_error(staging, command):
    result = staging.invoke("--context", "absent", *command.split())
    assert (result.exit_code, "no context 'absent'" in result.stderr) == (3, True)


@pytest.mark.parametrize(
    "command",
    [
        *("completion bash", "sandbox", "rbac a/b", "gateway schema", "gateway check -f-"),
        *("routing audit -f-", "etcd check --standalone", "etcd check --endpoint 127.0.0.1:1"),
    ],
)
def test_a_context_that_would_choose_nothing_is_refused(staging, command):
    result = staging.invoke("--context", "staging", *command.split(), stdin="")
    assert (result.exit_code, "--context has no effect" in result.stderr) == (2, True)


def test_without_the_uid_only_the_same_address_and_ca_will_do(staging, kubeconfig, dead_port):
    kubeconfig(token="rejected")
    assert staging.invoke("etcd", "check", "--no-wait").exit_code == 0
    kubeconfig(url=f"https://127.0.0.1:{dead_port}")
    refused, told = staging.invoke("etcd", "check", "--no-wait"), staging.invoke("status")
    assert (refused.exit_code, "may be another" in refused.stderr) == (3, True)
    assert ("may be another" in told.stderr, "Cluster: context staging" in told.stdout) == (1, 1)


def test_a_fleet_of_0_2_0_cannot_confirm_a_context_until_a_new_member_joins(make_fleet, kubeconfig):
    fleet = make_fleet(kubeconfig=kubeconfig(), etcd=ETCD)
    store, profile = fleet.runtime.store, running_settings.shared_part(fleet.settings)
    running_settings.publish(store, profile)
    assert "does not say which cluster" in fleet.invoke("resume").stderr
    assert fleet.invoke("resume", "--context", "staging").exit_code == 1
    membership.join(fleet.runtime)
    running_settings.publish(store, profile)  # an old worker's next heartbeat
    assert fleet.invoke("resume", "--context", "staging").exit_code == 0


def test_renewed_credentials_are_those_of_the_first_context(make_fleet, kubeconfig, kube):
    runtime = make_fleet(kubeconfig=kubeconfig(token="expired")).runtime
    assert runtime.kube.transport.credentials.context == "staging"
    kubeconfig("prod")
    assert uid(runtime.kube) == uid(runtime.with_settings(runtime.settings).kube) == uid(kube)


def test_a_context_that_is_pointed_elsewhere_is_not_followed(make_fleet, kubeconfig, prod, kube):
    runtime = make_fleet(kubeconfig=kubeconfig(token="expired")).runtime
    assert runtime.kube.transport.credentials.context == "staging"
    kubeconfig(staging=prod)
    with pytest.raises(WrongCluster, match=prod.url):
        uid(runtime.kube)
    kubeconfig()
    assert uid(runtime.kube) == uid(kube)


def test_a_member_sends_nothing_to_another_cluster_at_the_same_address(make_fleet, kube, namespace):
    settings = make_fleet().settings
    member = Runtime(settings, member=True)
    member.pin.credentials()
    member.pin.hold(replace(member.pin.identity, uid="rebuilt"))
    with pytest.raises(WrongCluster, match=uid(kube)):
        member.kube.create(CONFIG_MAPS, {"metadata": {"namespace": namespace, "name": "no"}})
    assert not kube.find(CONFIG_MAPS, namespace, "no")


def test_a_member_that_began_during_an_outage_records_the_uid_later(make_fleet, kubeconfig, kube):
    member = Runtime(make_fleet(kubeconfig=kubeconfig(token="rejected")).settings, member=True)
    membership.join(member)
    assert served_cluster(member.store).uid == ""
    kubeconfig()
    member.pause.read()
    assert served_cluster(member.store).uid == uid(kube)


def children_of(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def test_real_processes_stay_with_their_cluster(make_fleet, kubeconfig, kube, prod, namespace):
    fleet = make_fleet(kubeconfig=kubeconfig(), systems=["routing"], worker={"concurrency": 1})
    leader, worker = fleet.start().processes.members
    assert all(uid(kube) in process.output() for process in (leader, worker))

    kubeconfig("prod")
    for role in ("worker", "leader"):
        refused = fleet.shell(role)
        assert refused.returncode == 1
        assert f"{uid(kube)}), but this process has context prod" in refused.stderr

    # Only staging has the pause, so a new child that read prod would run the audit.
    kube.create(
        CONFIG_MAPS, {"metadata": {"namespace": namespace, "name": NAME}, "data": {"routing": ""}}
    )
    [child] = children_of(worker)
    os.kill(int(child), signal.SIGKILL)
    eventually(lambda: set(children_of(worker)) - {child})
    ledger = fleet.runtime.ledger
    since = ledger.add(AUDIT, ["key"])
    assert eventually(lambda: ledger.answers(AUDIT, ["key"], since))["key"].reason == "paused"

    store = fleet.runtime.store
    store.redis.delete(store.key("cluster"))
    assert eventually(lambda: served_cluster(store)).uid == uid(kube)
    store.redis.set(store.key("cluster"), json.dumps(vars(prod.kube.identify()[0])))
    eventually(lambda: not (leader.running or worker.running))
    assert (leader.wait(), worker.wait()) == (1, 1)
    with pytest.raises(WrongCluster, match="no cluster"):
        claim(store, None)
