"""Facts that can be read off a StatefulSet."""

import re
from collections.abc import Mapping

from tasks.runtime.objects import Object, annotations_of, dig, name_of, owners_of


def templates_of(stateful_set: Object) -> dict[str, Object]:
    return {name_of(t): t for t in stateful_set["spec"].get("volumeClaimTemplates") or []}


def ordinals_of(stateful_set: Object) -> range:
    start = dig(stateful_set, "spec", "ordinals", "start") or 0
    return range(start, start + stateful_set["spec"].get("replicas", 1))


def ordinal_in(name: str, prefix: str) -> int | None:
    match = re.fullmatch(rf"{re.escape(prefix)}-(0|[1-9][0-9]*)", name)
    return int(match[1]) if match else None


def controller_of(obj: Object) -> Object | None:
    return next((owner for owner in owners_of(obj) if owner.get("controller")), None)


def _requirements(stateful_set: Object) -> list[tuple[str, str, list[str]]]:
    selector = stateful_set["spec"]["selector"]
    exact = [(key, "In", [value]) for key, value in (selector.get("matchLabels") or {}).items()]
    expressions = selector.get("matchExpressions") or []
    return exact + [(e["key"], e["operator"], e.get("values") or []) for e in expressions]


def selector_of(stateful_set: Object) -> str:
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    return ",".join(
        forms[operator].format(key, ",".join(values))
        for key, operator, values in _requirements(stateful_set)
    )


def selects(stateful_set: Object, labels: Mapping[str, str]) -> bool:
    return all(
        (labels.get(key) in values if values else key in labels) == (operator in ("In", "Exists"))
        for key, operator, values in _requirements(stateful_set)
    )


def manifest_of(stateful_set: Object) -> str:
    """Where the templates are written down."""
    release = annotations_of(stateful_set).get("meta.helm.sh/release-name")
    return f"the values of Helm release {release}" if release else "its manifest"
