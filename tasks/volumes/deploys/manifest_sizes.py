"""The sizes that the git-first policy has seen in a StatefulSet's manifest. No I/O."""

from contextlib import suppress

from tasks.runtime.errors import BadInput
from tasks.runtime.values.objects import Object, annotations_of
from tasks.runtime.values.quantity import parse_bytes
from tasks.volumes.annotations import (
    ALLOW_OWNED,
    MANIFEST_APPLIER,
    MANIFEST_SIZE,
    TEMPLATE,
    opted_in,
)
from tasks.volumes.claims import capacity_bytes, requested_bytes
from tasks.volumes.rules import Survey
from tasks.volumes.statefulsets import controller_of, templates_of


def differing_sizes(stateful_set: Object) -> dict[str, int]:
    """Where the manifest and the live template disagree, the manifest's size."""
    marks, sizes = annotations_of(stateful_set), {}
    for name, template in templates_of(stateful_set).items():
        with suppress(KeyError, BadInput):
            size, live = parse_bytes(marks[MANIFEST_SIZE + name]), requested_bytes(template)
            if size > live or (size < live and is_followed(stateful_set)):
                sizes[name] = size
    return sizes


def is_followed(stateful_set: Object) -> bool:
    """The policy of 0.2.0 named no applier and saw no revert, so its notes may be out of date."""
    return MANIFEST_APPLIER in annotations_of(stateful_set)


def raised_sizes(stateful_set: Object) -> dict[str, int]:
    """What the manifest asks the claims to grow to."""
    templates = templates_of(stateful_set)
    sizes = differing_sizes(stateful_set) if is_followed(stateful_set) else {}
    return {name: size for name, size in sizes.items() if size > requested_bytes(templates[name])}


def why_template_stays(survey: Survey) -> str:
    """Why a set whose manifest differs is not recreated to agree with it; empty if it is."""
    subject = survey.subject
    raised = raised_sizes(subject)
    if not is_followed(subject):
        return "The policy that noted this is out of date: install it anew, and deploy once."
    if raised != differing_sizes(subject):
        return (
            "Volumes only grow, so put the live size back into the manifest. To shrink them, see "
            "`kubetend volumes move`."
        )
    for name, size in raised.items():
        if any(capacity_bytes(claim) < size for claim in survey.claims_in_use(name)):
            return "It is recreated with that template once its claims have grown."
    if annotations_of(subject).get(TEMPLATE, "").strip().lower() == "keep":
        return f"Remove its annotation {TEMPLATE}, and it is recreated with that template."
    if (owner := controller_of(subject)) and not opted_in(subject, ALLOW_OWNED):
        return (
            f"It is controlled by {owner['kind']} {owner['name']}, so it is recreated with that "
            f'template only with the annotation `{ALLOW_OWNED}: "true"`.'
        )
    return ""
