"""Compares the statuses that controllers wrote with the computed ones."""

from collections.abc import Iterator
from typing import Any

from tasks.gateway import codes
from tasks.gateway.check.faults import Problem
from tasks.gateway.check.inventory import Inventory, Item, Key
from tasks.gateway.check.model import Analysis
from tasks.gateway.check.statuses.conditions import Status
from tasks.gateway.kinds import KINDS
from tasks.gateway.publish.rules import identity
from tasks.runtime.findings.finding import Code
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import shorten

Difference = tuple[Code, str]


def check(status: Status, analysis: Analysis, is_choice: bool) -> None:
    """`is_choice`: whether one of our verdicts on the object is the implementation's to make."""
    item = status.item
    if not item.live or not status.body:
        return
    for code, message in _differences(item, item.live, status, analysis.inventory):
        choice = is_choice and code is codes.STATUS_DIFFERS
        analysis.faults.add(code, item, Problem("", message, "", choice))


def _differences(
    item: Item[Any], live: Object, status: Status, inventory: Inventory
) -> Iterator[Difference]:
    theirs, generation = live.get("status") or {}, live["metadata"].get("generation", 0)
    if shared := KINDS[item.key.kind].entries:

        def by_parent(holder: Object) -> dict[tuple[str, str], Object]:
            return {
                (e.get("controllerName"), identity(e.get(shared.reference) or {}, namespace)): e
                for e in holder.get(shared.field) or ()
            }

        namespace = item.key.namespace
        written, computed = by_parent(theirs), by_parent(status.body)
        for (controller, parent), entry in computed.items():
            # Some controllers add the listener's name or port to a reference, or leave it out.
            alike = (
                e for (c, p), e in written.items() if (c, _bare(p)) == (controller, _bare(parent))
            )
            found = written.get((controller, parent)) or next(alike, {})
            yield from _compare(f"{controller}, for {parent},", entry, found, generation)
        known = {_bare(parent) for _, parent in computed}
        for controller, parent in written:
            if _bare(parent) not in known and _is_judged(parent, inventory):
                text = f"{controller} still reports on {parent}, which does not serve it."
                yield codes.STATUS_STALE, text
        return
    own = list(_compare(status.controller, status.body, theirs, generation))
    yield from own
    if all(code is codes.STATUS_DIFFERS for code, _ in own):
        listeners = {each.get("name"): each for each in theirs.get("listeners") or ()}
        for ours in status.body.get("listeners", ()):
            who = f"{status.controller}, for listener {ours['name']},"
            yield from _compare(who, ours, listeners.get(ours["name"], {}), generation)


def _is_judged(parent: str, inventory: Inventory) -> bool:
    key = Key(*_bare(parent).split("/", 2))
    return key.kind in ("Gateway", "ListenerSet") and not inventory.why_unread(key)


def _bare(parent: str) -> str:
    return parent.partition("#")[0].partition(":")[0]


def _compare(who: str, ours: Object, theirs: Object, generation: int) -> Iterator[Difference]:
    # A new Gateway or class has Unknown conditions from its CRD, with no generation.
    written = {
        each.get("type"): each
        for each in theirs.get("conditions") or ()
        if each.get("status") != "Unknown" or each.get("observedGeneration")
    }
    if not written:
        yield codes.STATUS_ABSENT, f"{who} has written no status."
        return
    seen = max(each.get("observedGeneration") or generation for each in written.values())
    if seen < generation:
        yield codes.STATUS_STALE, f"{who} last judged generation {seen}, but it is at {generation}."
        return
    for condition in ours["conditions"]:
        other = written.get(condition["type"])
        if other and other.get("status") not in (condition["status"], "Unknown"):
            ours_says = f"we compute {condition['status']}, {condition['reason']}."
            yield codes.STATUS_DIFFERS, f"{who} says {said(other)}; {ours_says}"
    if (programmed := written.get("Programmed", {})).get("status") == "False" and all(
        each["status"] == "True" for each in ours["conditions"] if each["type"] != "Conflicted"
    ):
        yield codes.STATUS_DIFFERS, f"{who} says {said(programmed)}; we see no cause."
    for count in ("attachedRoutes", "attachedListenerSets"):
        if count in ours and ours[count] != (number := theirs.get(count, 0)):
            yield codes.STATUS_DIFFERS, f"{who} says {count} is {number}; we count {ours[count]}."


def said(condition: Object) -> str:
    message = f" ({shorten(condition['message'], 300)})" if condition.get("message") else ""
    return f"{condition['type']} is {condition.get('status')}, {condition.get('reason')}{message}"
