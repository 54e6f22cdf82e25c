"""Cases derived from NGINX Gateway Fabric's tests and the Gateway API's rules.

Those about retries, leadership and the server's replies are stories, which the other files tell.
"""

import pytest

from tasks.gateway.kinds import KINDS
from tasks.gateway.publish import rules
from tests.support.data import recorded_cases
from tests.tasks.gateway.builders import NOW, OURS, checked, sample, verdict

STAMPS = ("lastTransitionTime", "observedGeneration", "controllerName")
# Cases in which we must answer otherwise than the original.
DEPARTURES = {"policy-equal-06": "it takes another controller's entry for a difference"}


def bare(value):
    """A stored status as a controller would publish it."""
    if isinstance(value, list):
        ours = (each for each in value if each.get("controllerName", OURS) == OURS)
        return [bare(each) for each in ours]
    if isinstance(value, dict):
        return {key: bare(each) for key, each in value.items() if key not in STAMPS}
    return value


def merge(kind, before, wanted, generation=1, judged=None, owned=None):
    live = sample(kind, before, generation)
    item = verdict(live, observedGeneration=judged or generation, **bare(wanted))
    return rules.plan(KINDS[kind], live, checked(item), OURS, now=NOW, owned=owned)


def setter(given, expected):
    planned = merge(given["kind"], given["stored"], given["desired"])
    assert (planned.status is not None) == expected["write"]


def equality(kind, wrap):
    def check(given, expected):
        before, wanted = wrap(given["a"]), wrap(given["b"])
        conditions = wanted.get("conditions", [])
        generation = max((c["observedGeneration"] for c in conditions), default=1)
        owned = {"": [c["type"] for c in before.get("conditions", [])]}
        planned = merge(kind, before, wanted, generation, owned=owned)
        assert (planned.status is None) == expected["equal"]

    return check


def section(value):
    stamped = {"type": "A", "status": "True", "reason": "Ok", "message": ""}
    stamped |= {"observedGeneration": 1, "lastTransitionTime": NOW}
    reference = {"name": "edge", "sectionName": value}
    return {"parents": [{"controllerName": OURS, "parentRef": reference, "conditions": [stamped]}]}


def route_merge(given, expected):
    """Unlike the original we keep positions, and condition types that we did not write."""
    before, wanted = {"parents": given["stored"]}, {"parents": given["desired"]}
    owned = {rules.identity(each["parentRef"], "shop"): ["Old"] for each in given["desired"]}
    merged = merge("HTTPRoute", before, wanted, owned=owned).status["parents"]

    def who(each):
        return each["controllerName"], each["parentRef"]["name"]

    assert list(map(who, merged)) == list(map(who, given["stored"]))
    assert {who(e): bare(e) for e in merged} == {who(e): bare(e) for e in expected["parents"]}


def dedupe(given, expected):
    assert checked(verdict(sample("Gateway"), conditions=bare(given)))["conditions"] == bare(
        expected
    )


def addresses(given, expected):
    assert rules.service_addresses(given["service"], [given["podIP"]]) == expected


def api_rule(given, expected):
    shared = KINDS[given["kind"]].entries
    field = shared.field if shared else "conditions"
    judged = None if shared else given["desired"][0]["observedGeneration"]
    before, wanted = {field: given["stored"]}, {field: given["desired"]}
    planned = merge(given["kind"], before, wanted, given.get("generation", 1), judged)
    if "write" in expected:
        assert (planned.status is not None) == expected["write"]
        assert planned.obstacle
    else:
        assert planned.status == expected


CHECKS = {
    "setter": setter,
    "conditions-equal": equality("NginxGateway", lambda each: {"conditions": each}),
    "gateway-equal": equality("Gateway", lambda each: each),
    "parent-equal": equality("HTTPRoute", lambda each: {"parents": [each]}),
    "route-equal": equality("HTTPRoute", lambda each: {"parents": each}),
    "policy-equal": equality("BackendTLSPolicy", lambda each: {"ancestors": each}),
    "optional-equal": equality("HTTPRoute", section),
    "route-merge": route_merge,
    "dedupe": dedupe,
    "addresses": addresses,
    "api-rule": api_rule,
}


@pytest.mark.parametrize("case", recorded_cases("gateway", CHECKS))
def test_case(case):
    expected = case.get("recommended", case["expect"])
    check = CHECKS[case["group"]]
    if case["id"] in DEPARTURES:
        with pytest.raises(AssertionError):
            check(case["input"], expected)
    else:
        check(case["input"], expected)
