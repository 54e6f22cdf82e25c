"""No Docker engine is needed: Compose reads the file, and its commands run as local processes."""

import json
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.support.fleet import invoke
from tests.support.operations import fetch
from tests.support.waiting import eventually
from workers.local import binaries
from workers.local.processes import free_port

ROOT = Path(__file__).parents[2]
PASSWORDS = {"REDIS_PASSWORD": "r@d/s pa$$", "FLOWER_PASSWORD": "petal"}


@pytest.fixture
def compose_config(sandbox_settings, tmp_path):
    program = binaries.install(binaries.COMPOSE, sandbox_settings) / "docker-compose"
    example = ROOT / "deploy/compose/example.env"

    def config(**variables):
        return subprocess.run(
            [program, f"--env-file={example}", "config", "--format=json"],
            cwd=ROOT,
            env={"HOME": str(tmp_path), **variables},
            capture_output=True,
            text=True,
        )

    return config


@pytest.fixture
def services(compose_config, sandbox):
    result = compose_config(**PASSWORDS, KUBECONFIG_FILE=str(sandbox.api.kubeconfig))
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_it_will_not_start_without_passwords(compose_config):
    result = compose_config(KUBECONFIG_FILE=os.devnull)
    assert result.returncode != 0
    assert "PASSWORD in .env" in result.stderr


def test_only_flower_is_published_and_only_on_loopback(services):
    assert services.keys() == {"redis", "leader", "worker", "flower"}
    published = [(name, p["host_ip"]) for name, s in services.items() for p in s.get("ports", [])]
    assert published == [("flower", "127.0.0.1")]
    assert "container_name" not in services["worker"]  # it would rule out --scale


def test_its_commands_and_health_checks_make_a_fleet(services, sandbox, group, tmp_path):
    ports = {"6379": free_port(), "5555": free_port()}
    path = os.pathsep.join([sysconfig.get_path("scripts"), sandbox.environment()["PATH"]])

    def start(name, entrypoint=("kubetend",)):
        """Ports, addresses and mounts become local ones. Nothing else is changed."""
        service = services[name]
        local = {
            **{mount["target"]: mount["source"] for mount in service["volumes"]},
            "/data": tmp_path,
            "0.0.0.0": "127.0.0.1",
            "//redis": "//127.0.0.1",
            "$$": "$",
            "9801": free_port(),
            "9802": free_port(),
            **ports,
        }
        pattern = re.compile("|".join(map(re.escape, local)))

        def here(text):
            return pattern.sub(lambda match: str(local[match[0]]), text)

        env = {"PATH": path, **{key: here(text) for key, text in service["environment"].items()}}
        process = group.spawn(name, [*entrypoint, *map(here, service["command"])], env)
        kind, *check = map(here, service["healthcheck"]["test"])
        return process, env, ["sh", "-c", *check] if kind == "CMD-SHELL" else check

    def healthy(_process, env, check):
        return subprocess.run(check, env=env, capture_output=True).returncode == 0

    redis = start("redis", entrypoint=())
    eventually(lambda: healthy(*redis), every=0.2)
    members = [start(name) for name in ("leader", "worker", "worker", "flower")]
    for member in members:
        eventually(lambda member=member: member[0].check() or healthy(*member), every=1)

    env = members[0][1]
    eventually(lambda: "Workers: 2" in invoke("status", env=env).stdout, every=0.5)
    checks = json.loads(invoke("doctor", "-o", "json", env=env).stdout)["checks"]
    assert {each["result"] for each in checks if each["check"].startswith("redis")} == {"ok"}
    assert fetch(ports["5555"], "/tasks")[0] == 401
    assert fetch(ports["5555"], "/tasks", login="admin:petal")[0] == 200

    redis[0].kill()
    assert not healthy(*redis)
    eventually(lambda: not healthy(*members[1]), every=0.5)
