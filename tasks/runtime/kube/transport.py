"""HTTP to one API server: credentials, timeouts, a rate limit, and statuses as exceptions."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

import orjson
import urllib3

from tasks.runtime import errors
from tasks.runtime.kube.credentials import Credentials
from tasks.runtime.objects import Object, dig
from tasks.runtime.settings import KubeSettings
from tasks.runtime.text import redact, shorten

USER_AGENT = "kubetend"  # the API server also makes it our field manager's name
_POOL_SIZE = 32
_RELOAD_AFTER = 1.0

_BY_STATUS: dict[int, tuple[type[errors.ApiError], str]] = {
    400: (errors.Invalid, ""),
    401: (errors.Unauthorized, " Renew the credentials."),
    403: (errors.Vetoed, ""),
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
        kind = errors.Denied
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


class _Session:
    def __init__(self, credentials: Credentials) -> None:
        from kubernetes.client.rest import RESTClientObject

        self.credentials = credentials
        self.opened = time.monotonic()
        credentials.configuration.connection_pool_maxsize = _POOL_SIZE
        self._manager: urllib3.PoolManager = RESTClientObject(
            credentials.configuration
        ).pool_manager
        self._headers: dict[str, str] = {}
        self._headers_expire = 0.0

    def headers(self) -> dict[str, str]:
        """Asking is what refreshes a pod's or a plugin's token. It is too slow to do every time."""
        if (now := time.monotonic()) >= self._headers_expire:
            logins = self.credentials.configuration.auth_settings().values()
            self._headers = {
                "User-Agent": USER_AGENT,
                "Accept": "application/json",
                **{login["key"]: (login["value"] or "").strip() for login in logins},
            }
            self._headers_expire = now + _RELOAD_AFTER
        return self._headers

    @cached_property
    def route(self) -> tuple[urllib3.PoolManager | urllib3.HTTPConnectionPool, str]:
        """Where requests go, and what precedes their paths. Finding a pool by URL is slow."""
        host = self.credentials.configuration.host.rstrip("/")
        if self._manager.proxy:
            return self._manager, host
        return self._manager.connection_from_url(host), urllib3.util.parse_url(host).path or ""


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
        sent = dict(session.headers())
        if payload is not None:
            sent["Content-Type"] = "application/json"
        timeout = self._settings.timeout
        self._limit.take()
        try:
            pool, prefix = session.route
            return pool.urlopen(
                method,
                prefix + path,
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
            host = redact(session.credentials.configuration.host)
            raise errors.Unreachable(
                f"Cannot {action}: no answer from {host} "
                f"({_cause(error)}). Check the cluster and the kubeconfig."
            ) from None

    def _connected(self) -> _Session:
        with self._lock:
            if (session := self._session) is None:
                session = self._session = _Session(self._load())
            return session


def _cause(error: BaseException) -> str:
    if type(error) is ValueError:  # http.client would quote the offending header
        return "the credentials hold characters that a header cannot"
    while error.__cause__ is not None:
        error = error.__cause__
    return str(getattr(error, "strerror", None) or error)
