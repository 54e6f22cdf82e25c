"""Expected failures. Each message names the object, the cause and the next step."""

from collections.abc import Sequence


class KubetendError(Exception):
    """A failure that is reported without a traceback. In a pass it is retried with backoff."""

    exit_code = 1


class Refused(KubetendError):
    """The request is understood, but trying again is useless until something changes."""


class BadInput(Refused):
    """An argument, a setting or a file cannot be understood."""

    exit_code = 2


class Transient(KubetendError):
    """Trying again shortly may well succeed."""

    retry_after = 0.0


class Unreachable(Transient):
    """Kubernetes, Redis or the fleet does not answer."""

    exit_code = 3


class NoCluster(Unreachable):
    """No kubeconfig, context or pod names a cluster."""


class WrongCluster(KubetendError):
    """Two things that must share a Kubernetes cluster do not, or cannot be shown to."""


class LeaseLost(KubetendError):
    """The pass outlived its claim, so another worker may already hold the key."""


class ApiError(KubetendError):
    """The API server said no. `detail` is its own message, `causes` its reason codes."""

    def __init__(self, message: str, detail: str = "", causes: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.detail = detail or message
        self.causes = tuple(causes)


class NotFound(ApiError):
    """The server named the object, or its namespace, as missing."""


class NotServed(ApiError):
    """A 404 that names no object: a missing CRD or a wrong URL. It proves no deletion."""


class AlreadyExists(ApiError):
    """An object of that name exists or is still being deleted."""


class Conflict(ApiError, Transient):
    """The object is no longer the one that was read."""


class Unauthorized(ApiError):
    """The credentials were rejected, even after loading them again."""

    exit_code = 3


class Forbidden(ApiError):
    """RBAC, a quota or an admission rule said no."""


class Denied(Forbidden):
    """RBAC said no. So does an API server that has only just started, for a moment."""


class Vetoed(Forbidden):
    """The caller has the permission, but a quota or an admission rule said no."""


class Invalid(ApiError):
    """The request fails validation."""


class Expired(ApiError, Transient):
    """The resourceVersion or continue token is too old: list again."""


class Throttled(ApiError, Transient):
    """The server asked for a pause of `retry_after` seconds."""

    exit_code = 3


class ServerError(ApiError, Transient):
    """The server failed, and may or may not have applied the request."""

    exit_code = 3
