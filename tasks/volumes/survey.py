"""Reads a StatefulSet's surroundings from the cluster."""

from tasks.runtime.errors import Forbidden, NotServed
from tasks.runtime.kube import Kube
from tasks.runtime.objects import (
    ATTRIBUTES_CLASSES,
    CLAIMS,
    PODS,
    REVISIONS,
    STORAGE_CLASSES,
    Object,
    Resource,
    name_of,
    namespace_of,
)
from tasks.volumes.rules import Survey
from tasks.volumes.statefulsets import ordinal_in, selector_of, templates_of


def take_survey(kube: Kube, stateful_set: Object) -> Survey:
    name = name_of(stateful_set)
    prefixes = tuple(f"{template}-{name}-" for template in templates_of(stateful_set))
    # By name, not by label: a claim made by hand or restored from a snapshot has no labels.
    claims = [
        claim
        for claim in kube.list(CLAIMS, namespace_of(stateful_set))
        if name_of(claim).startswith(prefixes)
    ]
    pods = {
        ordinal: pod
        for pod in selected(kube, PODS, stateful_set)
        if (ordinal := ordinal_in(name_of(pod), name)) is not None
    }
    classes = _by_name(kube, STORAGE_CLASSES), _by_name(kube, ATTRIBUTES_CLASSES)
    return Survey(stateful_set, claims, pods, *classes)


def selected(kube: Kube, resource: Resource, stateful_set: Object) -> list[Object]:
    return list(kube.list(resource, namespace_of(stateful_set), labels=selector_of(stateful_set)))


def dependents_of(kube: Kube, stateful_set: Object) -> list[Object]:
    return selected(kube, PODS, stateful_set) + selected(kube, REVISIONS, stateful_set)


def _by_name(kube: Kube, resource: Resource) -> dict[str, Object] | None:
    try:
        return {name_of(each): each for each in kube.list(resource)}
    except NotServed:
        return {}
    except Forbidden:
        return None  # a user confined to one namespace relies on the dry runs instead
