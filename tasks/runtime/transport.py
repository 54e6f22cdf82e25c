"""HTTP to one API server: credentials, timeouts, a rate limit, and statuses as exceptions."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import orjson
import urllib3

from tasks.runtime import errors
from tasks.runtime.credentials import Credentials
from tasks.runtime.objects import Object, dig
from tasks.runtime.settings import KubeSettings
from tasks.runtime.text import redact, shorten

USER_AGENT = "kubetend"  # the API server also makes it our field manager's name
_POOL_SIZE = 32
_RELOAD_AFTER = 1.0

_BY_STATUS: dict[int, tuple[type[errors.ApiError], str]] = {
    400: (errors.Invalid, ""),
    401: (errors.Unauthorized, " Renew the credentials."),
    403: (errors.Forbidden, ""),
    409: (errors.Conflict, ""),
    410: (errors.Expired, ""),
    413: (errors.Invalid, ""),
    422: (errors.Invalid, ""),
    429: (errors.Throttled, ""),
}


def api_error(action: str, code: int, status: Object, retry_after: str = "") -> errors.ApiError:
    """The exception for a failed request or for a watch's ERROR event."""
    detail = shorten(str(status.get("message") or f"HTTP {code}"), 2000)
    kind, advice = _BY_STATUS.get(code, (errors.ServerError, ""))
    if code == 404 and dig(status, "details", "name"):
        kind = errors.NotFound
    elif code == 404:
        kind, advice = errors.NotServed, " Check the server's URL, and that the CRD is installed."
    elif code == 409 and status.get("reason") == "AlreadyExists":
        kind = errors.AlreadyExists
    elif code == 403 and " cannot " in detail:
        advice = " Grant that permission; `kubetend doctor` lists all that are missing."
    causes = [cause.get("reason", "") for cause in dig(status, "details", "causes") or []]
    error = kind(f"Cannot {action}: {detail.rstrip('.')}.{advice}", detail, causes)
    if isinstance(error, errors.Transient):
        seconds = retry_after or str(dig(status, "details", "retryAfterSeconds"))
        error.retry_after = min(float(seconds), 600.0) if seconds.isdecimal() else 0.0
    return error


class RateLimit:
    """A token bucket that threads share."""

    def __init__(self, rate: float, burst: int) -> None:
        self._gap = 1 / rate
        self._credit = (burst - 1) / rate
        self._next = 0.0
        self._lock = threading.Lock()

    def take(self) -> None:
        with self._lock:
            now = time.monotonic()
            turn = max(self._next, now - self._credit)
            self._next = turn + self._gap
        if turn > now:
            time.sleep(turn - now)


@dataclass(frozen=True)
class _Session:
    credentials: Credentials
    pool: urllib3.PoolManager
    opened: float


class Transport:
    """Connects on first use, so build it after a fork. Threads may share it."""

    def __init__(self, load: Callable[[], Credentials], settings: KubeSettings) -> None:
        self._load = load
        self._settings = settings
        self._limit = RateLimit(settings.qps, settings.burst)
        self._lock = threading.Lock()
        self._session: _Session | None = None

    @property
    def credentials(self) -> Credentials:
        return self._connected().credentials

    def send(
        self,
        action: str,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        """One request. `action` completes "Cannot ..." in the error, if there is one."""
        if given := {key: value for key, value in (query or {}).items() if value}:
            path += "?" + urlencode(given)
        payload = None if body is None else orjson.dumps(body)
        response = self._attempt(action, method, path, payload, headers or {}, stream)
        if response.status == 401:  # the credentials may have been rotated
            response.drain_conn()
            self._session = None
            response = self._attempt(action, method, path, payload, headers or {}, stream)
        if response.status < 300:
            return response
        status = None
        with suppress(orjson.JSONDecodeError, urllib3.exceptions.HTTPError):
            status = orjson.loads(response.data)
        raise api_error(
            action,
            response.status,
            status if isinstance(status, dict) else {},
            response.headers.get("Retry-After", ""),
        )

    def _attempt(
        self,
        action: str,
        method: str,
        path: str,
        payload: bytes | None,
        headers: Mapping[str, str],
        stream: bool,
    ) -> urllib3.BaseHTTPResponse:
        session = self._connected()
        configuration = session.credentials.configuration
        sent = {"User-Agent": USER_AGENT, "Accept": "application/json"}
        if payload is not None:
            sent["Content-Type"] = "application/json"
        # Asked for every time, because this is what refreshes a pod's or a plugin's token.
        for auth in configuration.auth_settings().values():
            sent[auth["key"]] = (auth["value"] or "").strip()
        timeout = self._settings.timeout
        self._limit.take()
        try:
            return session.pool.urlopen(
                method,
                configuration.host.rstrip("/") + path,
                body=payload,
                headers={**sent, **headers},
                timeout=urllib3.Timeout(
                    connect=timeout, read=self._settings.watch_silence if stream else timeout
                ),
                retries=False,
                redirect=False,
                preload_content=not stream,
            )
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            if time.monotonic() - session.opened > _RELOAD_AFTER:
                self._session = None  # a new certificate or address may be waiting
            raise errors.Unreachable(
                f"Cannot {action}: no answer from {redact(configuration.host)} "
                f"({_cause(error)}). Check the cluster and the kubeconfig."
            ) from None

    def _connected(self) -> _Session:
        with self._lock:
            if (session := self._session) is None:
                from kubernetes.client.rest import RESTClientObject

                credentials = self._load()
                credentials.configuration.connection_pool_maxsize = _POOL_SIZE
                pool = RESTClientObject(credentials.configuration).pool_manager
                session = self._session = _Session(credentials, pool, time.monotonic())
            return session


def _cause(error: BaseException) -> str:
    if type(error) is ValueError:  # http.client would quote the offending header
        return "the credentials hold characters that a header cannot"
    while error.__cause__ is not None:
        error = error.__cause__
    return str(getattr(error, "strerror", None) or error)
