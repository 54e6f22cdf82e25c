"""HTTP to one etcd endpoint, under one deadline. It uses no proxy and follows no redirect."""

import http.client
import socket
import ssl
import threading
import time
from concurrent import futures
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from tasks.etcd.client.errors import NoAnswer, Stalled, TimedOut, cause_of
from tasks.runtime.values.text import format_size, shorten

ModelT = TypeVar("ModelT", bound=BaseModel)

_LONGEST_REPLY = 64 * 1024


@dataclass(frozen=True)
class Reply:
    path: str
    status: int
    body: bytes

    def read(self, model: type[ModelT], *, also: int = 200) -> ModelT:
        if 300 <= self.status < 400:
            raise NoAnswer(f"{self.path} redirects (HTTP {self.status}), which is not followed")
        if self.status not in (200, also):
            raise NoAnswer(f"{self.path} gave HTTP {self.status}: {self._complaint()}")
        try:
            return model.model_validate_json(self.body)
        except ValidationError:
            got = "HTML" if self._is_html() else "something else"
            raise NoAnswer(f"{self.path} gave {got} instead of etcd's JSON") from None

    def _is_html(self) -> bool:
        return self.body.lstrip().startswith(b"<")

    def _complaint(self) -> str:
        if self._is_html():
            return "an HTML page"
        text = self.body.decode(errors="replace")
        return shorten(" ".join(text.split()), 200) or "an empty reply"


class Client:
    """All of its requests together end within `timeout`."""

    def __init__(self, url: str, tls: ssl.SSLContext | None, timeout: float) -> None:
        self._url = urlsplit(url)
        self._tls = tls if self._url.scheme == "https" else None
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout

    @property
    def time_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def send(self, path: str, *, limit: int = _LONGEST_REPLY) -> Reply:
        # A socket's timeout ends neither a name lookup nor a reply that comes a byte at a time,
        # so the exchange runs on a thread, and its socket is shut at the deadline.
        reply: futures.Future[Reply] = futures.Future()
        sockets: list[socket.socket] = []

        def exchange() -> None:
            try:
                with closing(self._connection()) as connection:
                    connection.connect()
                    sockets.append(connection.sock)
                    if self._tls:  # apart from connecting, which a frozen member's kernel does
                        connection.sock = self._tls.wrap_socket(
                            connection.sock,
                            server_hostname=self._url.hostname,
                            do_handshake_on_connect=False,
                        )
                        sockets.append(connection.sock)
                        connection.sock.do_handshake()
                    reply.set_result(self._exchange(connection, path, limit))
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=exchange, name="etcd", daemon=True).start()
        try:
            return reply.result(self._require_time())
        except TimeoutError:
            for opened in sockets:
                with suppress(OSError):
                    socket.socket.shutdown(opened, socket.SHUT_RDWR)
            cause = f"timed out after {self._timeout:g} s"
            if sockets:
                hint = "it is frozen, defragmenting, or has never had quorum"
                raise Stalled(f"{cause}, though it connected ({hint})") from None
            raise TimedOut(cause) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise NoAnswer(cause_of(error)) from None

    def _require_time(self) -> float:
        if not (left := self.time_left):
            raise TimeoutError
        return left

    def _connection(self) -> http.client.HTTPConnection:
        port = self._url.port or (443 if self._tls else 80)
        return http.client.HTTPConnection(self._url.hostname or "", port, self._require_time())

    def _exchange(self, connection: http.client.HTTPConnection, path: str, limit: int) -> Reply:
        self._require_time()  # connecting may have outlasted the caller
        connection.request("GET", path, headers={"User-Agent": "kubetend"})
        body = bytearray()
        with connection.getresponse() as response:
            while len(body) <= limit and (chunk := response.read1(limit + 1 - len(body))):
                body += chunk
        if len(body) > limit:
            raise NoAnswer(f"the reply to {path} is longer than {format_size(limit)}")
        return Reply(path, response.status, bytes(body))
