"""Runs the fleet's audit, whose only writes to the cluster are Events.

`<prefix>:snapshots:routing` holds the last report's JSON under `audit`, and never expires. If it
is lost, the next audit takes every finding for new; an Event's name then keeps it from being said
twice, unless the Service or its slices have changed since.
"""

from tasks.routing.checks.audit import audit
from tasks.routing.codes import CODES
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.inputs.kinds import CAUSES, ROUTES
from tasks.routing.inputs.reading import Reading
from tasks.routing.queries import lookup
from tasks.routing.report import Audit, is_annotated
from tasks.routing.settings import RoutingSettings
from tasks.runtime.context import Runtime
from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.kube import Kube, events
from tasks.runtime.operation import complete
from tasks.runtime.outcome import Outcome, done
from tasks.runtime.reading.collector import collector_paused
from tasks.runtime.reading.reader import Reader
from tasks.runtime.store.snapshots import Snapshot
from tasks.runtime.system import Request
from tasks.runtime.values.objects import Object
from tasks.runtime.values.refs import ObjectRef

_COLLECTION, _NAME = "routing", "audit"
_COMMON = ("system", "code", "severity", "subject", "message", "action", "since", "file", "line")
_SUBJECTS = {"service": "service", "policy": "networkpolicy"}
_CAUSES_OFF = NotChecked(
    "routing", "Pods, workloads, policies and callers", "routing.read_pods is off.", "Turn it on."
)


@collector_paused()
def run_audit(runtime: Runtime, _request: Request) -> Outcome:
    settings = runtime.settings.section(RoutingSettings)
    reader = Reader(runtime.kube, runtime.settings.scopes)
    inventory = complete(Reading(reader, ROUTES + (CAUSES if settings.read_pods else ())).finish())
    inventory.gaps += [] if settings.read_pods else [_CAUSES_OFF]
    nodes = lookup.nodes(inventory, settings.proxy_minor, settings.proxy_mode)
    services, of_routes = inventory.in_namespace(None), "gateway" not in runtime.settings.systems
    report = audit(inventory, services, nodes, settings.overload_factor, of_routes=of_routes)
    report = report.silencing(reader.is_silenced)
    last = last_audit(runtime)
    known = {(f.details.get("uid"), f.code) for f in last.data.findings} if last else set()
    # Events go first: after a crash in between they are tried again, under the same names.
    for finding in report.findings:
        if (uid := finding.details.get("uid")) and (uid, finding.code) not in known:
            _announce(runtime.kube, inventory, finding)
    gaps = [vars(gap) for gap in report.not_checked]
    runtime.snapshots(_COLLECTION, Object).put(_NAME, {**report.fields(), "notChecked": gaps})
    return done(report.headline).with_report(report)


def last_audit(runtime: Runtime) -> Snapshot[Audit] | None:
    if not (stored := runtime.snapshots(_COLLECTION, Object).get(_NAME)):
        return None
    data = stored.data
    entries = data["cluster"] + [
        {"service": f"{each['namespace']}/{each['service']}", "uid": each["uid"], **entry}
        for each in data["services"]
        for entry in each["findings"]
    ]
    report = Audit(
        findings=[_restored(entry) for entry in entries],
        not_checked=[NotChecked(**gap) for gap in data.get("notChecked", ())],
        checked=["the fleet's Services"],
        totals=data["checked"],
        notes=data["notes"],
    )
    return Snapshot(stored.at, report.silencing(is_annotated))


def _restored(entry: Object) -> Finding:
    """0.2.0 stored neither the subject nor the action."""
    subject = entry.get("subject") or next(
        (f"{kind}/{entry[key]}" for key, kind in _SUBJECTS.items() if key in entry), "cluster/nodes"
    )
    kind, *namespace, name = subject.split("/", 2)
    return CODES[entry["code"]].about(
        ObjectRef(kind, "".join(namespace), name),
        entry["message"],
        entry.get("action", ""),
        severity=entry["severity"],
        details={key: value for key, value in entry.items() if key not in _COMMON},
    )


def _announce(kube: Kube, inventory: Inventory, finding: Finding) -> None:
    namespace, name = finding.details["service"].split("/")
    service = inventory.services[namespace, name]
    metadata = {"namespace": namespace, "name": name, "uid": service.uid}
    versions = [service.version, *(each.version for each in inventory.slices_of(service))]
    events.emit(
        kube,
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata},
        finding.code.title().replace("-", ""),
        f"{finding.message} {finding.action}",
        warning=finding.severity != "info",
        occasion=",".join(versions),  # so that a fault that returns gets a new Event
    )
