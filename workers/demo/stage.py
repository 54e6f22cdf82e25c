"""What the demo's scenes play on."""

import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from pydantic import SecretStr

from tasks.runtime.errors import KubetendError
from tasks.runtime.settings import Settings
from tasks.runtime.store.connection import Store
from tasks.runtime.values.objects import NAMESPACES, Object
from workers.cli import render
from workers.local.fleet import KUBETEND, LocalFleet, wait_for_flower
from workers.local.processes import free_port
from workers.sandbox.cluster import Sandbox


class Stage:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.kube = sandbox.kube
        self.folder = sandbox.group.folder
        self._config = self.folder / "kubetend.yaml"
        self._flower_port = free_port()
        self.flower_url = f"http://127.0.0.1:{self._flower_port}"
        self._env = {**sandbox.environment(), "KUBETEND_CONFIG": str(self._config)}

    @property
    def exports(self) -> dict[str, str]:
        return {**self.sandbox.exports, "KUBETEND_CONFIG": str(self._config)}

    def start_fleet(self, settings: Object, *, flower: bool) -> None:
        self._config.write_bytes(orjson.dumps({**settings, "flower": {"port": self._flower_port}}))
        store = Store(Settings(redis_url=SecretStr(self.sandbox.redis.url)))
        fleet = LocalFleet(self.sandbox.group, store, self._env)
        if flower:  # first, because it knows only the tasks that it has seen
            wait_for_flower(fleet.start("flower"), self.flower_url)
        fleet.start("leader")
        fleet.start("worker")
        fleet.wait()

    def add_namespace(self, name: str) -> None:
        self.kube.create(NAMESPACES, {"metadata": {"name": name}})

    def heading(self, title: str) -> None:
        render.line()
        render.line(f"== {title}", bold=True)

    def say(self, text: str) -> None:
        render.line()
        render.line(text)

    def kubetend(self, *args: str, expect: int = 0) -> None:
        """Show a command and run it. The demo fails if it ends with another status."""
        self._run("kubetend", KUBETEND, args, expect)

    def kubectl(self, *args: str) -> None:
        self._run("kubectl", [str(self.sandbox.binaries / "kubectl")], args, 0)

    def wait_until(self, what: str, reached: Callable[[], object], timeout: float = 90) -> None:
        deadline = time.monotonic() + timeout
        while not reached():
            if time.monotonic() > deadline:
                raise KubetendError(f"The demo waited {timeout:g} s for {what}. Run it again.")
            time.sleep(0.1)

    def _run(self, name: str, program: Sequence[str], args: Sequence[str], expect: int) -> None:
        render.line(f"$ {shlex.join([name, *args])}", fg="cyan")
        # With no input, so that no command stops to ask the viewer a question.
        status = subprocess.call(
            [*program, *args], env=self._env, cwd=self.folder, stdin=subprocess.DEVNULL
        )
        if status != expect:
            raise KubetendError(f"The demo's `{name}` exited with status {status}, not {expect}.")


@dataclass(frozen=True)
class Scene:
    title: str
    # Runs before the fleet starts, and returns the system's section of the settings.
    prepare: Callable[[Stage], dict[str, Any]]
    play: Callable[[Stage], None]
    tips: Sequence[str]  # commands to try after --keep
