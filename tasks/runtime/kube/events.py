"""Kubernetes Events, each said once however often a pass repeats."""

import hashlib
from contextlib import suppress

import structlog

from tasks.runtime.errors import AlreadyExists, ApiError, Transient
from tasks.runtime.kube.client import Kube
from tasks.runtime.permissions import Permission
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.objects import EVENTS, Object, name_of, namespace_of, uid_of
from tasks.runtime.values.text import printable, shorten

log = structlog.get_logger()

PERMISSION = Permission("", ("events",), ("create",))


def emit(
    kube: Kube,
    about: Object,
    reason: str,
    message: str,
    *,
    warning: bool = False,
    occasion: str = "",
) -> None:
    """The name is a hash of the content, so a repeat is dropped unless `occasion` differs.

    An Event is a courtesy: if the server refuses it for good, the pass goes on.
    """
    digest = hashlib.sha256(repr((uid_of(about), reason, message, occasion)).encode()).hexdigest()
    now = format_time(clock.now())
    event = {
        "metadata": {
            "name": f"{name_of(about)[:200].rstrip('.-')}.{digest[:16]}",
            "namespace": namespace_of(about) or "default",
        },
        "involvedObject": {
            "apiVersion": about["apiVersion"],
            "kind": about["kind"],
            "namespace": namespace_of(about),
            "name": name_of(about),
            "uid": uid_of(about),
        },
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": shorten(printable(message), 1024),
        "source": {"component": "kubetend"},
        "reportingComponent": "kubetend",
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        with suppress(AlreadyExists):
            kube.create(EVENTS, event)
    except Transient:
        raise
    except ApiError as error:
        log.warning("event not recorded", reason=reason, error=error)
