"""gRPC to one member. It uses no proxy, and never retries or turns to another member.

grpclib rather than grpcio: it takes our TLS context, gives a failure's cause, and survives a fork.
"""

import asyncio
import ssl
from collections.abc import Callable
from typing import Any, Self
from urllib.parse import urlsplit

from google.protobuf.message import DecodeError
from grpclib.client import Channel
from grpclib.const import Cardinality
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError

from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import NoAnswer, Rejected, TimedOut, cause_of
from tasks.etcd.client.messages import METHODS
from tasks.runtime.text import shorten


class Connection:
    """For one thread at a time. It connects on first use."""

    def __init__(self, url: str, access: Access) -> None:
        self.url = url
        self._access = access
        self._loop = asyncio.new_event_loop()
        self._channel: Channel | None = None
        self._transport: Any = None
        self._metadata: dict[str, str] = {}
        self.certificate = ""  # the server's, in PEM, once it has been reached over TLS

    def call(self, method: str, timeout: float, **fields: Any) -> Any:
        replies: list[Any] = []
        self._run(method, Cardinality.UNARY_UNARY, timeout, fields, replies.append)
        if not replies:
            raise NoAnswer(f"{method} gave an empty reply")
        return replies[0]

    def stream(self, method: str, timeout: float, take: Callable[[Any], None]) -> None:
        self._run(method, Cardinality.UNARY_STREAM, timeout, {}, take)

    def log_in(self, timeout: float) -> None:
        """It needs quorum. With no user, or with etcd's auth off, it does nothing."""
        if not (user := self._access.user):
            return
        try:
            reply = self.call(
                "Auth/Authenticate", timeout, name=user, password=self._access.password
            )
        except Rejected as error:
            # The reply is not quoted, for a proxy's error may repeat the request.
            if error.code == "INVALID_ARGUMENT":
                raise NoAnswer(f"etcd rejects the password of user {user!r}") from None
            if error.code != "FAILED_PRECONDITION":
                raise NoAnswer(f"the login gave {error.code} and no token") from None
        else:
            if not (reply.token.isascii() and reply.token.isprintable()):
                raise NoAnswer("the login gave something that is no token")
            self._metadata = {"token": reply.token}

    def _run(
        self, method: str, kind: Cardinality, timeout: float, fields: Any, take: Callable[..., None]
    ) -> None:
        asked, told = METHODS[method]

        async def exchange() -> None:
            self._channel = self._channel or self._open()
            request = self._channel.request(
                f"/etcdserverpb.{method}", kind, asked, told, metadata=self._metadata
            )
            async with asyncio.timeout(timeout), request as stream:
                await stream.send_message(asked(**fields), end=True)
                self._note_peer(stream.peer)
                async for reply in stream:
                    take(reply)

        try:
            self._loop.run_until_complete(exchange())
        except TimeoutError:
            raise TimedOut(f"timed out after {timeout:.3g} s") from None
        except GRPCError as error:
            said = shorten(error.message or error.status.name, 200).removeprefix("etcdserver: ")
            raise Rejected(said, error.status.name) from None
        except (StreamTerminatedError, ProtocolError, DecodeError):
            raise NoAnswer("the connection closed, or does not speak gRPC") from None
        except (OSError, ValueError) as error:
            raise NoAnswer(cause_of(error)) from None

    def _open(self) -> Channel:
        url = urlsplit(self.url)
        tls = self._access.grpc_tls if url.scheme == "https" else None
        return Channel(url.hostname, url.port or (443 if tls else 80), ssl=tls)

    def _note_peer(self, peer: Any) -> None:
        self._transport = peer._transport  # `peer.cert()` is empty where nothing is verified
        if tls := self._transport.get_extra_info("ssl_object"):
            self.certificate = ssl.DER_cert_to_PEM_cert(tls.getpeercert(binary_form=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._transport:
            self._transport.abort()  # an orderly TLS shutdown would wait for a frozen member
        if self._channel:
            self._channel.close()
        self._loop.run_until_complete(asyncio.sleep(0))
        self._loop.close()  # unlike asyncio.run, this does not wait for a name lookup that hangs
