"""A whole check: every status, and every finding."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tasks.gateway import codes
from tasks.gateway.check import admission
from tasks.gateway.check.inventory import Inventory
from tasks.gateway.check.model import Analysis
from tasks.gateway.check.statuses import certificates, drift, rejections
from tasks.gateway.check.statuses.analysis import analyse
from tasks.gateway.check.statuses.conditions import Status, statuses
from tasks.gateway.check.traffic import loops, regexes, shadows, takeovers
from tasks.gateway.check.traffic.tables import Tables
from tasks.gateway.kinds import JUDGED, KINDS
from tasks.runtime.findings.finding import Finding, worst_first
from tasks.runtime.findings.report import Report
from tasks.runtime.reading.coverage import plural_of
from tasks.runtime.values.objects import Object
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural


@dataclass(frozen=True, kw_only=True)
class CheckReport(Report):
    analysis: Analysis
    statuses: list[Status]
    namespace: str | None = None  # the only one whose objects are shown

    def fields(self) -> Object:
        bodies = {each.item: each.body for each in self.statuses}
        objects = [
            {**key._asdict(), "namespace": key.namespace or None, "status": bodies.get(item, {})}
            for kind in KINDS
            for key, item in sorted(self.analysis.inventory.items[kind].items())
            if self.namespace in (None, key.namespace)
        ]
        return {"objects": objects}


def check(inventory: Inventory, now: float, before: Inventory | None = None) -> CheckReport:
    """With `before`, the inventory is that cluster with files laid over it."""
    analysis, tables = _examine(inventory, now)
    computed, faults = list(statuses(analysis)), analysis.faults
    if before:
        earlier, _ = _examine(before, now)
        faults.found = list(_in_view_of(earlier, faults.found))
        takeovers.check(earlier, analysis, tables)
    elif inventory.coverage.knows("GatewayClass") and inventory.is_live:  # else, whose status?
        choices = {f.subject for f in faults.found if f.details["implementationSpecific"]}
        rejected = rejections.check(analysis)
        for status in computed:
            if (subject := str(ObjectRef(*status.item.key))) not in rejected:
                drift.check(status, analysis, subject in choices)
    users = _users(analysis)
    found = (replace(f, affects=tuple(sorted(users[f.subject]))) for f in faults.found)
    checked = [plural(len(inventory.items[k.name]), k.name, plural_of(k.resource)) for k in JUDGED]
    gaps = inventory.coverage.not_checked() if inventory.is_live else []
    return CheckReport(
        findings=worst_first(dict.fromkeys(found)),
        not_checked=[*gaps, *faults.not_checked()],
        checked=[each for each in checked if each[0] != "0"]
        or (["0 Gateways"] if inventory.is_live and not (gaps or before) else []),
        analysis=analysis,
        statuses=computed,
    )


def _examine(inventory: Inventory, now: float) -> tuple[Analysis, Tables]:
    analysis = analyse(inventory)
    admission.check(inventory, analysis.faults)
    certificates.check(analysis, now)
    tables = Tables(analysis)
    shadows.check(tables, analysis.faults)
    regexes.check(analysis)
    loops.check(analysis, tables)
    return analysis, tables


def _users(analysis: Analysis) -> dict[str, set[str]]:
    """By subject, the namespaces whose routes depend on a parent or on a policy."""
    users = defaultdict(set)
    for route in analysis.routes:
        used = [p.item for each in route.attachments for p in (each.parent, each.parent.gateway)]
        policies = filter(None, map(analysis.policy_for, route.backends()))
        for item in (*used, *(policy.item for policy in policies)):
            users[str(ObjectRef(*item.key))].add(route.item.key.namespace)
    return users


def _in_view_of(earlier: Analysis, findings: list[Finding]) -> Iterator[Finding]:
    """A change answers for its own objects and for what it breaks, not for others' old faults."""
    known = {(each.code, each.subject, each.message) for each in earlier.faults.found}
    for found in findings:
        if found.file:
            yield found
        elif (found.code, found.subject, found.message) in known:
            yield replace(found, severity="info", message=f"Already so: {found.message}")
        else:
            is_sure = not found.details["implementationSpecific"]
            severity = "error" if found.code == codes.SHADOWED.name and is_sure else found.severity
            yield replace(found, severity=severity, message=f"After the change: {found.message}")
