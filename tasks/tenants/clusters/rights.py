"""Asks a server before a list that the settings do not call for, to keep 403s out of its log."""

import time
from weakref import WeakKeyDictionary

from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import Resource

_REVIEWS = Resource(
    "authorization.k8s.io", "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview", False
)
_TRUSTED_FOR = 30.0

_Answers = dict[tuple[Resource, str | None], tuple[bool, float]]
_answers: WeakKeyDictionary[Kube, _Answers] = WeakKeyDictionary()


def may_list(kube: Kube, resource: Resource, namespace: str | None = None) -> bool:
    """With no namespace, throughout the cluster."""
    known = _answers.setdefault(kube, {})
    allowed, expires = known.get((resource, namespace), (False, 0.0))
    if time.monotonic() > expires:
        asked = {"verb": "list", "group": resource.group, "resource": resource.plural}
        review = {"spec": {"resourceAttributes": {**asked, "namespace": namespace}}}
        allowed = kube.create(_REVIEWS, review, dry_run=True)["status"]["allowed"]
        known[resource, namespace] = allowed, time.monotonic() + _TRUSTED_FOR
    return allowed
