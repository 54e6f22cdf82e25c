"""The sandbox's downloads, and its promise to leave nothing behind."""

import shlex
import signal
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import psutil
import pytest

from tasks.runtime.errors import KubetendError
from tasks.runtime.settings import SandboxSettings
from tests.support.fleet import invoke
from tests.support.waiting import all_gone, eventually
from workers.local import binaries
from workers.local.fleet import KUBETEND
from workers.local.processes import free_port

PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
PARENT = """
import sys
from workers.local.processes import ProcessGroup
with ProcessGroup() as group:
    group.spawn("child", ["sh", "-c", "sleep 300 & wait"])
    print(group.folder, flush=True)
    sys.stdin.read()
    raise RuntimeError
"""
HELP = """
import sys
from workers.cli.main import kubetend
kubetend(["--help"], standalone_mode=False)
print(*sys.modules)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL, "failure"])
def test_nothing_outlives_the_parent(ending):
    parent = psutil.Popen([sys.executable, "-c", PARENT], text=True, **PIPES)
    folder = Path(parent.stdout.readline().strip())
    eventually(lambda: len(parent.children(recursive=True)) == 3)
    children = parent.children(recursive=True)
    if ending != "failure":
        parent.send_signal(ending)
    parent.communicate()
    eventually(lambda: all_gone(children) and not folder.exists())


def test_up_runs_a_fleet_on_an_embedded_redis_until_it_is_stopped(sandbox, namespace):
    env = {**sandbox.environment(), "KUBETEND_NAMESPACES": namespace, "KUBETEND_SYSTEMS": "volumes"}
    del env["KUBETEND_REDIS_URL"]
    with psutil.Popen(
        [*KUBETEND, "up", f"--port={free_port()}"], env=env, text=True, **PIPES
    ) as up:
        try:
            name, url = shlex.split(up.stdout.readline())[1].split("=", 1)
            assert any("The fleet is up" in line for line in up.stderr)
            assert invoke("status", env={**env, name: url}).exit_code == 0
            children = up.children(recursive=True)
        finally:
            up.terminate()
        assert up.wait(90) == 0
    eventually(lambda: all_gone(children))


@pytest.mark.parametrize(("served", "message"), [(False, "Check the network"), (True, "SHA-256")])
def test_a_failed_download_says_what_to_do(tmp_path, monkeypatch, served, message):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    package = binaries.REDIS[0]
    if served:
        (tmp_path / "linux-64").mkdir()
        (tmp_path / "linux-64" / package.file).write_text("something else")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as mirror:
        threading.Thread(target=mirror.handle_request, daemon=True).start()
        settings = SandboxSettings(channel=f"http://127.0.0.1:{mirror.server_port}")
        with pytest.raises(KubetendError, match=f"{message}.*KUBETEND_SANDBOX__BINARIES"):
            binaries.install([package], settings)
    assert not list(tmp_path.rglob("redis-server"))


def test_help_imports_nothing_slow():
    modules = subprocess.check_output([sys.executable, "-c", HELP], text=True).splitlines()[-1]
    assert not {"celery", "kubernetes", "pydantic", "redis"} & set(modules.split())
