"""Keeps the next deploy working, and keeps it from undoing a request."""

from collections.abc import Iterable
from contextlib import suppress

from tasks.runtime.errors import Conflict, Invalid, NotFound, Vetoed
from tasks.runtime.kube import Kube
from tasks.runtime.kube.session import USER_AGENT
from tasks.runtime.values.objects import CLAIMS, Object, Resource, dig, name_of, stamp_of
from tasks.volumes.annotations import ALLOW_OWNED, is_for_manifests, opted_in, read_record
from tasks.volumes.claims import requested_bytes
from tasks.volumes.deploys import standing
from tasks.volumes.deploys.managers import manager_of, manifest_of, spec_fields
from tasks.volumes.deploys.policy import NAMESPACE_LABEL
from tasks.volumes.deploys.standing import StandingRequest


def deploy_obstacle(kube: Kube, claim: Object, subject: Object) -> str:
    """Why growing this claim would break its next deploy; empty if it would not.

    Kubernetes refuses a request below the claim's capacity, and a forced apply answers that by
    deleting the claim.
    """
    if opted_in(claim, ALLOW_OWNED) or opted_in(subject, ALLOW_OWNED):
        return ""
    if not (manager := manager_of(claim)) or _admits_smaller_size(kube, claim):
        return ""
    return (
        f"Claim {name_of(claim)} is managed by {manager}, whose next write of the old size would "
        f"fail, or delete the claim if forced. Raise the size in {manifest_of(claim)}. For "
        "kubetend to grow it, either install `kubetend volumes policy` and label the namespace "
        f"{NAMESPACE_LABEL}=true, or accept that risk with --allow-owned or the annotation "
        f'`{ALLOW_OWNED}: "true"`.'
    )


def _admits_smaller_size(kube: Kube, claim: Object) -> bool:
    smaller = {"spec": {"resources": {"requests": {"storage": "1"}}}}
    with suppress(Invalid, Vetoed):
        admitted = kube.patch(CLAIMS, claim, smaller, dry_run=True)
        return requested_bytes(admitted) == requested_bytes(claim)
    return False


def give_back_fields(kube: Kube, resource: Resource, obj: Object) -> bool:
    """Stop owning the fields that a manifest may hold. Returns whether `obj` is out of date.

    A server-side apply that does not force, such as Helm 4's, fails on a field that we have
    changed for as long as we own it.
    """
    entries = obj["metadata"].get("managedFields") or []
    others = [e for e in entries if e.get("manager") != USER_AGENT or not _holds_manifest_field(e)]
    if len(others) in (0, len(entries)) or not manager_of(obj):
        return False
    return _try_metadata(kube, resource, obj, {"managedFields": others})


def _try_metadata(kube: Kube, resource: Resource, obj: Object, metadata: Object) -> bool:
    """A write that the next pass would repeat. Returns whether the object is out of date now."""
    try:
        return stamp_of(kube.patch(resource, obj, {"metadata": metadata})) != stamp_of(obj)
    except (Conflict, NotFound):
        return True
    except (Vetoed, Invalid):
        return False


def _holds_manifest_field(entry: Object) -> bool:
    marks = dig(entry, "fieldsV1", "f:metadata", "f:annotations") or {}
    return bool(spec_fields(entry)) or any(is_for_manifests(key[2:]) for key in marks)


def copy_requests_to_claims(kube: Kube, stateful_set: Object, claims: Iterable[Object]) -> bool:
    """Whether the claims must be read again. One that admission guards goes without a copy."""
    claims, changed = list(claims), False
    for name, request in standing.requests_of(stateful_set, claims).items():
        for claim in claims:
            is_its_own = name_of(claim).rpartition("-")[0] == f"{name}-{name_of(stateful_set)}"
            if (
                is_its_own
                and read_record(claim, standing.REQUEST + name, StandingRequest) != request
            ):
                marks = {"annotations": standing.as_annotations({name: request})}
                changed |= _try_metadata(kube, CLAIMS, claim, marks)
    return changed
