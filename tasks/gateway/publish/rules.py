"""Merges a published verdict into a live status. Nothing here does I/O.

A verdict is one object of a published document, with its defaults filled in. Whatever it does not
own stays as and where it is, so a status that needs no write comes out equal to the live one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tasks.gateway.kinds import GROUP, MOST_ADDRESSES, MOST_CONDITIONS, Entries, Kind, typed_address
from tasks.runtime.values.clock import parse_time
from tasks.runtime.values.objects import Object, dig, namespace_of, uid_of

# The condition types in each list, by the list's place: "" is the object's own.
Owned = Mapping[str, Sequence[str]]
EVERY_PLACE = "*"


@dataclass(frozen=True)
class Obstacle:
    """Why a verdict, or a part of it, cannot be written."""

    state: Literal["stale", "refused", "unconfirmed"]
    reason: str


@dataclass(frozen=True)
class Plan:
    status: Object | None = None  # what to write, if anything
    obstacle: Obstacle | None = None
    owned: Owned = field(default_factory=dict)
    removes: bool = False  # whether an entry or a listener goes


def plan(
    kind: Kind,
    live: Object,
    verdict: Object,
    controller: str,
    *,
    now: str,
    owned: Owned | None = None,
    may_remove: bool = True,
) -> Plan:
    """`owned` is what we wrote before: those types are retired once the verdict drops them."""
    if reason := staleness(live, verdict):
        return Plan(obstacle=Obstacle("stale", reason))
    merge = _Merge(verdict["observedGeneration"], now, owned or {}, may_remove)
    before = live.get("status") or {}
    status = dict(before)
    if shared := kind.entries:
        stored = before.get(shared.field) or []
        merged = merge.entries(
            shared, stored, verdict[shared.field], controller, namespace_of(live)
        )
        _put(status, shared.field, merged)
    else:
        stored = before.get("conditions") or []
        _put(status, "conditions", merge.conditions("", stored, verdict["conditions"]))
    if "listeners" in verdict:
        stored = before.get("listeners") or []
        _put(status, "listeners", merge.listeners(stored, verdict["listeners"]))
    if "addresses" in verdict:
        stored = before.get("addresses") or []
        _put(status, "addresses", _reordered(stored, verdict["addresses"], type="IPAddress"))
    if "supportedFeatures" in verdict:
        _put(status, "supportedFeatures", verdict["supportedFeatures"])
    if "attachedListenerSets" in verdict:
        status["attachedListenerSets"] = verdict["attachedListenerSets"]
    return Plan(None if status == before else status, merge.obstacle, merge.owned, merge.removes)


def staleness(live: Object, verdict: Object) -> str:
    """Why the verdict is about something other than this version of this object, if it is."""
    generation = live["metadata"].get("generation")
    if verdict["uid"] != uid_of(live):
        return f"published for UID {verdict['uid']}, but it has {uid_of(live)}. Publish again."
    if verdict["observedGeneration"] != generation:
        return (
            f"published for generation {verdict['observedGeneration']}, "
            f"but it is at {generation}. Publish again."
        )
    return ""


def has_entries(kind: Kind, live: Object, controller: str) -> bool:
    entries = (kind.entries and dig(live, "status", kind.entries.field)) or []
    return any(entry.get("controllerName") == controller for entry in entries)


def withdrawal(kind: Kind, live: Object, complete_at: float, known_uid: str) -> Object | None:
    """The verdict on an object that a complete document lacks: no entries of ours.

    None if the object may be newer than the document. Creation times are whole seconds, so within
    the document's own second only a UID that was known by then counts as older.
    """
    created = parse_time(live["metadata"].get("creationTimestamp"))
    older = known_uid == uid_of(live) or (created is not None and created + 1 <= complete_at)
    if not kind.entries or not older:
        return None
    generation = live["metadata"]["generation"]
    return {"uid": uid_of(live), "observedGeneration": generation, kind.entries.field: []}


def service_addresses(service: Object | None, fallback: Sequence[str]) -> list[Object]:
    """A load balancer's IPs, then its hostnames; with neither, the Service's external IPs."""
    if service is None:
        return [typed_address(value) for value in fallback]
    is_balanced = dig(service, "spec", "type") == "LoadBalancer"
    points = (is_balanced and dig(service, "status", "loadBalancer", "ingress")) or []
    ips = [("IPAddress", p["ip"]) for p in points if p.get("ip")]
    names = [("Hostname", p["hostname"]) for p in points if p.get("hostname") and not p.get("ip")]
    external = [("IPAddress", ip) for ip in dig(service, "spec", "externalIPs") or []]
    distinct = list(dict.fromkeys(ips + names or external))[:MOST_ADDRESSES]
    return [{"type": sort, "value": value} for sort, value in distinct]


def identity(reference: Object, namespace: str) -> str:
    """A reference as text, equal for two references exactly when they mean the same."""
    group, kind = reference.get("group", GROUP), reference.get("kind", "Gateway")
    text = kind if group == GROUP else f"{kind}.{group or 'core'}"
    text += f"/{reference.get('namespace') or namespace}/{reference.get('name')}"
    if section := reference.get("sectionName"):
        text += f"#{section}"
    return f"{text}:{reference['port']}" if reference.get("port") else text


@dataclass(frozen=True)
class RepairBudget:
    """A token bucket whose whole state is one number: the time at which it is full again."""

    burst: int
    interval: float

    def delay(self, full_at: float, now: float) -> float:
        """How long the next repair must wait."""
        return min(self.interval, max(0.0, full_at - now - (self.burst - 1) * self.interval))

    def spend(self, full_at: float, now: float) -> float:
        return max(full_at, now) + self.interval


class _Merge:
    def __init__(self, generation: int, now: str, wrote: Owned, may_remove: bool) -> None:
        self._generation = generation
        self._now = now
        self._wrote = wrote
        self._may_remove = may_remove
        self.owned: dict[str, list[str]] = {}
        self.obstacle: Obstacle | None = None
        self.removes = False

    def conditions(self, place: str, stored: list[Object], wanted: list[Object]) -> list[Object]:
        unplaced = {condition["type"]: condition for condition in wanted}
        self.owned[place] = list(unplaced)
        merged = []
        for old in stored:
            new = unplaced.pop(old["type"], None)
            if self._is_newer(old):
                merged.append(old)
                if new:
                    self.obstacle = Obstacle(
                        "stale",
                        f"its {old['type']} condition claims generation "
                        f"{old['observedGeneration']}, so it is left alone. Find who wrote it.",
                    )
            elif new:
                merged.append(self._stamped(new, old))
            elif old["type"] not in (
                *self._wrote.get(place, ()),
                *self._wrote.get(EVERY_PLACE, ()),
            ):
                merged.append(old)
        for new in unplaced.values():
            if self._has_room(merged, MOST_CONDITIONS, "conditions", new["type"]):
                merged.append(self._stamped(new, {}))
            else:
                self.owned[place].remove(new["type"])
        return merged

    def entries(
        self,
        shared: Entries,
        stored: list[Object],
        wanted: list[Object],
        controller: str,
        namespace: str,
    ) -> list[Object]:
        unplaced = {identity(entry[shared.reference], namespace): entry for entry in wanted}
        merged = []
        for old in stored:
            if old.get("controllerName") != controller:
                merged.append(old)
                continue
            place = identity(old.get(shared.reference) or {}, namespace)
            if new := unplaced.pop(place, None):
                merged.append(self._with_conditions(place, old, new))
            elif not self._drops(old):
                merged.append(old)
        for place, new in unplaced.items():
            if new["conditions"] and self._has_room(merged, shared.limit, shared.field, place):
                blank = {shared.reference: new[shared.reference], "controllerName": controller}
                merged.append(self._with_conditions(place, blank, new))
        return merged

    def listeners(self, stored: list[Object], wanted: list[Object]) -> list[Object]:
        unplaced = {listener["name"]: listener for listener in wanted}
        merged = []
        for old in stored:
            if new := unplaced.pop(old["name"], None):
                merged.append(self._listener(old, new))
            elif not self._drops(old):
                merged.append(old)
        return merged + [self._listener({}, new) for new in unplaced.values()]

    def _listener(self, old: Object, new: Object) -> Object:
        kinds = _reordered(old.get("supportedKinds") or [], new["supportedKinds"], group=GROUP)
        listener = self._with_conditions(new["name"], old, new)
        listener.update(name=new["name"], attachedRoutes=new["attachedRoutes"])
        if kinds or not old or old.get("supportedKinds"):  # older CRDs require it, even empty
            listener["supportedKinds"] = kinds
        return listener

    def _with_conditions(self, place: str, old: Object, new: Object) -> Object:
        stored = old.get("conditions") or []
        return {**old, "conditions": self.conditions(place, stored, new["conditions"])}

    def _stamped(self, new: Object, old: Object) -> Object:
        since = old.get("lastTransitionTime") if old.get("status") == new["status"] else None
        return {
            **old,
            **new,
            "observedGeneration": self._generation,
            "lastTransitionTime": since or self._now,
        }

    def _drops(self, old: Object) -> bool:
        drops = self._may_remove and not any(map(self._is_newer, old.get("conditions") or []))
        self.removes |= drops
        return drops

    def _is_newer(self, condition: Object) -> bool:
        return bool((condition.get("observedGeneration") or 0) > self._generation)

    def _has_room(self, items: list[Object], limit: int, name: str, item: str) -> bool:
        if len(items) >= limit:
            self.obstacle = Obstacle(
                "refused",
                f"its list of {name} is full ({limit}), so {item} cannot be added. "
                "No other writer's item is evicted: have one removed.",
            )
        return len(items) < limit


def _put(status: Object, name: str, items: list[Object]) -> None:
    """An absent list and an empty one are the same."""
    if items or status.get(name):
        status[name] = items


def _reordered(stored: list[Object], wanted: list[Object], **defaults: str) -> list[Object]:
    """The stored list if it differs only by order and defaults, else the wanted one."""

    def canonical(items: list[Object]) -> list[str]:
        return sorted(repr(sorted({**defaults, **item}.items())) for item in items)

    return stored if canonical(stored) == canonical(wanted) else wanted
