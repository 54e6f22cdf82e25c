import json
from dataclasses import replace

import pytest

from tasks.runtime.values.objects import Resource
from tests.support.waiting import eventually
from workers.doctor.store import judge
from workers.systems import SYSTEMS

FIT = {"redis_version": "7.2.4", "aof_enabled": 1, "maxmemory_policy": "noeviction"}


def doctor(fleet, *args):
    result = fleet.invoke("doctor", "-o", "json", *args)
    checks = {each["check"]: each for each in json.loads(result.stdout)["checks"]}
    assert all(each["fix"] for each in checks.values() if each["result"] != "ok")
    return result.exit_code, checks


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, {}),
        ({"redis_version": "10.0.0"}, {}),
        ({"redis_version": "6.0.16"}, {"redis version": "failed"}),
        ({"cluster_enabled": 1}, {"redis version": "failed"}),
        ({"aof_enabled": 0}, {"redis persistence": "warning"}),
        ({"maxmemory_policy": "volatile-lru"}, {"redis eviction": "failed"}),
    ],
)
def test_what_makes_a_redis_unfit(change, expected):
    assert {f.check: f.result for f in judge(FIT | change) if f.result != "ok"} == expected


def test_warnings_alone_exit_0_and_a_real_eviction_policy_is_seen(make_fleet, own_redis):
    fleet = make_fleet(redis_url=own_redis.url)
    status, checks = doctor(fleet)
    assert (status, checks["redis persistence"]["result"]) == (0, "warning")
    assert checks["credentials"]["detail"].startswith("admin on Kubernetes v1.")

    own_redis.client.config_set("maxmemory-policy", "allkeys-lru")
    result = fleet.invoke("doctor")
    assert result.exit_code == 1
    assert "fix: Set `maxmemory-policy noeviction`" in result.stdout


def test_a_redis_that_cannot_be_written_fails(make_fleet, own_redis, dead_port):
    own_redis.client.replicaof("127.0.0.1", dead_port)
    status, checks = doctor(make_fleet(redis_url=own_redis.url, systems=["etcd"]))
    assert (status, checks["redis scripts"]["result"]) == (1, "failed")


def test_wrong_credentials_are_both_reported_and_neither_is_shown(make_fleet, sandbox, tmp_path):
    kubeconfig = sandbox.api.write_kubeconfig(tmp_path / "kubeconfig", token="hunter2")
    url = f"redis://:hunter2@127.0.0.1:{sandbox.redis.port}"
    status, checks = doctor(make_fleet(redis_url=url, kubeconfig=str(kubeconfig)))
    assert status == 3
    assert "password" in checks["redis"]["fix"]
    assert checks["credentials"]["result"] == "unreachable"
    assert "hunter2" not in str(checks)


def test_a_sentinel_that_does_not_answer_is_reported_in_one_line(make_fleet, dead_port):
    status, checks = doctor(make_fleet(redis_url=f"sentinel://127.0.0.1:{dead_port}/main"))
    assert status == 3
    assert checks["redis"]["detail"] == f"127.0.0.1:{dead_port}: No master found for 'main'"


def test_the_fix_for_missing_permissions_works(make_fleet, sandbox, namespace):
    fleet, account = make_fleet(), f"{namespace}/fleet"
    status, checks = doctor(fleet, "--as", account)
    assert status == 1
    assert f"list services in {namespace}" in checks["routing permissions"]["detail"]
    assert f"kubetend rbac {account} | kubectl apply" in checks["fleet permissions"]["fix"]

    sandbox.kubectl("apply", "-f", "-", stdin=fleet.invoke("rbac", account).stdout)
    eventually(lambda: doctor(fleet, "--as", account)[0] == 0)


def test_missing_files_namespaces_and_crds_are_named(make_fleet, tmp_path, dead_port, monkeypatch):
    absent = Resource("absent.example", None, "widgets", "Widget")
    systems = [replace(SYSTEMS[0], custom_resources=[absent])]
    monkeypatch.setattr("workers.doctor.cluster.enabled", lambda _settings: systems)
    endpoints = [f"https://127.0.0.1:{dead_port}"]
    cluster = {"name": "main", "endpoints": endpoints, "ca_file": tmp_path / "ca.crt"}
    fleet = make_fleet(systems=["etcd"], etcd={"clusters": [cluster]}, home_namespace="nowhere")
    status, checks = doctor(fleet)
    assert status == 1
    assert checks["etcd.clusters[0].ca_file"]["result"] == "failed"
    assert "kubectl create namespace nowhere" in checks["home namespace"]["fix"]
    assert checks["volumes CRDs"]["detail"].endswith("Widget")
