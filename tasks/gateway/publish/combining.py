"""Joins what the fleet computed with what a data plane published. No I/O."""

from tasks.gateway.kinds import Kind
from tasks.gateway.publish.parents import parent_address
from tasks.gateway.publish.rules import identity
from tasks.runtime.values.objects import Object

# Computed types that come and go. They are retired even if Redis has forgotten who wrote them.
PASSING_TYPES = ("PartiallyInvalid", "OverlappingTLSConfig", "InsecureFrontendValidationMode")


def combine(kind: Kind, namespace: str, computed: Object, published: Object | None) -> Object:
    """The computed verdict decides the entries and listeners, and wins where both speak."""
    if not published:
        return computed
    if shared := kind.entries:
        theirs = {identity(e[shared.reference], namespace): e for e in published[shared.field]}
        entries = [
            _joined(entry, theirs.pop(identity(entry[shared.reference], namespace), {}))
            for entry in computed[shared.field]
        ]
        # A mesh's Services, say, about which nothing is computed.
        entries += [e for e in theirs.values() if not parent_address(e[shared.reference], "")]
        return {**computed, shared.field: entries}
    verdict = published | _joined(computed, published)
    if "listeners" in computed:
        theirs = {each["name"]: each for each in published["listeners"]}
        verdict["listeners"] = [
            _joined(e, theirs.get(e["name"], {})) for e in computed["listeners"]
        ]
    return verdict


def _joined(computed: Object, published: Object) -> Object:
    conditions = {each["type"]: each for each in computed["conditions"]}
    for each in published.get("conditions", ()):
        if conditions.setdefault(each["type"], each)["status"] == "Unknown":
            conditions[each["type"]] = each
    return {**computed, "conditions": list(conditions.values())}
