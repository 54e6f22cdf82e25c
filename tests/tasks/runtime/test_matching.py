"""Host names and label selectors."""

import pytest

from tasks.runtime.errors import BadInput
from tasks.runtime.values import hostnames, selectors

LABELS = {"app": "web", "tier": ""}


@pytest.mark.parametrize(
    ("one", "other", "both"),
    [
        ("a.example", "a.example", "a.example"),
        ("*.example", "b.a.example", "b.a.example"),
        ("*.example", "*.a.example", "*.a.example"),
        ("*.example", "example", None),
        ("*.a.example", "ba.example", None),
        (None, "*.example", "*.example"),
        (None, "", ""),
    ],
)
def test_gateway_names_meet_in_the_narrower(one, other, both):
    assert hostnames.intersection(one, other) == hostnames.intersection(other, one) == both


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": [*values]}]}


@pytest.mark.parametrize(
    ("selector", "query", "matched"),
    [
        ({}, "", True),
        ({"matchLabels": {"app": "web", "tier": ""}}, "app in (web),tier in ()", True),
        (expression("app", "In", "db", "api"), "app in (db,api)", False),
        (expression("zone", "NotIn", "a"), "zone notin (a)", True),
        (expression("tier", "Exists"), "tier", True),
        (expression("tier", "DoesNotExist"), "!tier", False),
    ],
)
def test_selectors(selector, query, matched):
    assert (selectors.as_query(selector), selectors.matches(selector, LABELS)) == (query, matched)


def test_an_absent_selector_matches_nothing():
    assert not selectors.matches(None, LABELS)


@pytest.mark.parametrize("bad", [("app", "In"), ("app", "Exists", "x"), ("app", "Is", "x")])
def test_an_invalid_expression_is_refused(bad):
    with pytest.raises(BadInput, match="not valid"):
        selectors.matches(expression(*bad), LABELS)
