"""Two Redis servers under Sentinel. The fleet reaches all three through a relay."""

import json

from tests.faults.relay import Relay
from workers.local.embedded_redis import RedisServer
from workers.local.processes import free_port

_PASSWORD = "fault-run"


class ReplicatedRedis:
    def __init__(self, group, binaries):
        common = [f"masterauth {_PASSWORD}", "repl-diskless-sync-delay 0"]
        first = RedisServer(group, binaries, common, _PASSWORD)
        replica = [*common, f"replicaof 127.0.0.1 {first.port}"]
        second = RedisServer(group, binaries, replica, _PASSWORD)
        self.servers = {server.port: server for server in (first, second)}
        self._folder, self.backups = group.folder, []
        port, config = free_port(), group.folder / "sentinel.conf"
        config.write_text(
            f"bind 127.0.0.1\nport {port}\ndir {json.dumps(str(group.folder))}\n"
            f"sentinel monitor main 127.0.0.1 {first.port} 1\n"
            f"sentinel auth-pass main {_PASSWORD}\n"
            "sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 4000\n"
        )
        group.spawn("sentinel", [binaries / "redis-server", config, "--sentinel"])
        self.relay = Relay([port, *self.servers])
        self.url, self.relayed_url = (
            f"sentinel://:{_PASSWORD}@127.0.0.1:{each}/main"
            for each in (port, self.relay.fronts[port])
        )

    def dump_of(self, server):
        return self._folder / f"redis-{server.port}" / "dump.rdb"

    def take_backup(self, server):
        server.client.save()
        self.backups.append(self.dump_of(server).read_bytes())
