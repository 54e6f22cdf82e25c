"""HTTP to one API server: credentials, timeouts, a rate limit, and statuses as exceptions."""

import logging
import re
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

import orjson
import urllib3

from tasks.runtime import errors
from tasks.runtime.identity import NAMESPACE, Identity
from tasks.runtime.kube.credentials import Credentials
from tasks.runtime.kube.session import Session
from tasks.runtime.ledger.lease import current_claim
from tasks.runtime.settings import KubeSettings
from tasks.runtime.values import clock
from tasks.runtime.values.objects import Object, dig
from tasks.runtime.values.text import printable, shorten

_log = logging.getLogger(__name__)  # not structlog's, which prints to stdout until it is set up

IDENTITY_PATH = f"/api/v1/namespaces/{NAMESPACE}"

_RELOAD_AFTER = 1.0
# A tunnel or `kubectl proxy` can be pointed at another cluster under an open session. A denied
# question is asked less often, because each is written to the audit log.
_ADMITTED_FOR, _ADMITTED_UNSEEN_FOR = 5.0, 60.0
_PATIENCE = 3  # timeouts
_MOST_WARNINGS, _MOST_REMEMBERED = 10, 1000
_WARNING = re.compile(r'299 \S++ "((?:[^"\\]|\\.)*+)"')
# Only its wording tells RBAC's 403 from a policy's, whose own text follows a preamble.
_RBAC_DENIAL = re.compile(
    r'((\S+( "[^"]*")? is )?forbidden: )?User "(?:[^"\\]|\\.)*" cannot \S+ (resource|path)\b'
)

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
    elif code == 403 and _RBAC_DENIAL.match(detail):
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


class Transport:
    """Connects on first use, so build it after a fork. Threads may share it.

    A `patient` one, for commands, waits out a Retry-After. A pass leaves that to the ledger.
    `admit` is told which cluster answers before a session is used, and raises to prevent that.
    """

    def __init__(
        self,
        load: Callable[[], Credentials],
        settings: KubeSettings,
        *,
        patient: bool = False,
        admit: Callable[[Identity], None] | None = None,
    ) -> None:
        self.patient = patient
        self._admit = admit
        self._load = load
        self._settings = settings
        self._limit = RateLimit(settings.qps, settings.burst)
        self._lock = threading.Lock()
        self._credentials: Credentials | None = None
        self._session: Session | None = None
        self._warned: set[str] = set()

    @property
    def credentials(self) -> Credentials:
        """Asking runs no plugin."""
        if (credentials := self._credentials) is None:
            credentials = self._credentials = self._load()
        return credentials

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
        waited, reloaded = 0.0, False
        while True:
            session = self._connected()
            login = session.login
            if (response := self._admission(session, action)) is None:
                response = self._attempt(
                    session, action, method, path, payload, headers or {}, stream
                )
            if "Warning" in response.headers:
                self._pass_on_warnings(response)
            if response.status < 300:
                return response
            error = _failure(action, response)
            if response.status in (401, 403) and session.withholds_login:
                self._credentials = self._session = None  # someone may correct the file
                raise type(error)(
                    f"Cannot {action}: {error.detail.rstrip('.')}. No credential was sent, because "
                    f"{session.route} has no TLS. Give the kubeconfig the server's https:// URL.",
                    error.detail,
                )
            if response.status == 401 and not reloaded:  # the credentials may have been rotated
                session.credentials.login.forget(login)
                self._credentials = self._session = None
                reloaded = True
            elif pause := self._pause(method, error, waited):
                time.sleep(pause)
                waited += pause
            else:
                raise error

    def _admission(self, session: Session, action: str) -> urllib3.BaseHTTPResponse | None:
        """Asks which cluster this is. The reply if that failed; None if the session may be used."""
        if not self._admit or time.monotonic() < session.admitted_until:
            return None
        response = self._attempt(session, action, "GET", IDENTITY_PATH, None, {}, stream=False)
        if response.status >= 300 and response.status not in (403, 404):
            return response
        uid = ""
        with suppress(orjson.JSONDecodeError):
            uid = dig(orjson.loads(response.data), "metadata", "uid") or ""
        try:
            self._admit(replace(session.credentials.identity, uid=uid))
        except errors.WrongCluster:
            self._credentials = self._session = None  # someone may put the file back
            raise
        session.admitted_until = time.monotonic() + (_ADMITTED_FOR if uid else _ADMITTED_UNSEEN_FOR)
        return None

    def _pause(self, method: str, error: errors.ApiError, waited: float) -> float:
        """How long to wait before trying again, or 0 to give up."""
        if not self.patient or current_claim.get():
            return 0.0
        pause = 0.0
        if isinstance(error, errors.Throttled):
            pause = error.retry_after or 1.0
        elif isinstance(error, errors.ServerError) and method == "GET":  # a write may have landed
            pause = error.retry_after
        return pause if waited + pause <= self._settings.timeout * _PATIENCE else 0.0

    def _attempt(
        self,
        session: Session,
        action: str,
        method: str,
        path: str,
        payload: bytes | None,
        headers: Mapping[str, str],
        stream: bool,
    ) -> urllib3.BaseHTTPResponse:
        usual = {}
        if payload is not None:
            usual["Content-Type"] = "application/json"
        elif session.credentials.compress and not stream:
            usual["Accept-Encoding"] = "gzip"
        timeout = self._settings.timeout
        self._limit.take()
        try:
            return session.request(
                method,
                path,
                {**usual, **headers},
                body=payload,
                timeout=urllib3.Timeout(
                    connect=timeout, read=self._settings.watch_silence if stream else timeout
                ),
                preload_content=not stream,
            )
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            if time.monotonic() - session.opened > _RELOAD_AFTER:
                self._credentials = self._session = None  # a new certificate may be waiting
            raise errors.Unreachable(
                f"Cannot {action}: no answer from {session.route} "
                f"({_cause(error)}). Check the cluster and the kubeconfig."
            ) from None

    def _connected(self) -> Session:
        with self._lock:
            if (session := self._session) is None:
                try:
                    session = self._session = Session(self.credentials)
                except errors.KubetendError:
                    self._credentials = None  # someone may correct the file
                    raise
            elif clock.now() >= session.login.expires:
                session.renew_login()
            return session

    def _pass_on_warnings(self, response: urllib3.BaseHTTPResponse) -> None:
        """Each is said once, on stderr, like kubectl's."""
        for quoted in _WARNING.findall(response.headers["Warning"])[:_MOST_WARNINGS]:
            text = re.sub(r"\\(.)", r"\1", quoted).encode("latin-1").decode(errors="replace")
            if (text := shorten(printable(text), 500)) not in self._warned:
                if len(self._warned) >= _MOST_REMEMBERED:
                    self._warned.clear()
                self._warned.add(text)
                _log.warning("The API server warns: %s", text)


def _failure(action: str, response: urllib3.BaseHTTPResponse) -> errors.ApiError:
    status = None
    with suppress(orjson.JSONDecodeError, urllib3.exceptions.HTTPError):
        status = orjson.loads(response.data)
    return api_error(
        action,
        response.status,
        status if isinstance(status, dict) else {},
        response.headers.get("Retry-After", ""),
    )


def _cause(error: BaseException) -> str:
    if type(error) is ValueError:  # http.client would quote the offending header
        return "the credentials hold characters that a header cannot"
    while error.__cause__ is not None:
        error = error.__cause__
    return str(getattr(error, "strerror", None) or error)
