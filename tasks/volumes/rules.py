"""Decides what a request means for each claim and template of a StatefulSet."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.values.objects import (
    Object,
    annotations_of,
    condition_of,
    is_terminating,
    name_of,
    uid_of,
)
from tasks.runtime.values.quantity import format_bytes, parse_bytes
from tasks.runtime.values.text import did_you_mean
from tasks.volumes.annotations import (
    REQUESTED_ATTRIBUTES,
    TEMPLATE_PATH,
    JobState,
    Want,
    Wants,
    option_key,
    size_limit,
    wants_in,
)
from tasks.volumes.claims import (
    BETA_CLASS,
    ClaimChange,
    capacity_bytes,
    class_of,
    is_bound,
    last_seen,
    modified_at,
    requested_bytes,
)
from tasks.volumes.classes import (
    Classes,
    attributes_obstacle,
    check_classes,
    class_obstacle,
    route_class_change,
)
from tasks.volumes.statefulsets import ordinal_in, ordinals_of, templates_of

MOST_GROWTH = 10  # times the present size, unless more is confirmed


@dataclass(frozen=True)
class Survey:
    """A StatefulSet or a lone claim, and all that bears on its volumes, as read in one pass."""

    subject: Object
    claims: Sequence[Object]
    pods: Mapping[int, Object]  # by ordinal
    storage_classes: Classes
    attributes_classes: Classes
    events: Sequence[Object] | None = ()  # the drivers' Warnings; None if we may not read them
    namesakes: Sequence[str] = ()  # claims that are named like the set's, but are not its own

    def claims_of(self, template: str) -> dict[int, Object]:
        prefix = f"{template}-{name_of(self.subject)}"
        found = ((ordinal_in(name_of(claim), prefix), claim) for claim in self.claims)
        return {ordinal: claim for ordinal, claim in found if ordinal is not None}

    def claims_in_use(self, template: str) -> list[Object]:
        claims = self.claims_of(template).items()
        return [c for ordinal, c in claims if is_bound(c) and not self.is_leftover(ordinal)]

    def is_leftover(self, ordinal: int) -> bool:
        return ordinal not in ordinals_of(self.subject) and ordinal not in self.pods


def is_ready(pod: Object | None) -> bool:
    return bool(pod and condition_of(pod, "Ready") and not is_terminating(pod))


@dataclass(frozen=True)
class PodStep:
    """The claims of one ordinal, which change together."""

    ordinal: int
    name: str
    pod: Object | None
    changes: Sequence[ClaimChange]

    @property
    def unsent(self) -> list[ClaimChange]:
        return [c for c in self.changes if c.patch and c.bound and not c.obstacle]

    @property
    def in_flight(self) -> bool:
        return any(change.in_flight and not change.obstacle for change in self.changes)

    @property
    def finished(self) -> bool:
        return not (self.unsent or self.in_flight)

    @property
    def grows(self) -> bool:
        return any(change.grows for change in self.changes)

    @property
    def is_down(self) -> bool:
        return self.pod is not None and not is_ready(self.pod)

    @property
    def needs_eviction(self) -> bool:
        """Never for growth, because a full disk can stall an eviction for ever."""
        return bool(self.pod and self.unsent) and not self.grows


@dataclass(frozen=True)
class Plan:
    steps: Sequence[PodStep] = ()
    templates: Sequence[Object] = ()  # as they should become
    edits: Sequence[str] = ()  # what the set's manifest needs, to agree with those

    @property
    def changes(self) -> list[ClaimChange]:
        return [change for step in self.steps for change in step.changes]

    @property
    def unsent(self) -> list[ClaimChange]:
        return [change for step in self.steps for change in step.unsent]

    @property
    def obstacles(self) -> list[str]:
        return [change.obstacle for change in self.changes if change.obstacle]

    @property
    def finished(self) -> bool:
        return not self.edits and all(change.finished for change in self.changes)


def make_plan(
    survey: Survey,
    wants: Wants,
    *,
    job: JobState | None = None,
    for_templates: Wants | None = None,
    for_leftovers: Wants | None = None,
) -> Plan:
    """Raises for a request that is wrong as a whole. A claim's own problem is its obstacle.

    The templates, and the claims that no replica uses, may get only a part of the request.
    """
    templates = copy.deepcopy(templates_of(survey.subject))
    fulfilled = wants_in(job.finished_requests) if job else {}
    by_ordinal: dict[int, list[ClaimChange]] = {}
    edits: list[str] = []
    for name, want in wants.items():
        if name not in templates:
            raise Refused(f"It has no volume template {name!r}. {did_you_mean(name, templates)}")
        template = templates[name]
        still_open = _less_fulfilled_classes(want, fulfilled.get(name, Want()))
        check_classes(name, still_open, template, survey.storage_classes)
        for ordinal, claim in survey.claims_of(name).items():
            applies = want if _takes_fulfilled_classes(claim, template, want) else still_open
            if job is None and _was_changed_back(claim, want):
                applies = Want(want.size)
            pod, leftover = survey.pods.get(ordinal), survey.is_leftover(ordinal)
            if leftover and for_leftovers is not None:
                applies = replace(applies, size=for_leftovers.get(name, Want()).size)
            if applies.given() or not leftover:
                change = plan_claim(claim, name, applies, survey, pod, leftover=leftover)
                by_ordinal.setdefault(ordinal, []).append(change)
        size_in(name, want)  # also where there is no claim
        if its := (wants if for_templates is None else for_templates).get(name):
            size = size_in(name, its)
            moves = size and (size > requested_bytes(template) or _corrects(template, size, job))
            edits += _retarget(template, its, size if moves else None)
    steps = [
        PodStep(ordinal, f"{name_of(survey.subject)}-{ordinal}", survey.pods.get(ordinal), changes)
        for ordinal, changes in sorted(by_ordinal.items())
    ]
    return Plan(steps, list(templates.values()), edits)


def plan_claim(
    claim: Object, template: str, want: Want, survey: Survey, pod: Object | None, *, leftover: bool
) -> ClaimChange:
    change = ClaimChange(
        claim,
        template,
        size_in(template, want),
        want.attributes_class
        or route_class_change(claim, want.storage_class, survey.storage_classes),
        leftover=leftover,
        events=_events_about(claim, pod, survey.events or ()),
    )
    return replace(change, obstacle=find_obstacle(change, want, survey))


def size_in(name: str, want: Want) -> int | None:
    try:
        size = None if want.size is None else parse_bytes(want.size)
    except BadInput as error:
        raise BadInput(f"The size for {name}: {error}") from None
    if size == 0:
        raise Refused(f"{want.size} would shrink {name} to nothing. Write a size like 20Gi.")
    return size


def check_no_shrink(
    name: str, want: Want, template: Object, claims: Iterable[Object], job: JobState | None
) -> None:
    """For a size that was typed just now. A standing one is a floor, and shrinks nothing."""
    size = size_in(name, want)
    held = (capacity_bytes(claim) for claim in claims if is_bound(claim))
    least = requested_bytes(template)
    least = min(least, min(held, default=least))
    if size and size < least and not _corrects(template, size, job):
        raise Refused(
            f"{want.size} would shrink {name} from {format_bytes(least)}, and volumes only grow. "
            f"Ask for at least {format_bytes(least)}, or copy it with `kubetend volumes move`."
        )


def leaps(survey: Survey, plan: Plan) -> list[ClaimChange]:
    """The changes that grow more than tenfold, where no max-size or peer shows that it is meant."""

    def is_leap(change: ClaimChange) -> bool:
        size, holders = change.size or 0, (survey.subject, change.claim)
        peers = (other.claim for other in plan.changes if other.template == change.template)
        return (
            size > MOST_GROWTH * (capacity_bytes(change.claim) or requested_bytes(change.claim))
            and all(size_limit(holder, change.template) is None for holder in holders)
            and all(requested_bytes(peer) < size for peer in peers)
        )

    return [c for c in plan.changes if "resources" in c.patch and is_leap(c)]


def _corrects(template: Object, size: int, job: JobState | None) -> bool:
    """Whether the size takes back part of our own last raise, as after a typing mistake."""
    before = job.raised_from.get(name_of(template)) if job else None
    return before is not None and before < size < requested_bytes(template)


def _less_fulfilled_classes(want: Want, fulfilled: Want) -> Want:
    return Want(
        want.size,
        None if want.attributes_class == fulfilled.attributes_class else want.attributes_class,
        None if want.storage_class == fulfilled.storage_class else want.storage_class,
    )


def _takes_fulfilled_classes(claim: Object, template: Object, want: Want) -> bool:
    """Only a new replica's claim is brought up to them. Any other was changed on purpose."""
    has = claim["spec"].get("volumeAttributesClassName")
    as_born = not modified_at(claim) and has == template["spec"].get("volumeAttributesClassName")
    return bool(as_born or has == (want.attributes_class or want.storage_class))


def _was_changed_back(claim: Object, want: Want) -> bool:
    """Tells that a class was fulfilled, where a `kubectl replace` has taken the job's record."""
    sent = annotations_of(claim).get(REQUESTED_ATTRIBUTES)
    is_wanted = sent is not None and sent == (want.attributes_class or want.storage_class)
    return is_wanted and sent != claim["spec"].get("volumeAttributesClassName")


def _events_about(claim: Object, pod: Object | None, events: Iterable[Object]) -> list[Object]:
    """The resizer reports on the claim, and the kubelet on the pod, naming the volume."""

    def is_about(event: Object) -> bool:
        uid = event["involvedObject"].get("uid")
        names_volume = f'"{claim["spec"].get("volumeName")}"' in event.get("message", "")
        return bool(uid == uid_of(claim) or (pod and uid == uid_of(pod) and names_volume))

    current = [e for e in events if is_about(e) and last_seen(e) >= modified_at(claim)]
    return sorted(current, key=last_seen, reverse=True)


def find_obstacle(change: ClaimChange, want: Want, survey: Survey) -> str:
    patch = change.patch
    if not (patch and change.bound):
        return ""
    for holder in (survey.subject, change.claim) if "resources" in patch else ():
        limit = size_limit(holder, change.template)
        if limit is not None and (change.size or 0) > limit:
            return (
                f"Claim {change.name} may not grow past {format_bytes(limit)}. Ask for less, or "
                f"raise {option_key(holder, 'max-size', change.template)} on {name_of(holder)}."
            )
    if "resources" in patch and (cause := class_obstacle(change.claim, survey.storage_classes)):
        return cause
    if target := patch.get("volumeAttributesClassName"):
        known = survey.storage_classes, survey.attributes_classes
        return attributes_obstacle(change.claim, target, want, *known)
    return ""


def _retarget(template: Object, want: Want, size: int | None) -> list[str]:
    """Change the template in place, and say which values changed."""
    spec, changed = template["spec"], {}
    if size and size != requested_bytes(template):
        spec["resources"]["requests"]["storage"] = format_bytes(size)
        changed["resources.requests.storage"] = format_bytes(size)
    attributes = want.attributes_class
    class_changes = want.storage_class not in (None, class_of(template))
    if class_changes and spec.get("volumeAttributesClassName"):
        attributes = attributes or want.storage_class  # the old one would override the new class
    classes = {"volumeAttributesClassName": attributes}
    if class_changes:
        classes = {"storageClassName": want.storage_class, **classes}
        annotations_of(template).pop(BETA_CLASS, None)
    for key, value in classes.items():
        if value not in (None, spec.get(key)):
            spec[key] = changed[key] = str(value)
    path = f"{TEMPLATE_PATH}{name_of(template)}].spec"
    return [f"{path}.{key} to {value}" for key, value in changed.items()]
