"""A real traefik in front of the sandbox, in a network namespace that needs no root.

An EndpointSlice cannot name a loopback address, so the pods need addresses of their own. Nothing
in the namespace can reach anything outside it, but for a relay to the sandbox's API server.
"""

import os
import secrets
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from typing import Self

from tasks.runtime.errors import KubetendError
from tasks.runtime.settings import SandboxSettings
from workers.local import binaries
from workers.local.processes import Process, ProcessGroup
from workers.sandbox import netns_holder
from workers.sandbox.servers import ApiServer

ADDRESS = "203.0.113.10"  # what traefik writes into statuses; nothing is sent there
POD_PORT = 8080

_TIMEOUT = 30.0


class NoNamespace(KubetendError):
    """This system does not let an ordinary user make a network namespace."""


@dataclass(frozen=True)
class Reply:
    status: int
    text: str
    certificate: bytes | None  # in DER
    location: str | None = None


class Edge:
    """`pods` are the addresses that `run_pod` may use."""

    def __init__(self, group: ProcessGroup, pods: Sequence[str]) -> None:
        self._group = group
        self._path = str(group.folder / f"netns-{secrets.token_hex(4)}")
        self._listeners: list[socket.socket] = []
        holder = [sys.executable, "-I", "-S", netns_holder.__file__, self._path, *pods]
        try:
            self._holder = self._start(
                "netns", ["unshare", "--map-root-user", "--net", *holder], self._socket
            )
        except KubetendError as error:
            raise NoNamespace(
                "No network namespace can be made here. That takes Linux, util-linux's `unshare` "
                f"and user namespaces that need no root: see that `unshare -rn true` works. {error}"
            ) from error

    def start_traefik(
        self, api: ApiServer, settings: SandboxSettings, *, routes: bool = False
    ) -> Process:
        """It serves Ingresses on ports 80 and 443, and with `routes` the Gateway API too."""
        self._listen("127.0.0.1", api.port, partial(_relay, api.port))
        gateway = ["kubernetesgateway=true", f"kubernetesgateway.statusaddress.ip={ADDRESS}"]
        providers = [
            "providersthrottleduration=100ms",
            "kubernetesingress=true",
            f"kubernetesingress.ingressendpoint.ip={ADDRESS}",
            *(gateway if routes else ()),
        ]
        return self._start(
            "traefik",
            [
                *("nsenter", f"--target={self._holder.pid}", "--user", "--net"),
                "--preserve-credentials",
                str(binaries.install(binaries.TRAEFIK, settings) / "traefik"),
                "--log.nocolor=true",
                "--global.checknewversion=false",
                "--global.sendanonymoususage=false",
                "--entrypoints.web.address=127.0.0.1:80",
                "--entrypoints.websecure.address=127.0.0.1:443",
                "--entrypoints.websecure.http.tls=true",
                *(f"--providers.{each}" for each in providers),
            ],
            lambda: self.get("nobody.invalid"),
            KUBECONFIG=str(api.kubeconfig),
        )

    def run_pod(self, address: str, text: str) -> None:
        """A stand-in for a pod, which answers every request with that text."""

        def answer(client: socket.socket) -> None:
            with client.makefile("rb") as request:
                while request.readline().strip():
                    pass
            client.sendall(f"HTTP/1.0 200 OK\r\nConnection: close\r\n\r\n{text}".encode())

        self._listen(address, POD_PORT, answer)

    def get(
        self,
        host: str,
        path: str = "/",
        *,
        trust: bytes | None = None,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """With a CA's certificate in `trust`, over HTTPS. Raises ssl.SSLError for another's."""
        connection, certificate = self._socket(), None
        with closing(HTTPConnection(host)) as http, connection:
            connection.settimeout(_TIMEOUT)
            connection.connect(("127.0.0.1", 443 if trust else 80))
            http.sock = connection
            if trust:
                context = ssl.create_default_context(cadata=trust.decode())
                http.sock = context.wrap_socket(connection, server_hostname=host)
                certificate = http.sock.getpeercert(binary_form=True)
            http.request(method, path, headers=headers or {})
            response = http.getresponse()
            return Reply(
                response.status,
                response.read().decode(),
                certificate,
                response.getheader("Location"),
            )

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
