"""Reads the cluster, and runs the fleet's audit, whose only writes to it are Events.

`<prefix>:snapshots:routing` holds the last report under `audit`, and never expires. If it is
lost, the next audit takes every finding for new; an Event's name then keeps it from being said
twice, unless the Service or its slices have changed since.
"""

from collections.abc import Iterable
from itertools import chain

from tasks.routing.audit import audit
from tasks.routing.inventory import Inventory
from tasks.routing.model import SERVICE_LABEL
from tasks.routing.nodes import Nodes
from tasks.routing.report import Audit, FlaggedService
from tasks.routing.settings import RoutingSettings
from tasks.runtime.context import Runtime
from tasks.runtime.kube import Kube, events
from tasks.runtime.objects import ENDPOINT_SLICES, NODES, SERVICES, Object
from tasks.runtime.outcome import Outcome, done, ignored
from tasks.runtime.store.snapshots import Snapshot
from tasks.runtime.system import EVERYTHING, Request

_COLLECTION, _NAME = "routing", "audit"


def read_cluster(kube: Kube, scopes: Iterable[str | None]) -> Inventory:
    inventory = Inventory(kube.list(NODES))
    for scope in scopes:
        # Services first, so that a new one is not seen before its slices.
        for obj in chain(kube.list(SERVICES, scope), kube.list(ENDPOINT_SLICES, scope)):
            inventory.add(obj)
    return inventory


def read_service(kube: Kube, namespace: str, name: str) -> Inventory:
    """That Service, or if it does not exist its neighbours, of which one may have been meant."""
    if not (service := kube.find(SERVICES, namespace, name)):
        return Inventory(kube.list(SERVICES, namespace))
    slices = kube.list(ENDPOINT_SLICES, namespace, labels=f"{SERVICE_LABEL}={name}")
    return Inventory(chain([{**service, "kind": "Service"}], slices, kube.list(NODES)))


def last_audit(runtime: Runtime) -> Snapshot[Audit] | None:
    return runtime.snapshots(_COLLECTION, Audit).get(_NAME)


def run_audit(runtime: Runtime, request: Request) -> Outcome:
    if request.key != EVERYTHING:
        return ignored(f"The audit covers every Service, so {request.key!r} is no key. Send none.")
    settings = runtime.settings.section(RoutingSettings)
    inventory = read_cluster(runtime.kube, runtime.settings.scopes)
    nodes = Nodes(inventory.nodes.values(), settings.proxy_minor)
    report = audit(inventory, inventory.in_namespace(None), nodes, settings.overload_factor)
    last = last_audit(runtime)
    known = {(entry.uid, f["code"]) for entry, f in last.data.unsilenced()} if last else set()
    # Events go first: after a crash in between they are tried again, under the same names.
    for entry, finding in report.unsilenced():
        if (entry.uid, finding["code"]) not in known:
            _announce(runtime.kube, inventory, entry, finding)
    runtime.snapshots(_COLLECTION, Audit).put(_NAME, report)
    return done(report.headline).with_findings(report.fleet_findings())


def _announce(kube: Kube, inventory: Inventory, entry: FlaggedService, finding: Object) -> None:
    service = inventory.services[entry.namespace, entry.service]
    metadata = {"namespace": service.namespace, "name": service.name, "uid": service.uid}
    versions = [service.version, *(each.version for each in inventory.slices_of(service))]
    events.emit(
        kube,
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata},
        finding["code"].title().replace("-", ""),
        finding["message"],
        warning=finding["severity"] != "info",
        occasion=",".join(versions),  # so that a fault that returns gets a new Event
    )
