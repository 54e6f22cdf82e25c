"""A Redis server on a free loopback port."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from pydantic import SecretStr

from tasks.runtime.settings import Settings
from tasks.runtime.store.connection import Store
from workers.local.processes import ProcessGroup, free_port


class RedisServer:
    """It keeps nothing on disk, and has a password because other local users can reach it."""

    def __init__(
        self, group: ProcessGroup, binaries: Path, config: Sequence[str] = (), password: str = ""
    ) -> None:
        self.port = free_port()
        password = password or secrets.token_hex(12)
        self.url = f"redis://:{password}@127.0.0.1:{self.port}/0"
        self.client = Store(Settings(redis_url=SecretStr(self.url))).redis
        folder = group.folder / f"redis-{self.port}"
        folder.mkdir()
        lines = ["bind 127.0.0.1", f"port {self.port}", f"requirepass {password}", 'save ""']
        (folder / "redis.conf").write_text("\n".join([*lines, f'dir "{folder}"', *config, ""]))
        self.process = group.spawn("redis", [binaries / "redis-server", folder / "redis.conf"])
        self.wait()

    def wait(self) -> None:
        self.process.wait_until(self.client.ping)
