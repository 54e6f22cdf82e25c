"""Reads what bears on an object's volumes from the cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from tasks.runtime.errors import Forbidden, NotServed
from tasks.runtime.kube import Kube
from tasks.runtime.values import clock, selectors
from tasks.runtime.values.objects import (
    ATTRIBUTES_CLASSES,
    CLAIMS,
    EVENTS,
    PODS,
    REVISIONS,
    STATEFUL_SETS,
    STORAGE_CLASSES,
    Object,
    Resource,
    dig,
    name_of,
    namespace_of,
)
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.claims import capacity_bytes, is_bound, modified_at, requested_bytes
from tasks.volumes.keys import CLAIM
from tasks.volumes.rules import Survey, is_ready
from tasks.volumes.statefulsets import could_have_made, ordinal_in, templates_of

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"  # the pods that may mount a claim

_WARNINGS = ("VolumeResizeFailed", "VolumeModifyFailed")
_EVENTS_AFTER = 2.0  # a change that is over sooner costs no list of Events


def find_subject(kube: Kube, key: ObjectRef) -> Object | None:
    if key.kind == CLAIM:  # the fleet may list claims, but not get them
        return next(kube.list(CLAIMS, key.namespace, fields=f"metadata.name={key.name}"), None)
    return kube.find(STATEFUL_SETS, key.namespace, key.name)


def take_survey(kube: Kube, subject: Object) -> Survey:
    namespace = namespace_of(subject)

    def unfinished() -> Iterator[Object]:
        return kube.list(PODS, namespace, fields=UNFINISHED)

    if subject["kind"] == CLAIM:
        claims, pods = [subject], [p for p in unfinished() if name_of(subject) in claims_of_pod(p)]
    else:
        pods, claims = selected(kube, PODS, subject), list(kube.list(CLAIMS, namespace))
    survey = survey_of(
        subject, claims, pods, lambda: (c for pod in unfinished() for c in claims_of_pod(pod))
    )
    return replace(
        survey,
        storage_classes=classes_of(kube, STORAGE_CLASSES),
        attributes_classes=classes_of(kube, ATTRIBUTES_CLASSES),
        events=_driver_warnings(kube, namespace) if any(map(_lingers, survey.claims)) else (),
    )


def survey_of(
    subject: Object,
    claims: Sequence[Object],
    pods: Sequence[Object],
    mounted: Callable[[], Iterable[str]],
) -> Survey:
    """`pods` are the subject's own. `mounted` names the claims that any pod has."""
    if subject["kind"] == CLAIM:
        return Survey(subject, claims, {0: max(pods, key=is_ready)} if pods else {}, None, None)
    numbered = ((ordinal_in(name_of(pod), name_of(subject)), pod) for pod in pods)
    named = Survey(subject, claims, {n: pod for n, pod in numbered if n is not None}, None, None)
    own, leftovers, namesakes = [], [], []
    for template in templates_of(subject):
        for ordinal, claim in named.claims_of(template).items():
            # A replica mounts its claim by name, even one made by hand that has no labels.
            if not named.is_leftover(ordinal):
                own.append(claim)
            elif could_have_made(subject, claim, ordinal):
                leftovers.append(claim)
            else:
                namesakes.append(name_of(claim))
    in_use = set(mounted()) if leftovers else set()
    own += [claim for claim in leftovers if name_of(claim) not in in_use]
    namesakes += [name_of(claim) for claim in leftovers if name_of(claim) in in_use]
    return replace(named, claims=own, namesakes=namesakes)


def has_ended(pod: Object) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def selected(kube: Kube, resource: Resource, stateful_set: Object) -> list[Object]:
    labels = selectors.as_query(stateful_set["spec"]["selector"])
    return list(kube.list(resource, namespace_of(stateful_set), labels=labels))


def dependents_of(kube: Kube, stateful_set: Object) -> list[Object]:
    return selected(kube, PODS, stateful_set) + selected(kube, REVISIONS, stateful_set)


def claims_by_volume(pod_spec: Object) -> dict[str, str]:
    volumes = (v for v in pod_spec.get("volumes") or [] if "persistentVolumeClaim" in v)
    return {volume["name"]: volume["persistentVolumeClaim"]["claimName"] for volume in volumes}


def claims_of_pod(pod: Object) -> list[str]:
    """A generic ephemeral volume is a claim too, named after the pod and the volume."""
    ephemeral = (v["name"] for v in pod["spec"].get("volumes") or [] if "ephemeral" in v)
    return [*claims_by_volume(pod["spec"]).values(), *(f"{name_of(pod)}-{v}" for v in ephemeral)]


def _lingers(claim: Object) -> bool:
    short = requested_bytes(claim) > capacity_bytes(claim)
    changing = is_bound(claim) and bool(short or dig(claim, "status", "modifyVolumeStatus"))
    return changing and clock.now() - modified_at(claim) > _EVENTS_AFTER


def _driver_warnings(kube: Kube, namespace: str) -> Sequence[Object] | None:
    try:
        return [
            e for why in _WARNINGS for e in kube.list(EVENTS, namespace, fields=f"reason={why}")
        ]
    except Forbidden:
        return None


def classes_of(kube: Kube, resource: Resource) -> dict[str, Object] | None:
    try:
        return {name_of(each): each for each in kube.list(resource)}
    except NotServed:
        return {}
    except Forbidden:
        return None  # a user confined to one namespace relies on the dry runs instead
