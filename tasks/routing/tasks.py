"""The routing system's names and wiring."""

from collections.abc import Iterator

from tasks.routing.codes import CODES
from tasks.routing.inputs.kinds import CAUSES, CNI_POLICIES, ROUTES
from tasks.routing.operations import check
from tasks.routing.reconciler import last_audit, run_audit
from tasks.routing.settings import RoutingSettings
from tasks.runtime.context import Runtime
from tasks.runtime.fan_out import no_key
from tasks.runtime.findings.finding import SEVERITIES
from tasks.runtime.kube import events
from tasks.runtime.metrics import Gauge, Sample
from tasks.runtime.settings import Settings
from tasks.runtime.system import Job, Periodic, Permission, System
from tasks.runtime.values.clock import format_duration
from tasks.runtime.values.objects import EVENTS

AUDIT = Job(
    "kubetend.routing.audit",
    run_audit,
    help="Audit every Service, store the report, and record an Event for each new finding. "
    "It takes no key.",
    parse=no_key,
    time_limit=600,
)


def _permissions(settings: Settings) -> list[Permission]:
    causes = (*CAUSES, EVENTS, *(each for found in CNI_POLICIES.values() for each in found))
    read = ROUTES + (causes if settings.section(RoutingSettings).read_pods else ())
    return [events.PERMISSION] + [
        Permission(each.group, (each.plural,), ("list",))
        if each.namespaced
        else Permission(each.group, (each.plural,), ("list",), "cluster")
        for each in read
    ]


def _summary(runtime: Runtime) -> str:
    if not (last := last_audit(runtime)):
        return "no audit yet"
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
    findings=CODES,
    check=check,
)
