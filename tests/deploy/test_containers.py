"""What a container is to a process: its own network, and being PID 1. Both are real namespaces."""

import os
import shlex
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest
import yaml

UNSHARE = ["unshare", "--user", "--map-root-user", "--pid", "--kill-child"]
KUBETEND = Path(sysconfig.get_path("scripts"), "kubetend")
# Brings loopback up (SIOCSIFFLAGS), starts the given commands, and asks each port in each family.
IN_THE_POD = """
import fcntl, socket, struct, subprocess, sys, time
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
for command in sys.argv[1:]:
    subprocess.Popen(command, shell=True, stdout=sys.stderr)
for port in 6379, 9801, 5555:
    for family, host in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
        while socket.socket(family).connect_ex((host, port)):
            time.sleep(0.1)
subprocess.run(["redis-cli", "-h", "::1", "config", "get", "maxmemory"])
"""


def test_the_charts_commands_listen_in_both_families_and_redis_has_a_limit(helm, sandbox, tmp_path):
    objects = {
        (each["kind"], each["metadata"]["name"].removeprefix("kubetend-")): each
        for each in yaml.safe_load_all(helm("template", "kubetend", systems=["etcd"]))
        if each
    }
    redis, leader, flower = (
        objects[key]["spec"]["template"]["spec"]["containers"][0]
        for key in [("StatefulSet", "redis"), ("Deployment", "leader"), ("Deployment", "flower")]
    )
    (config := tmp_path / "settings").write_text(
        objects["ConfigMap", "settings"]["data"]["kubetend.yaml"]
    )
    commands = [shlex.join([str(KUBETEND), *each["args"]]) for each in (leader, flower)]
    commands.append(redis["command"][-1].replace("/data", str(tmp_path)))
    env = {
        **sandbox.environment(),
        "KUBECONFIG": os.devnull,
        "KUBETEND_CONFIG": str(config),
        "KUBETEND_REDIS_URL": "redis://:secret@[::1]:6379/0",
        "KUBETEND_FLOWER__BASIC_AUTH": "admin:secret",
        "REDISCLI_AUTH": "secret",
        "MEMORY_LIMIT": str(2**30),
    }
    in_the_pod = [*UNSHARE, "--net", sys.executable, "-c", IN_THE_POD, *commands]
    printed = subprocess.check_output(in_the_pod, env=env, text=True, timeout=120)
    assert printed.split() == ["maxmemory", str(2**29)]


@pytest.mark.parametrize("command", ["worker", "leader", "flower"])
def test_as_pid_1_a_sigterm_during_the_imports_ends_the_process(sandbox, dead_port, command):
    env = {
        **sandbox.environment(),
        "KUBETEND_REDIS_URL": f"redis://127.0.0.1:{dead_port}",
        "PYTHONPROFILEIMPORTTIME": "1",
    }
    with subprocess.Popen([*UNSHARE, KUBETEND, command], env=env, stderr=subprocess.PIPE) as outer:
        try:
            next(line for line in outer.stderr if b"click" in line)
            psutil.Process(outer.pid).children()[0].send_signal(signal.SIGTERM)
            outer.communicate(timeout=60)
            assert outer.returncode in (0, 128 + signal.SIGTERM)
        finally:
            outer.kill()
