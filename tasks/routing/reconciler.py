"""Runs the fleet's audit, whose only writes to the cluster are Events.

`<prefix>:snapshots:routing` holds the last report under `audit`, and never expires. If it is
lost, the next audit takes every finding for new; an Event's name then keeps it from being said
twice, unless the Service or its slices have changed since.
"""

from tasks.routing.audit import audit
from tasks.routing.inputs.cluster import ROUTES, ClusterReader
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.nodes import Nodes
from tasks.routing.report import Audit, FlaggedService
from tasks.routing.settings import RoutingSettings
from tasks.runtime.collector import collector_paused
from tasks.runtime.context import Runtime
from tasks.runtime.kube import Kube, events
from tasks.runtime.objects import NODES, Object
from tasks.runtime.outcome import Outcome, done, ignored
from tasks.runtime.store.snapshots import Snapshot
from tasks.runtime.system import EVERYTHING, Request

_COLLECTION, _NAME = "routing", "audit"


def _read(runtime: Runtime, settings: RoutingSettings) -> Inventory:
    reader, scopes = ClusterReader(runtime.kube), runtime.settings.scopes
    reader.require([NODES], [None])
    reader.network()
    reader.require(ROUTES, scopes)
    if settings.read_pods:
        reader.causes(scopes)
    else:
        reader.inventory.why_unread = "the setting routing.read_pods is off"
    return reader.inventory


def last_audit(runtime: Runtime) -> Snapshot[Audit] | None:
    return runtime.snapshots(_COLLECTION, Audit).get(_NAME)


@collector_paused()
def run_audit(runtime: Runtime, request: Request) -> Outcome:
    if request.key != EVERYTHING:
        return ignored(f"The audit covers every Service, so {request.key!r} is no key. Send none.")
    settings = runtime.settings.section(RoutingSettings)
    inventory = _read(runtime, settings)
    nodes = Nodes(inventory.nodes.values(), settings.proxy_minor, settings.proxy_mode)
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
