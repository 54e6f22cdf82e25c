"""Writes verdicts in the API's own shape. `Programmed` takes a data plane, so it is never here."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tasks.gateway.check import specs
from tasks.gateway.check.faults import Problem
from tasks.gateway.check.inventory import Inventory, Item, Key, key_of
from tasks.gateway.check.model import Analysis, Listener, Parent, Policy, Route
from tasks.gateway.check.statuses.listeners import CONFLICTS
from tasks.gateway.kinds import ANCESTORS, GROUP
from tasks.runtime.values.objects import Object, dig
from tasks.runtime.values.text import shorten

_LONGEST_MESSAGE = 2000
_UNCHECKED = "Not every reference was checked."


@dataclass(frozen=True)
class Status:
    item: Item[Any]
    controller: str  # "" for routes and policies, whose entries each name their own
    body: Object


def statuses(analysis: Analysis, *, admit_unknown: bool = False) -> Iterator[Status]:
    """With `admit_unknown`, references that were not checked are Unknown instead of True."""
    writer = _Writer(analysis.inventory, admit_unknown)
    for item, refusal in analysis.classes.items():
        accepted = writer.accepted(refusal, item.spec.parameters_ref, "")
        yield Status(item, item.spec.controller_name, {"conditions": [accepted]})
    for parent in analysis.parents.values():
        yield Status(parent.item, parent.controller, writer.parent(parent))
    for route in analysis.routes:
        yield Status(route.item, "", {"parents": writer.parents(route)})
    for policy in analysis.policies:
        yield Status(policy.item, "", {"ancestors": writer.ancestors(policy)})


def _condition(type: str, status: str, reason: str, message: str = "") -> Object:
    message = shorten(message, _LONGEST_MESSAGE)
    return {"type": type, "status": status, "reason": reason, "message": message}


def _verdict(problem: Problem | None, type: str = "Accepted") -> Object:
    if problem:
        return _condition(type, "False", problem.reason, problem.message)
    return {"type": type, "status": "True", "reason": type, "message": ""}


def _reference(reference: specs.ParentRef) -> Object:
    written: Object = {"group": reference.group, "kind": reference.kind, "name": reference.name}
    if reference.namespace:
        written["namespace"] = reference.namespace
    if reference.section_name:
        written["sectionName"] = reference.section_name
    if reference.port:
        written["port"] = reference.port
    return written


@dataclass(frozen=True)
class _Writer:
    inventory: Inventory
    admit_unknown: bool

    def accepted(
        self, refusal: Problem | None, parameters: specs.Reference | None, namespace: str
    ) -> Object:
        if not refusal and parameters and self._is_unknown(key := key_of(parameters, namespace)):
            return _condition("Accepted", "Unknown", "Pending", f"{key} could not be read.")
        return _verdict(refusal)

    def _is_unknown(self, key: Key) -> bool:
        inventory = self.inventory
        return self.admit_unknown and not inventory.get(key) and bool(inventory.why_unread(key))

    def parent(self, parent: Parent) -> Object:
        if not parent.controller:
            return {}
        listeners = list({each.spec.name: each for each in parent.listeners}.values())
        unresolved = parent.unresolved
        if not unresolved and (names := [e.spec.name for e in listeners if e.unresolved]):
            unresolved = Problem("ListenersNotResolved", f"Unresolved: {', '.join(names)}.", "")
        unchecked = parent.unchecked or any(each.unchecked for each in listeners)
        conditions = [_verdict(parent.refusal)]
        status = {"conditions": conditions, "listeners": [self._listener(e) for e in listeners]}
        if parent.owner:
            return status
        parameters = parent.item.spec.infrastructure.parameters_ref
        conditions[0] = self.accepted(parent.refusal, parameters, parent.item.key.namespace)
        is_accepted = conditions[0]["status"] == "True"
        if is_accepted and (names := [e.spec.name for e in listeners if e.refusal]):
            message = f"Not valid: {', '.join(names)}."
            conditions[0] = _condition("Accepted", "True", "ListenersNotValid", message)
        conditions.append(self._resolved(unresolved, unchecked))
        frontend = parent.item.spec.tls.frontend
        if any(
            tls.validation and tls.validation.mode == "AllowInsecureFallback"
            for tls in (frontend.default, *(each.tls for each in frontend.per_port))
        ):
            type, message = "InsecureFrontendValidationMode", "Clients need no valid certificate."
            conditions.append(_condition(type, "True", "ConfigurationChanged", message))
        count = sum(not each.refusal for each in parent.sets)
        # Older CRDs lack the field, so it is left out where it has never had a use.
        if parent.sets or dig(parent.item.live, "status", "attachedListenerSets"):
            return {**status, "attachedListenerSets": count}
        return status

    def _listener(self, listener: Listener) -> Object:
        refusal = listener.refusal
        conditions = [
            _verdict(refusal),
            self._resolved(next(iter(listener.unresolved), None), listener.unchecked),
            _condition("Conflicted", "True", refusal.reason, refusal.message)
            if refusal and refusal.reason in CONFLICTS
            else _condition("Conflicted", "False", "NoConflicts"),
        ]
        if listener.overlaps:
            conditions.append(_condition("OverlappingTLSConfig", "True", "OverlappingHostnames"))
        return {
            "name": listener.spec.name,
            "attachedRoutes": len(listener.routes),
            "supportedKinds": [{"group": GROUP, "kind": kind} for kind in listener.kinds],
            "conditions": conditions,
        }

    def parents(self, route: Route) -> list[Object]:
        backends = list(route.backends())
        problem = next((each.problem for each in backends if each.problem), None)
        unchecked = any(each.unchecked or self._is_unknown(each.key) for each in backends)
        resolved = self._resolved(problem, unchecked)
        dropped = [f"{rule.index}: {rule.dropped.message}" for rule in route.rules if rule.dropped]
        entries = []
        for each in route.attachments:
            conditions = [_verdict(each.refusal), resolved]
            if dropped and not each.refusal:
                message = f"Dropped Rule {' Rule '.join(dropped)}"
                conditions.append(
                    _condition("PartiallyInvalid", "True", "UnsupportedValue", message)
                )
            if controller := each.parent.controller:
                entry = {"parentRef": _reference(each.reference), "controllerName": controller}
                entries.append({**entry, "conditions": conditions})
        return entries

    def ancestors(self, policy: Policy) -> list[Object]:
        resolved = self._resolved(next(iter(policy.unresolved), None), policy.unchecked)
        gateways = sorted((g for g in policy.ancestors if g.controller), key=lambda g: g.item.age)
        return [
            {
                "ancestorRef": {"group": GROUP, **gateway.item.key._asdict()},
                "controllerName": gateway.controller,
                "conditions": [_verdict(policy.ancestors[gateway]), resolved],
            }
            for gateway in gateways[: ANCESTORS.limit]
        ]

    def _resolved(self, problem: Problem | None, unchecked: bool) -> Object:
        if problem or not unchecked:
            return _verdict(problem, "ResolvedRefs")
        if self.admit_unknown:
            return _condition("ResolvedRefs", "Unknown", "Pending", _UNCHECKED)
        return _condition("ResolvedRefs", "True", "ResolvedRefs", _UNCHECKED)
