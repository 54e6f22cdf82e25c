"""Leaders, workers and Flower as child processes of this one."""

import sys
import urllib.request
from collections.abc import Mapping

from tasks.runtime.store.connection import Store
from tasks.runtime.store.members import Role, Roster, active_leader
from workers.local.processes import Process, ProcessGroup

# -P keeps the current folder, where a user may have a tasks.py, off the import path.
KUBETEND = (sys.executable, "-P", "-m", "workers")


class LocalFleet:
    def __init__(
        self, group: ProcessGroup, store: Store, env: Mapping[str, str], *, capture: bool = True
    ) -> None:
        self._group = group
        self._store = store
        self._env = env
        self._capture = capture
        self.members: list[Process] = []

    def start(self, role: str, *args: str) -> Process:
        process = self._group.spawn(
            role, [*KUBETEND, role, *args], self._env, capture=self._capture
        )
        self.members.append(process)
        return process

    def wait(self) -> None:
        """Until every running leader and worker has announced itself, and one leader is active."""
        roles: tuple[Role, ...] = ("worker", "leader")
        for role in roles:
            for process in self.named(role):
                self._wait_for(process, role)

    def named(self, role: str) -> list[Process]:
        return [process for process in self.members if process.name == role]

    def stop(self) -> None:
        """Leaders first, so that the workers finish their passes with nothing new arriving."""
        for process in sorted(self.members, key=lambda p: p.name != "leader"):
            process.stop()

    def _wait_for(self, process: Process, role: Role) -> None:
        def announced() -> bool:
            names = (member.name for member in Roster(self._store, role).live())
            return any(name.startswith(f"{role}-{process.pid}@") for name in names)

        process.wait_until(announced)
        if role == "leader":
            process.wait_until(lambda: active_leader(self._store))


def wait_for_flower(process: Process, url: str) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    process.wait_until(lambda: direct.open(f"{url}/healthcheck", timeout=2).read())
