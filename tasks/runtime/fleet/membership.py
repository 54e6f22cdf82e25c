"""A leader's or worker's place in the fleet, which it has only while they share a cluster."""

from contextlib import suppress

import structlog

from tasks.runtime.context import Runtime
from tasks.runtime.errors import NoCluster, Refused
from tasks.runtime.fleet import report, running_settings
from tasks.runtime.store.cluster import claim
from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.members import Roster

log = structlog.get_logger()


def join(runtime: Runtime) -> None:
    """Fixes this process's cluster, or raises WrongCluster if the fleet serves another.

    Neither Kubernetes nor Redis need answer: etcd is checked while the API server is down.
    """
    try:
        identity, unread = report.impatient(runtime).kube.identify()
    except NoCluster as error:
        log.warning("no cluster", error=str(error))
    else:
        runtime.pin.hold(identity)
        log.info("cluster", **vars(identity))
        if unread:
            log.warning("cluster known only by its address and CA", error=str(unread))
    with suppress(StoreError):  # `stay` asks again before any work is taken
        claim(runtime.store, runtime.pin.identity, refresh=True)
        _require_same_home(runtime)


def _require_same_home(runtime: Runtime) -> None:
    """With two homes, `pause` would stop only some members, and records would be kept twice."""
    store, home = runtime.store, runtime.settings.home_namespace
    running = Roster(store, "worker").live() and running_settings.adopt(store, runtime.settings)
    if running and running.home_namespace != home:
        raise Refused(
            f"The fleet on Redis at {store.address} keeps its pause and records in namespace "
            f"{running.home_namespace}, but this process would in {home}. Give it the fleet's "
            "settings, or another Redis."
        )


def stay(runtime: Runtime) -> None:
    """Raises WrongCluster if Redis has become another cluster's since."""
    claim(runtime.store, runtime.pin.identity)
