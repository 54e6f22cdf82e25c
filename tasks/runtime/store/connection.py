"""The connection to Redis, and the format of what we keep there."""

import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha1
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import orjson
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import Sentinel

from tasks.runtime.errors import BadInput, KubetendError, Unreachable
from tasks.runtime.settings import Settings
from tasks.runtime.values.batches import batches

NEEDS_NO_FLEET = "`kubetend check` finds what is wrong without one."
FORMAT = 1
TIMEOUT = 3.0
QUEUE = "kubetend"
StoreError = redis.RedisError

_MADE_UP = "kubetend-"
_REPLACE = """
if (redis.call('GET', KEYS[1]) or '') == ARGV[1] then redis.call('SET', KEYS[1], ARGV[2]) end
return redis.call('GET', KEYS[1])
"""
_DEFAULT_PORTS = {"redis": 6379, "rediss": 6379, "sentinel": 26379, "sentinels": 26379}
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs")


@dataclass(frozen=True)
class Address:
    """`redis_url` taken apart, for redis-py and Celery alike."""

    scheme: str
    hosts: tuple[tuple[str, int], ...]
    db: int
    master: str | None
    username: str | None
    password: str | None = field(repr=False)
    sentinel_password: str | None = field(repr=False)
    tls: dict[str, str]

    @classmethod
    def of(cls, settings: Settings) -> "Address":
        try:
            return cls._parse(settings)
        except ValueError:
            raise BadInput(
                "Settings: redis_url is not a Redis address. Write redis://HOST:PORT/DB "
                "or sentinel://HOST:PORT,HOST:PORT/MASTER/DB, and percent-encode the password. "
                f"For TLS begin with rediss:// or sentinels://, which take "
                f"{', '.join(_TLS_OPTIONS)}. Sentinel takes sentinel_password."
            ) from None

    @classmethod
    def _parse(cls, settings: Settings) -> "Address":
        url = urlsplit(settings.redis_url.get_secret_value().strip())
        servers = [urlsplit(f"//{host}") for host in url.netloc.rpartition("@")[2].split(",")]
        path = re.findall(r"[^/]+", url.path)
        sentinel, tls = url.scheme.startswith("sentinel"), url.scheme in ("rediss", "sentinels")
        master = path.pop(0) if sentinel and path else None
        options = dict(parse_qsl(url.query))
        if "ssl_cert_reqs" in options:  # Celery's manual writes CERT_REQUIRED
            options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
        sentinel_password = options.pop("sentinel_password", None)
        if (
            url.scheme not in _DEFAULT_PORTS
            or not all(server.hostname for server in servers)
            or (master is None if sentinel else len(servers) > 1)
            or len(path) > 1
            or options.keys() - (_TLS_OPTIONS if tls else ())
            or options.setdefault("ssl_cert_reqs", "required") not in ("required", "none")
        ):
            raise ValueError
        fallback = settings.redis_password and settings.redis_password.get_secret_value()
        fallback = fallback and fallback.rstrip("\r\n")  # as `echo` leaves it in a Secret
        return cls(
            scheme=url.scheme,
            hosts=tuple((s.hostname or "", s.port or _DEFAULT_PORTS[url.scheme]) for s in servers),
            db=int(path[0]) if path else 0,
            master=master,
            username=unquote(url.username or "") or None,
            password=unquote(url.password or "") or fallback or None,
            sentinel_password=sentinel_password,
            tls=options if tls else {},
        )

    @property
    def tls_options(self) -> dict[str, Any]:
        return {"ssl": True, **self.tls} if self.tls else {}

    def __str__(self) -> str:
        return ",".join(f"{host}:{port}" for host, port in self.hosts)


class Store:
    """Redis under our prefix. It connects on first use."""

    def __init__(self, settings: Settings) -> None:
        self.address = Address.of(settings)
        self.prefix = settings.redis_prefix
        # By default Celery's own keys keep their usual names, so that a stock client can send.
        self.broker_prefix = "" if self.prefix == QUEUE else f"{self.prefix}:"
        self.queue_key = self.broker_prefix + QUEUE
        self._may_ask_info = True

    def key(self, *parts: str) -> str:
        return ":".join((self.prefix, *parts))

    @cached_property
    def redis(self) -> Any:
        """A `redis.Redis` that returns text. Untyped: its hints mix the sync and async replies."""
        address = self.address
        transport: dict[str, Any] = {
            "socket_timeout": TIMEOUT,
            "socket_connect_timeout": TIMEOUT,
            # Once, for a pooled connection that a restart has closed.
            "retry": Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
            "protocol": 2,
            **address.tls_options,
        }
        options: dict[str, Any] = {
            "db": address.db,
            "username": address.username,
            "password": address.password,
            "decode_responses": True,
            **transport,
        }
        if address.master:
            sentinels: Any = Sentinel(
                address.hosts, sentinel_kwargs={"password": address.sentinel_password, **transport}
            )
            return sentinels.master_for(address.master, **options)
        return redis.Redis(*address.hosts[0], **options)

    def run_id(self) -> str:
        """Changes when Redis restarts or fails over, either of which can undo recent writes.

        INFO tells, but many users may not run it. So the id is kept in `<prefix>:run`, and holds
        while a script named after it stays in the script cache, which neither event preserves.
        """
        key, told = self.key("run"), self._told_run_id()
        kept = self.redis.get(key) or ""
        plausible = kept and (not told or kept == told or kept.startswith(_MADE_UP))
        if plausible and self.redis.script_exists(sha1(_marker(kept)).hexdigest())[0]:
            return str(kept)
        new = told or _MADE_UP + uuid.uuid4().hex
        self.redis.script_load(_marker(new))
        return str(self.redis.eval(_REPLACE, 1, key, kept, new))

    def _told_run_id(self) -> str:
        if self._may_ask_info:
            try:
                return str(self.redis.info("server").get("run_id", ""))
            except redis.exceptions.NoPermissionError:
                self._may_ask_info = False  # each refusal is written to Redis's ACL log
            except redis.ResponseError:
                pass  # a provider has renamed it
        return ""

    def explain(self, error: Exception) -> Unreachable:
        answered = isinstance(error, redis.ResponseError) or type(error) is StoreError
        advice = (
            "`kubetend doctor` says what it must allow."
            if answered
            else "Check KUBETEND_REDIS_URL, or start a local fleet with `kubetend up`. "
            + NEEDS_NO_FLEET
        )
        return Unreachable(f"Cannot use Redis at {self.address}: {cause_of(error)}. {advice}")


def _marker(run_id: str) -> bytes:
    return f"return '{run_id}'".encode()


def cause_of(error: Exception) -> str:
    """Without the dump of each Sentinel's client that redis-py appends."""
    return str(error).partition(" : <redis.")[0].rstrip(".")


def set_all(client: Any, key: str, fields: Iterable[tuple[str, str]]) -> None:
    """HSET of any number of fields, none included, on a client or a pipeline."""
    for batch in batches(fields):
        client.hset(key, mapping=dict(batch))


def encode(value: dict[str, Any]) -> str:
    return orjson.dumps({"v": FORMAT, **value}).decode()


def decode(text: str) -> dict[str, Any]:
    value: dict[str, Any] = orjson.loads(text)
    if value.pop("v", FORMAT) > FORMAT:
        raise KubetendError("A newer kubetend stored this value. Upgrade this one.")
    return value
