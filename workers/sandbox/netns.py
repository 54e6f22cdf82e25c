"""A network namespace that needs no root, for programs that must reach nothing but the sandbox."""

import os
import secrets
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

from tasks.runtime.errors import KubetendError
from workers.local.processes import Process, ProcessGroup
from workers.sandbox import netns_holder


class NoNamespace(KubetendError):
    """This system does not let an ordinary user make a network namespace."""


class NetworkNamespace:
    """It has loopback, and the `addresses`."""

    def __init__(self, group: ProcessGroup, addresses: Sequence[str] = ()) -> None:
        self._group = group
        self._path = str(group.folder / f"netns-{secrets.token_hex(4)}")
        self._listeners: list[socket.socket] = []
        holder = [sys.executable, "-I", "-S", netns_holder.__file__, self._path, *addresses]
        try:
            self._holder = self._start(
                "netns", ["unshare", "--map-root-user", "--net", *holder], self._socket
            )
        except KubetendError as error:
            raise NoNamespace(
                "No network namespace can be made here. That takes Linux, util-linux's `unshare` "
                f"and user namespaces that need no root: see that `unshare -rn true` works. {error}"
            ) from error

    def relay(self, port: int) -> None:
        """Lets the programs inside reach this loopback port of the host, at the same address."""
        self._listen("127.0.0.1", port, partial(_relay, port))

    def run(
        self, name: str, argv: Sequence[str | Path], ready: Callable[[], object], **env: str
    ) -> Process:
        enter = f"--target={self._holder.pid}", "--user", "--net", "--preserve-credentials"
        return self._start(name, ["nsenter", *enter, *map(str, argv)], ready, **env)

    def close(self) -> None:
        """The processes end with their group."""
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _start(
        self, name: str, argv: list[str], ready: Callable[[], object], **env: str
    ) -> Process:
        """One that fails leaves the group, so that the rest of the sandbox can go on."""
        process = self._group.spawn(name, argv, {"PATH": os.environ.get("PATH", os.defpath), **env})
        try:
            process.wait_until(ready)
        except KubetendError:
            process.kill()
            self._group.members.remove(process)
            raise
        return process

    def _socket(self) -> socket.socket:
        with socket.socket(socket.AF_UNIX) as asking:
            asking.connect(self._path)
            return socket.socket(fileno=socket.recv_fds(asking, 1, 1)[1][0])

    def _listen(self, address: str, port: int, handle: Callable[[socket.socket], None]) -> None:
        listener = self._socket()
        listener.bind((address, port))
        listener.listen()
        self._listeners.append(listener)

        def serve(client: socket.socket) -> None:
            with client, suppress(OSError):
                handle(client)

        def accept() -> None:
            with listener, suppress(OSError):
                while True:
                    _in_background(serve, listener.accept()[0])

        _in_background(accept)


def _relay(port: int, client: socket.socket) -> None:
    with socket.create_connection(("127.0.0.1", port)) as server:
        _in_background(_pump, client, server)
        _pump(server, client)


def _pump(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _in_background(function: Callable[..., None], *args: object) -> None:
    threading.Thread(target=function, args=args, daemon=True).start()
