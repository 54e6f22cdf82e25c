"""Kubernetes label selectors: `matchLabels` and `matchExpressions`. No I/O."""

from collections.abc import Mapping

from tasks.runtime.errors import BadInput
from tasks.runtime.values.objects import Object

_FORMS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


def matches(selector: Object | None, labels: Mapping[str, str]) -> bool:
    """An empty selector matches everything, and an absent one nothing."""
    return selector is not None and all(
        (labels.get(key) in values if values else key in labels) == (operator in ("In", "Exists"))
        for key, operator, values in _requirements(selector)
    )


def as_query(selector: Object) -> str:
    """The selector as a list's `labelSelector`."""
    return ",".join(
        _FORMS[operator].format(key, ",".join(values))
        for key, operator, values in _requirements(selector)
    )


def _requirements(selector: Object) -> list[tuple[str, str, list[str]]]:
    found = [(key, "In", [value]) for key, value in (selector.get("matchLabels") or {}).items()]
    for each in selector.get("matchExpressions") or ():
        key, operator, values = each.get("key"), each.get("operator"), each.get("values") or []
        if not key or operator not in _FORMS or bool(values) != (operator in ("In", "NotIn")):
            raise BadInput(
                f"The label selector's expression {each} is not valid. Give it a key, and either "
                "In or NotIn with values, or Exists or DoesNotExist without."
            )
        found.append((key, operator, values))
    return found
