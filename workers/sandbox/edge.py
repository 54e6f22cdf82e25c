"""A real traefik in front of the sandbox, in a network namespace that needs no root.

An EndpointSlice cannot name a loopback address, so the pods need addresses of their own. Nothing
in the namespace can reach anything outside it, but for a relay to the sandbox's API server.
"""

import socket
import ssl
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection

from tasks.runtime.settings import SandboxSettings
from workers.local import binaries
from workers.local.processes import Process
from workers.sandbox.netns import NetworkNamespace
from workers.sandbox.servers import ApiServer

ADDRESS = "203.0.113.10"  # what traefik writes into statuses; nothing is sent there
POD_PORT = 8080

_TIMEOUT = 30.0


@dataclass(frozen=True)
class Reply:
    status: int
    text: str
    certificate: bytes | None  # in DER
    location: str | None = None


class Edge(NetworkNamespace):
    """Its addresses are those that `run_pod` may use."""

    def start_traefik(
        self, api: ApiServer, settings: SandboxSettings, *, routes: bool = False
    ) -> Process:
        """It serves Ingresses on ports 80 and 443, and with `routes` the Gateway API too."""
        self.relay(api.port)
        gateway = ["kubernetesgateway=true", f"kubernetesgateway.statusaddress.ip={ADDRESS}"]
        providers = [
            "providersthrottleduration=100ms",
            "kubernetesingress=true",
            f"kubernetesingress.ingressendpoint.ip={ADDRESS}",
            *(gateway if routes else ()),
        ]
        return self.run(
            "traefik",
            [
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
