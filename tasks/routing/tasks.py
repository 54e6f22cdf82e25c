"""The routing system's names and wiring."""

from collections.abc import Iterator

from tasks.routing.codes import CODES
from tasks.routing.inputs.cluster import CAUSES
from tasks.routing.reconciler import last_audit, run_audit
from tasks.routing.report import SEVERITIES
from tasks.routing.settings import RoutingSettings
from tasks.runtime.clock import format_duration
from tasks.runtime.context import Runtime
from tasks.runtime.kube import events
from tasks.runtime.metrics import Gauge, Sample
from tasks.runtime.settings import Settings
from tasks.runtime.system import Job, Periodic, Permission, System

AUDIT = Job(
    "kubetend.routing.audit",
    run_audit,
    help="Audit every Service, store the report, and record an Event for each new finding. "
    "It takes no key.",
    time_limit=600,
)

_PERMISSIONS = (
    Permission("", ("nodes",), ("list",), "cluster"),
    Permission("", ("services",), ("list",)),
    Permission("discovery.k8s.io", ("endpointslices",), ("list",)),
    events.PERMISSION,
)
_TO_READ_PODS = (
    Permission("", ("namespaces",), ("list",), "cluster"),
    *(Permission(each.group, (each.plural,), ("list",)) for each in CAUSES),
)


def _permissions(settings: Settings) -> tuple[Permission, ...]:
    return _PERMISSIONS + (_TO_READ_PODS if settings.section(RoutingSettings).read_pods else ())


def _summary(runtime: Runtime) -> str:
    if not (last := last_audit(runtime)):
        return "no audit yet"
    if not last.data.checked["nodes"]:
        return "idle: the cluster has no Nodes"
    return f"{last.data.headline}; audited {format_duration(last.age)} ago"


def _findings(runtime: Runtime) -> Iterator[Sample]:
    if last := last_audit(runtime):
        yield from (((name,), last.data.counts[name]) for name in SEVERITIES)


FINDINGS = Gauge(
    "kubetend_routing_findings",
    "Findings of the last routing audit that are not silenced.",
    ("severity",),
    read=_findings,
)

SYSTEM = System(
    "routing",
    RoutingSettings,
    jobs=(AUDIT,),
    permissions=_permissions,
    summary=_summary,
    periodic=(Periodic(AUDIT, lambda settings: settings.section(RoutingSettings).interval),),
    metrics=(FINDINGS,),
    findings=tuple(CODES.values()),
)
