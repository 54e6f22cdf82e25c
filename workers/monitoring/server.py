"""A small HTTP server for probes and metrics. It runs only where a port is configured."""

import os
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from tasks.runtime.errors import KubetendError

Reply = tuple[HTTPStatus, str]
Pages = Mapping[str, Callable[[], Reply]]

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"  # Prometheus's, and fine for a probe


def serve(address: str, port: int, pages: Pages) -> None:
    """Answer from background threads for as long as this process lives.

    The address "" is every address, in both IPv4 and IPv6 where the machine has them.
    """
    if not address and socket.has_dualstack_ipv6():
        address = "::"

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            page = pages.get(self.path.partition("?")[0])
            status, text = page() if page else (HTTPStatus.NOT_FOUND, f"Try {', '.join(pages)}.\n")
            body = text.encode()
            self.send_response(status)
            self.send_header("Content-Type", _CONTENT_TYPE)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def handle(self) -> None:
            with suppress(ConnectionError):  # the caller gave up
                super().handle()

        def log_message(self, *_args: object) -> None:
            pass

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        allow_reuse_address = True
        daemon_threads = True

        def server_bind(self) -> None:
            if address == "::":
                self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
            super().server_bind()

    try:
        server = Server((address, port), Handler)
    except OSError as error:
        raise KubetendError(
            f"Cannot listen on {address}:{port}: {error.strerror}. "
            "Choose another --port, or another monitoring.address."
        ) from None
    # A worker's child must not keep the port after its parent has gone.
    os.register_at_fork(after_in_child=server.socket.close)
    threading.Thread(target=server.serve_forever, name="endpoint", daemon=True).start()
