"""What a live object's controller has refused to serve, whatever the API's rules allow."""

from collections.abc import Iterator
from typing import Any

from tasks.gateway import codes
from tasks.gateway.check.inventory import Item
from tasks.gateway.check.model import Analysis, Listener, Parent, Route
from tasks.gateway.check.statuses.drift import said
from tasks.runtime.values.objects import Object, dig
from tasks.runtime.values.refs import ObjectRef


def check(analysis: Analysis) -> set[str]:
    """Returns the subjects that it has accounted for. An error of our own already has the cause."""
    faults = analysis.faults
    explained = {each.subject for each in faults.found if each.severity == "error"}
    rejected: dict[Item[Any], list[str]] = {}
    for parent in analysis.parents.values():
        by_listener = [text for each in parent.listeners for text in of_listener(each)]
        rejected[parent.item] = by_listener or list(of_parent(parent))
    for route in analysis.routes:
        rejected[route.item] = [
            text
            for parent in dict.fromkeys(each.parent for each in route.attachments)
            if not any(of_parent(parent))
            for text in of_route(route, parent, "Accepted", "ResolvedRefs")
        ]
    subjects = {str(ObjectRef(*item.key)): item for item, texts in rejected.items() if texts}
    for subject, item in subjects.items():
        if subject not in explained:
            faults.say(codes.REJECTED, item, " ".join(rejected[item][:3]), "")
    return set(subjects)


def on_the_way(gateway: Parent, listener: Listener | None, route: Route | None) -> Iterator[str]:
    """Of all that a request passes through."""
    parent = listener.parent if listener else gateway
    for each in dict.fromkeys((gateway, parent)):
        yield from of_parent(each)
    if listener:
        yield from of_listener(listener)
    if route:
        yield from of_route(route, parent, "Accepted")


def of_parent(parent: Parent) -> Iterator[str]:
    who = f"{parent.controller}, of {parent.item.key},"
    return _refusals(who, parent.item, dig(parent.item.live, "status"), "Accepted")


def of_listener(listener: Listener) -> Iterator[str]:
    item, who = listener.parent.item, f"{listener.parent.controller}, of {listener},"
    for entry in dig(item.live, "status", "listeners") or ():
        if entry.get("name") == listener.spec.name:
            yield from _refusals(who, item, entry, "Accepted")


def of_route(route: Route, parent: Parent, *types: str) -> Iterator[str]:
    """A controller may write an entry for each listener, and one that accepts it is enough."""
    item, key = route.item, parent.item.key
    who = f"{parent.controller}, of {item.key} on {key},"
    verdicts = [
        list(_refusals(who, item, entry, *types))
        for entry in dig(item.live, "status", "parents") or ()
        if entry.get("controllerName") == parent.controller
        and dig(entry, "parentRef", "name") == key.name
        and (dig(entry, "parentRef", "namespace") or item.key.namespace) == key.namespace
    ]
    yield from verdicts[0] if verdicts and all(verdicts) else ()


def _refusals(who: str, item: Item[Any], holder: Object | None, *types: str) -> Iterator[str]:
    """The first, unless it is about an older spec."""
    generation = dig(item.live, "metadata", "generation")
    conditions = {each.get("type"): each for each in dig(holder, "conditions") or ()}
    for condition in filter(None, map(conditions.get, types)):
        is_current = condition.get("observedGeneration") in (None, 0, generation)
        if condition.get("status") == "False" and is_current:
            yield f"{who} says {said(condition)}."
            return
