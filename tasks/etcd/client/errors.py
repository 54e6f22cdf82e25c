"""Why an endpoint did not answer. Each message is a clause that completes "No answer: ..."."""

import http.client
import socket
import ssl

from tasks.runtime.errors import KubetendError


class NoAnswer(KubetendError):
    """The endpoint did not answer as etcd would."""


class TimedOut(NoAnswer):
    """It may be busy, and may still carry out the request."""


class Stalled(TimedOut):
    """It took the connection first, so its process exists: it is busy or frozen, not dead."""


class Rejected(NoAnswer):
    """etcd itself said no. `code` names the gRPC status."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


def cause_of(error: Exception) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
        case ssl.SSLError():
            return _tls_cause(str(getattr(error, "reason", None) or error))
        case socket.gaierror():
            return f"its host name cannot be resolved ({error.strerror})"
        case ConnectionRefusedError():
            return "connection refused"
        case ConnectionError():
            return "it closed the connection; it may want https:// or a client certificate"
        case http.client.HTTPException():
            return "its reply is not valid HTTP; it may want https://"
    return str(getattr(error, "strerror", None) or error)


def _tls_cause(reason: str) -> str:
    words = reason.lower().replace("_", " ")
    if "alert" in words and ("certificate" in words or "unknown ca" in words):
        return f"it wants a client certificate that it trusts ({words})"
    return f"TLS failed ({words}); it may want http:// or a client certificate"
