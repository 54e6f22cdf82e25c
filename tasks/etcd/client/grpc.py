"""gRPC to one member. It uses no proxy, and never retries or turns to another member.

grpclib rather than grpcio: it takes our TLS context, gives a failure's cause, and survives a fork.
"""

import asyncio
import ssl
from collections.abc import Callable
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

from google.protobuf.message import DecodeError
from grpclib.client import Channel, UnaryStreamMethod, UnaryUnaryMethod
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError

from tasks.etcd.client import etcd_grpc
from tasks.etcd.client import etcd_pb2 as pb
from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import NoAnswer, Rejected, Stalled, TimedOut, cause_of
from tasks.runtime.values.text import shorten

TRIAL_KEY = b"/kubetend/never-written"

Request = TypeVar("Request")
Reply = TypeVar("Reply")


class Connection:
    """For one thread at a time. It connects on first use.

    member.call(member.maintenance.Status, pb.Nothing(), timeout)
    """

    def __init__(self, url: str, access: Access) -> None:
        self.url = url
        self._access = access
        self._loop = asyncio.new_event_loop()
        self._channel = self._loop.run_until_complete(self._make_channel())
        self._transport: Any = None
        self._metadata: dict[str, str] = {}
        self.certificate = ""  # the server's, in PEM, once it has been reached over TLS
        self.cluster = etcd_grpc.ClusterStub(self._channel)
        self.kv = etcd_grpc.KVStub(self._channel)
        self.maintenance = etcd_grpc.MaintenanceStub(self._channel)

    def call(
        self, method: UnaryUnaryMethod[Request, Reply], request: Request, timeout: float
    ) -> Reply:
        replies: list[Reply] = []
        self.stream(method, request, timeout, replies.append)
        if not replies:
            raise NoAnswer(f"{method.name} gave an empty reply")
        return replies[0]

    def stream(
        self,
        method: UnaryUnaryMethod[Request, Reply] | UnaryStreamMethod[Request, Reply],
        request: Request,
        timeout: float,
        take: Callable[[Reply], None],
    ) -> None:
        """`timeout` is for each reply."""

        async def exchange() -> None:
            async with (
                asyncio.timeout(timeout) as limit,
                method.open(metadata=self._metadata) as stream,
            ):
                await stream.send_message(request, end=True)
                self._note_peer(stream.peer)
                async for reply in stream:
                    take(reply)
                    limit.reschedule(self._loop.time() + timeout)

        try:
            self._loop.run_until_complete(exchange())
        except TimeoutError:
            kind = Stalled if self._transport else TimedOut
            raise kind(f"timed out after {timeout:.3g} s") from None
        except GRPCError as error:
            said = shorten(error.message or error.status.name, 200).removeprefix("etcdserver: ")
            raise Rejected(said, error.status.name) from None
        except (StreamTerminatedError, ProtocolError, DecodeError):
            raise NoAnswer("the connection closed, or does not speak gRPC") from None
        except (OSError, ValueError) as error:
            raise NoAnswer(cause_of(error)) from None

    def read(self, timeout: float, member_id: str | None = None) -> pb.Header:
        """A consistent read: only a member that has a quorum and is up to date answers it.

        With `member_id`, it also makes sure that this connection leads to that member.
        """
        request = pb.Read(key=TRIAL_KEY, count_only=True)
        header = self.call(self.kv.Range, request, timeout).header
        if member_id not in (None, f"{header.member_id:x}"):
            raise NoAnswer("another member answers now; give members, not a load balancer")
        return header

    def log_in(self, timeout: float) -> None:
        """It needs quorum. With no user, or with etcd's auth off, it does nothing."""
        if not (user := self._access.user):
            return
        if not self._access.may_send_password(self.url):
            raise NoAnswer(
                "the password would cross the network in the clear; use https://, or allow that "
                "with --insecure-transport or the setting insecure_transport"
            )
        login = pb.Login(name=user, password=self._access.password)
        try:
            reply = self.call(etcd_grpc.AuthStub(self._channel).Authenticate, login, timeout)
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

    async def _make_channel(self) -> Channel:
        """A coroutine, because a channel belongs to the loop that runs when it is made."""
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
        self._channel.close()
        self._loop.run_until_complete(asyncio.sleep(0))
        self._loop.close()  # unlike asyncio.run, this does not wait for a name lookup that hangs
