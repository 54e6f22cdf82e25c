"""Facts that can be read off a StatefulSet."""

import re

from tasks.runtime.values.objects import Object, dig, labels_of, name_of, owners_of

_MOST_SCALED_AWAY = 1000  # a larger number is more likely a date on a copy


def templates_of(stateful_set: Object) -> dict[str, Object]:
    return {name_of(t): t for t in stateful_set["spec"].get("volumeClaimTemplates") or []}


def ordinals_of(stateful_set: Object) -> range:
    start = dig(stateful_set, "spec", "ordinals", "start") or 0
    return range(start, start + stateful_set["spec"].get("replicas", 1))


def ordinal_in(name: str, prefix: str) -> int | None:
    match = re.fullmatch(rf"{re.escape(prefix)}-(0|[1-9][0-9]*)", name)
    return int(match[1]) if match else None


def could_have_made(stateful_set: Object, claim: Object, ordinal: int) -> bool:
    """Whether a claim that no replica uses looks like what a scale-down leaves."""
    # The controller copies the selector's labels to each claim that it makes.
    labels = stateful_set["spec"]["selector"].get("matchLabels") or {}
    owner = controller_of(claim)
    return (
        bool(labels)
        and labels.items() <= labels_of(claim).items()
        and (
            owner is None
            or owner["name"] in (name_of(stateful_set), f"{name_of(stateful_set)}-{ordinal}")
        )
        and ordinal < ordinals_of(stateful_set).stop + _MOST_SCALED_AWAY
    )


def controller_of(obj: Object) -> Object | None:
    return next((owner for owner in owners_of(obj) if owner.get("controller")), None)


def is_observed(stateful_set: Object) -> bool:
    seen = dig(stateful_set, "status", "observedGeneration")
    return bool(seen == stateful_set["metadata"]["generation"])
