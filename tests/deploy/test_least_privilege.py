"""Installs the chart, then plays every demo scene on a fleet that has only the chart's token."""

import json
import subprocess
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import pytest

from tasks.runtime.settings import Settings
from tasks.runtime.store.connection import Store
from tasks.runtime.values.objects import CONFIG_MAPS, NAMESPACES, name_of
from tests.promises.interface import assert_released_json_fields
from tests.support.fleet import invoke
from workers.demo.stage import Stage
from workers.local.fleet import LocalFleet
from workers.sandbox.cluster import Sandbox
from workers.systems import NAMES

pytestmark = pytest.mark.faults

HOME = "kubetend"
ACCOUNT = f"system:serviceaccount:{HOME}:kubetend"
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "users": [ACCOUNT]}],
}


class QuickStage(Stage):
    """The scenes' commands run in this process, as the administrator."""

    def kubetend(self, *args, expect=0):
        with chdir(self.folder):
            result = invoke(*args, env={**self.sandbox.environment(), **self.exports})
        assert result.exit_code == expect, result.output


@pytest.fixture
def audited(sandbox_settings, tmp_path):
    """A sandbox of its own, and a function that lists what the fleet has asked of it."""
    policy, log = tmp_path / "policy.json", tmp_path / "audit.log"
    policy.write_text(json.dumps(POLICY))
    flags = [f"--audit-policy-file={policy}", f"--audit-log-path={log}"]
    with Sandbox(sandbox_settings, api_flags=flags) as cluster:
        cluster.install_crds()
        yield cluster, lambda: [json.loads(line) for line in log.read_text().split("\n")[:-1]]


@pytest.mark.parametrize("limited", [False, True], ids=["whole cluster", "named namespaces"])
def test_every_system_does_its_job_with_the_charts_permissions(helm, audited, limited):
    cluster, requests = audited
    stage = QuickStage(cluster)
    scenes = {name: import_module(f"workers.demo.{name}").SCENE for name in NAMES}
    settings = {name: scene.prepare(stage) for name, scene in scenes.items()}
    used = [n for n in map(name_of, cluster.kube.list(NAMESPACES)) if not n.startswith("kube-")]
    helm(
        *("install", "kubetend", f"--namespace={HOME}", "--create-namespace"),
        cluster=cluster,
        settings=settings,
        namespaces=used if limited else [],
    )

    installed = cluster.kube.get(CONFIG_MAPS, HOME, "kubetend-settings")
    Path(stage.exports["KUBETEND_CONFIG"]).write_text(installed["data"]["kubetend.yaml"])
    token = cluster.kubectl("create", "token", "kubetend", "-n", HOME).strip()
    kubeconfig = cluster.api.write_kubeconfig(stage.folder / "account", token=token)
    env = {**cluster.environment(), **stage.exports, "KUBECONFIG": str(kubeconfig)}
    fleet = LocalFleet(cluster.group, Store(Settings(redis_url=cluster.redis.url)), env)
    fleet.start("leader")
    fleet.start("worker")
    fleet.wait()

    try:
        for scene in scenes.values():
            scene.play(stage)
    finally:
        assert [r["responseStatus"]["message"] for r in requests() if denied(r)] == []
    done = {(r["verb"], r["objectRef"]["resource"]) for r in requests() if "objectRef" in r}
    assert done >= {
        ("delete", "statefulsets"),
        ("patch", "tidbclusters"),
        ("update", "httproutes"),
        ("delete", "ingresses"),
        ("list", "endpointslices"),
    }

    if not limited:
        assert_released_json_fields({**cluster.environment(), **stage.exports})

    doctor = invoke("doctor", env=env)
    assert (doctor.exit_code, ACCOUNT in doctor.stdout) == (0, True), doctor.output
    assert may(cluster, "delete", "statefulsets", "kube-system") != limited
    assert not may(cluster, "get", "secrets", HOME)
    assert not may(cluster, "patch", "configmaps", HOME)  # so it cannot lift its own pause


def denied(request):
    """A slow claim makes the fleet try for its Events, which it can do without."""
    asked = request["verb"], request.get("objectRef", {}).get("resource")
    return request["responseStatus"]["code"] == 403 and asked != ("list", "events")


def may(cluster, verb, resource, namespace):
    arguments = ["auth", "can-i", verb, resource, "-n", namespace, f"--as={ACCOUNT}"]
    asked = subprocess.run(
        [cluster.binaries / "kubectl", *arguments], env=cluster.environment(), capture_output=True
    )
    return {b"yes": True, b"no": False}[asked.stdout.split()[0]]
