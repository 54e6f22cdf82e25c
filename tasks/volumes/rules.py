"""Decides what a request means for each claim and template of a StatefulSet."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.objects import Object, dig, name_of
from tasks.runtime.quantity import format_bytes, parse_bytes
from tasks.runtime.text import did_you_mean
from tasks.volumes.annotations import Want, Wants
from tasks.volumes.claims import ClaimChange, capacity_bytes, requested_bytes
from tasks.volumes.statefulsets import ordinal_in, ordinals_of, templates_of


@dataclass(frozen=True)
class Survey:
    """A StatefulSet and all that bears on its volumes, as read in one pass."""

    stateful_set: Object
    claims: Sequence[Object]
    pods: Mapping[int, Object]  # by ordinal
    storage_classes: Mapping[str, Object] | None  # None if we may not read them
    attributes_classes: Mapping[str, Object] | None


@dataclass(frozen=True)
class PodStep:
    """The claims of one ordinal, which change together."""

    ordinal: int
    name: str
    pod: Object | None
    changes: Sequence[ClaimChange]

    @property
    def unsent(self) -> list[ClaimChange]:
        return [change for change in self.changes if change.patch and not change.obstacle]

    @property
    def in_flight(self) -> bool:
        return any(change.in_flight and not change.obstacle for change in self.changes)

    @property
    def finished(self) -> bool:
        return not (self.unsent or self.in_flight)

    @property
    def needs_eviction(self) -> bool:
        """Never for growth, because a full disk can stall an eviction for ever."""
        return bool(self.pod and self.unsent) and not any(c.grows for c in self.changes)


@dataclass(frozen=True)
class Plan:
    steps: Sequence[PodStep]
    templates: list[Object]  # as they should become
    edits: Sequence[str]  # what the set's manifest needs, to agree with those

    @property
    def changes(self) -> list[ClaimChange]:
        return [change for step in self.steps for change in step.changes]

    @property
    def obstacles(self) -> list[str]:
        return [change.obstacle for change in self.changes if change.obstacle]

    @property
    def finished(self) -> bool:
        return not self.edits and all(change.finished for change in self.changes)


def make_plan(survey: Survey, wants: Wants) -> Plan:
    """Raises for a request that is wrong as a whole. A claim's own problem is its obstacle."""
    stateful_set = survey.stateful_set
    templates = copy.deepcopy(templates_of(stateful_set))
    by_ordinal: dict[int, list[ClaimChange]] = {}
    edits: list[str] = []
    for name, want in wants.items():
        if name not in templates:
            raise Refused(f"It has no volume template {name!r}. {did_you_mean(name, templates)}")
        claims = {
            ordinal: claim
            for claim in survey.claims
            if (ordinal := ordinal_in(name_of(claim), f"{name}-{name_of(stateful_set)}"))
            is not None
        }
        size = _checked_size(name, want, templates[name], list(claims.values()))
        _check_classes(name, want, templates[name], survey)
        edits += _retarget(templates[name], want, size)
        for ordinal, claim in claims.items():
            change = ClaimChange(
                claim,
                name,
                size,
                want.attributes_class or route_class_change(claim, want.storage_class, survey),
                leftover=ordinal not in ordinals_of(stateful_set) and ordinal not in survey.pods,
            )
            change = replace(change, obstacle=find_obstacle(change, want, survey))
            by_ordinal.setdefault(ordinal, []).append(change)
    steps = [
        PodStep(ordinal, f"{name_of(stateful_set)}-{ordinal}", survey.pods.get(ordinal), changes)
        for ordinal, changes in sorted(by_ordinal.items())
    ]
    return Plan(steps, list(templates.values()), edits)


def route_class_change(claim: Object, wanted: str | None, survey: Survey) -> str | None:
    """A claim's class is immutable, so a change goes through the attributes class of that name."""
    attributes = claim["spec"].get("volumeAttributesClassName")
    was_routed = attributes in (survey.storage_classes or {})
    return wanted if was_routed or wanted != claim["spec"].get("storageClassName") else None


def find_obstacle(change: ClaimChange, want: Want, survey: Survey) -> str:
    patch = change.patch
    if not patch:
        return ""
    claim = f"Claim {change.name}"
    if not change.bound:
        return f"{claim} is not bound to a volume. See why with `kubectl describe pvc`."
    class_name = change.claim["spec"].get("storageClassName")
    storage_class = (survey.storage_classes or {}).get(class_name or "")
    may_read_classes = survey.storage_classes is not None
    if "resources" in patch and may_read_classes:
        if storage_class is None:
            return (
                f"{claim} has no existing StorageClass, so it cannot grow. Move its data instead."
            )
        if not storage_class.get("allowVolumeExpansion"):
            return (
                f"{claim} has class {class_name}, which cannot expand. "
                "Set allowVolumeExpansion on that class, if its driver supports it."
            )
    if (target := patch.get("volumeAttributesClassName")) and survey.attributes_classes is not None:
        attributes = survey.attributes_classes.get(target)
        if attributes is None and not want.attributes_class:
            return (
                f"{claim} cannot change its class. Create a VolumeAttributesClass named {target} "
                "with that class's parameters, and it will be applied instead."
            )
        if attributes is None:
            advice = did_you_mean(target, survey.attributes_classes)
            return f"There is no VolumeAttributesClass {target!r}. {advice}"
        drivers = {attributes["driverName"]}
        if new_class := (survey.storage_classes or {}).get(want.storage_class or ""):
            drivers.add(new_class["provisioner"])
        if storage_class and (others := drivers - {storage_class["provisioner"]}):
            return (
                f"{claim} belongs to driver {storage_class['provisioner']}, but {target} is for "
                f"{min(others)}. Choose a class of the same driver."
            )
    return ""


def quota_obstacles(changes: Iterable[ClaimChange], quotas: Iterable[Object]) -> Iterator[str]:
    """Summed, because dry runs that each fit a quota may not fit it together."""
    needed: dict[str, int] = {}
    for change in changes:
        if change.size and "resources" in change.patch:
            growth = max(0, change.size - requested_bytes(change.claim))
            by_class = f"{change.claim['spec'].get('storageClassName')}.storageclass.storage.k8s.io"
            for resource in ("requests.storage", f"{by_class}/requests.storage"):
                needed[resource] = needed.get(resource, 0) + growth
    for quota in quotas:
        if quota["spec"].get("scopes") or quota["spec"].get("scopeSelector"):
            continue  # left to the dry runs, since it may not cover these claims
        for resource, limit in (quota["spec"].get("hard") or {}).items():
            if needed.get(resource):
                free = parse_bytes(limit) - parse_bytes(dig(quota, "status", "used", resource) or 0)
                if needed[resource] > free:
                    yield (
                        f"The claims need {format_bytes(needed[resource])} more, but quota "
                        f"{name_of(quota)} has {format_bytes(max(free, 0))} of {resource} left. "
                        "Raise the quota or ask for less."
                    )


def _checked_size(name: str, want: Want, template: Object, claims: Sequence[Object]) -> int | None:
    if want.size is None:
        return None
    try:
        size = parse_bytes(want.size)
    except BadInput as error:
        raise BadInput(f"The size for {name}: {error}") from None
    # One claim may be larger already, so that a job can go on with less after a failure.
    held = [min(requested_bytes(claim), capacity_bytes(claim)) for claim in claims]
    least = max(requested_bytes(template), min(held, default=0))
    if size < least:
        raise Refused(
            f"{want.size} would shrink {name} from {format_bytes(least)}, and volumes only grow. "
            f"Ask for at least {format_bytes(least)}."
        )
    return size


def _check_classes(name: str, want: Want, template: Object, survey: Survey) -> None:
    if "" in (want.attributes_class, want.storage_class):
        raise BadInput(f"The class for {name} is empty, and none can be unset. Name one.")
    if want.storage_class in (None, template["spec"].get("storageClassName")):
        return
    if survey.storage_classes is not None and want.storage_class not in survey.storage_classes:
        advice = did_you_mean(str(want.storage_class), survey.storage_classes)
        raise Refused(f"There is no StorageClass {want.storage_class!r}. {advice}")
    is_a_change = template["spec"].get("storageClassName") is not None
    if is_a_change and want.attributes_class not in (None, want.storage_class):
        raise Refused(
            f"Class {want.storage_class} for {name} is applied through the attributes class of "
            f"that name, so it cannot be combined with {want.attributes_class}. Ask for one."
        )


def _retarget(template: Object, want: Want, size: int | None) -> list[str]:
    """Change the template in place, and say which values changed."""
    spec, changed = template["spec"], {}
    if size and size != requested_bytes(template):
        spec["resources"]["requests"]["storage"] = format_bytes(size)
        changed["resources.requests.storage"] = format_bytes(size)
    attributes = want.attributes_class
    class_changes = want.storage_class not in (None, spec.get("storageClassName"))
    if class_changes and spec.get("volumeAttributesClassName"):
        attributes = attributes or want.storage_class  # the old one would override the new class
    classes = {"storageClassName": want.storage_class, "volumeAttributesClassName": attributes}
    for key, value in classes.items():
        if value not in (None, spec.get(key)):
            spec[key] = changed[key] = str(value)
    path = f"volumeClaimTemplates[{name_of(template)}].spec"
    return [f"{path}.{key} to {value}" for key, value in changed.items()]
