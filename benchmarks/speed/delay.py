"""A TCP proxy that holds back whatever clients send: PORT TARGET_PORT SECONDS, on loopback.

It does not open TLS, so it costs little, and a handshake is delayed as on a real network.
"""

import asyncio
import sys
from collections import deque
from typing import Any

import uvloop


class Replies(asyncio.Protocol):
    def __init__(self, client: asyncio.Transport) -> None:
        self._client = client

    def data_received(self, data: bytes) -> None:
        if not self._client.is_closing():
            self._client.write(data)

    def connection_lost(self, _error: Exception | None) -> None:
        self._client.close()


class Requests(asyncio.Protocol):
    def __init__(self, target: int, delay: float) -> None:
        self._target = target
        self._delay = delay
        self._held: deque[bytes] = deque()  # an empty item ends the connection
        self._loop = asyncio.get_running_loop()

    def connection_made(self, client: Any) -> None:
        connect = self._loop.create_connection(lambda: Replies(client), "127.0.0.1", self._target)
        self._server = self._loop.create_task(connect)

    def data_received(self, data: bytes) -> None:
        self._held.append(data)
        self._loop.call_later(self._delay, self._server.add_done_callback, self._release)

    def connection_lost(self, _error: Exception | None) -> None:
        self.data_received(b"")

    def _release(self, _connected: object) -> None:
        server, data = self._server.result()[0], self._held.popleft()
        if data and not server.is_closing():
            server.write(data)
        else:
            server.close()


async def serve(port: int, target: int, delay: float) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Requests(target, delay), "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
