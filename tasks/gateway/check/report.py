"""A whole check: every status, and every finding."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

from tasks.gateway.check import admission, codes
from tasks.gateway.check.faults import Fault
from tasks.gateway.check.inventory import Inventory
from tasks.gateway.check.model import Analysis
from tasks.gateway.check.statuses import certificates, drift
from tasks.gateway.check.statuses.analysis import analyse
from tasks.gateway.check.statuses.conditions import Status, statuses
from tasks.gateway.check.traffic import shadows, takeovers
from tasks.gateway.check.traffic.tables import Tables
from tasks.gateway.kinds import KINDS
from tasks.runtime.findings import worst_first
from tasks.runtime.objects import Object


@dataclass(frozen=True)
class Report:
    analysis: Analysis
    statuses: list[Status]
    faults: list[Fault]  # worst first
    namespace: str | None = None

    def within(self, namespace: str) -> "Report":
        kept = [each for each in self.faults if each.namespace in (namespace, None)]
        return replace(self, faults=kept, namespace=namespace)

    def as_json(self) -> Object:
        bodies = {each.item: each.body for each in self.statuses}
        objects = [
            {
                "kind": kind,
                "namespace": key.namespace or None,
                "name": key.name,
                "status": bodies.get(item, {}),
            }
            for kind in KINDS
            for key, item in sorted(self.analysis.inventory.items[kind].items())
            if self.namespace in (None, key.namespace)
        ]
        return {"objects": objects, "findings": [_as_json(each) for each in self.faults]}


def check(inventory: Inventory, now: float, before: Inventory | None = None) -> Report:
    """With `before`, the inventory is that cluster with files laid over it."""
    analysis, tables = _examine(inventory, now)
    computed, faults = list(statuses(analysis)), analysis.faults
    if before:
        earlier, _ = _examine(before, now)
        faults.found = list(_in_view_of(earlier, faults.found))
        takeovers.check(earlier, analysis, tables)
    elif inventory.is_live and "GatewayClass" not in inventory.denied:  # else, whose status?
        choices = {each.subject for each in faults.found if each.choice}
        for status in computed:
            drift.check(status, analysis, status.item.key.address.lower() in choices)
    faults.close(inventory)
    return Report(analysis, computed, cast(list[Fault], worst_first(dict.fromkeys(faults.found))))


def _examine(inventory: Inventory, now: float) -> tuple[Analysis, Tables]:
    analysis = analyse(inventory)
    admission.check(inventory, analysis.faults)
    certificates.check(analysis, now)
    tables = Tables(analysis)
    shadows.check(tables, analysis.faults)
    return analysis, tables


def _in_view_of(earlier: Analysis, faults: list[Fault]) -> Iterator[Fault]:
    """A change answers for its own objects and for what it breaks, not for others' old faults."""
    known = {(each.code, each.subject, each.message) for each in earlier.faults.found}
    for fault in faults:
        if fault.file:
            yield fault
        elif (fault.code, fault.subject, fault.message) in known:
            yield replace(fault, severity="info", message=f"Already so: {fault.message}")
        else:
            severity = "error" if fault.code == codes.SHADOWED.name else fault.severity
            yield replace(fault, severity=severity, message=f"After the change: {fault.message}")


def _as_json(fault: Fault) -> Object:
    return {
        "system": fault.system,
        "code": fault.code,
        "severity": fault.severity,
        "subject": fault.subject,
        "message": fault.message,
        "action": fault.action,
        "reason": fault.reason or None,
        "implementationSpecific": fault.choice,
        "file": fault.file,
        "line": fault.line,
    }
