"""Reads what bears on an object's volumes from the cluster."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tasks.runtime import selectors
from tasks.runtime.errors import Forbidden, NotServed
from tasks.runtime.kube import Kube
from tasks.runtime.objects import (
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
from tasks.volumes.claims import capacity_bytes, is_bound, modified_at, requested_bytes
from tasks.volumes.keys import CLAIM, Key
from tasks.volumes.rules import Survey, is_ready
from tasks.volumes.statefulsets import could_have_made, ordinal_in, templates_of

_WARNINGS = ("VolumeResizeFailed", "VolumeModifyFailed")
_EVENTS_AFTER = 2.0  # a change that is over sooner costs no list of Events


def find_subject(kube: Kube, key: Key) -> Object | None:
    if key.kind == CLAIM:  # the fleet may list claims, but not get them
        return next(kube.list(CLAIMS, key.namespace, fields=f"metadata.name={key.name}"), None)
    return kube.find(STATEFUL_SETS, key.namespace, key.name)


def take_survey(kube: Kube, stateful_set: Object) -> Survey:
    name, namespace = name_of(stateful_set), namespace_of(stateful_set)
    pods = {
        ordinal: pod
        for pod in selected(kube, PODS, stateful_set)
        if (ordinal := ordinal_in(name_of(pod), name)) is not None
    }
    named = Survey(stateful_set, list(kube.list(CLAIMS, namespace)), pods, None, None)
    claims, leftovers, namesakes = [], [], []
    for template in templates_of(stateful_set):
        for ordinal, claim in named.claims_of(template).items():
            # A replica mounts its claim by name, even one made by hand that has no labels.
            if not named.is_leftover(ordinal):
                claims.append(claim)
            elif could_have_made(stateful_set, claim, ordinal):
                leftovers.append(claim)
            else:
                namesakes.append(name_of(claim))
    if leftovers:
        mounted = {claim for pod in kube.list(PODS, namespace) for claim in _mounts(pod)}
        claims += [claim for claim in leftovers if name_of(claim) not in mounted]
        namesakes += [name_of(claim) for claim in leftovers if name_of(claim) in mounted]
    return _with_surroundings(kube, replace(named, claims=claims, namesakes=namesakes))


def survey_claim(kube: Kube, claim: Object) -> Survey:
    users = [
        pod
        for pod in kube.list(PODS, namespace_of(claim))
        if name_of(claim) in _mounts(pod) and pod["status"]["phase"] not in ("Succeeded", "Failed")
    ]
    pods = {0: max(users, key=is_ready)} if users else {}
    return _with_surroundings(kube, Survey(claim, [claim], pods, None, None))


def selected(kube: Kube, resource: Resource, stateful_set: Object) -> list[Object]:
    labels = selectors.as_query(stateful_set["spec"]["selector"])
    return list(kube.list(resource, namespace_of(stateful_set), labels=labels))


def dependents_of(kube: Kube, stateful_set: Object) -> list[Object]:
    return selected(kube, PODS, stateful_set) + selected(kube, REVISIONS, stateful_set)


def claims_by_volume(pod_spec: Object) -> dict[str, str]:
    volumes = (v for v in pod_spec.get("volumes") or [] if "persistentVolumeClaim" in v)
    return {volume["name"]: volume["persistentVolumeClaim"]["claimName"] for volume in volumes}


def _mounts(pod: Object) -> Iterable[str]:
    return claims_by_volume(pod["spec"]).values()


def _with_surroundings(kube: Kube, survey: Survey) -> Survey:
    lingers = any(map(_lingers, survey.claims))
    return replace(
        survey,
        storage_classes=_by_name(kube, STORAGE_CLASSES),
        attributes_classes=_by_name(kube, ATTRIBUTES_CLASSES),
        events=_driver_warnings(kube, namespace_of(survey.subject)) if lingers else (),
    )


def _lingers(claim: Object) -> bool:
    short = requested_bytes(claim) > capacity_bytes(claim)
    changing = is_bound(claim) and bool(short or dig(claim, "status", "modifyVolumeStatus"))
    return changing and time.time() - modified_at(claim) > _EVENTS_AFTER


def _driver_warnings(kube: Kube, namespace: str) -> Sequence[Object] | None:
    try:
        return [
            e for why in _WARNINGS for e in kube.list(EVENTS, namespace, fields=f"reason={why}")
        ]
    except Forbidden:
        return None


def _by_name(kube: Kube, resource: Resource) -> dict[str, Object] | None:
    try:
        return {name_of(each): each for each in kube.list(resource)}
    except NotServed:
        return {}
    except Forbidden:
        return None  # a user confined to one namespace relies on the dry runs instead
