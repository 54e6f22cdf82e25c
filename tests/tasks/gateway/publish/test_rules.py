import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.gateway.kinds import GROUP, KINDS
from tasks.gateway.publish import rules
from tasks.runtime.values.clock import parse_time
from tests.tasks.gateway.builders import (
    NOW,
    OURS,
    THEIRS,
    THEN,
    condition,
    entry,
    parent,
    plan,
    sample,
    stored,
)


def route(*entries, generation=1):
    return sample(status={"parents": list(entries)}, generation=generation)


@pytest.mark.parametrize(
    ("reference", "same"),
    [
        ({"group": GROUP, "kind": "Gateway"}, True),
        ({"namespace": "shop"}, True),
        ({"namespace": "", "sectionName": ""}, True),
        ({"namespace": "infra"}, False),
        ({"sectionName": "http"}, False),
        ({"port": 80}, False),
        ({"kind": "ListenerSet"}, False),
        ({"group": ""}, False),
    ],
)
def test_references_are_compared_with_their_defaults(reference, same):
    assert (plan(route(entry()), parents=[parent(**reference)]).status is None) == same


@pytest.mark.parametrize(
    ("new", "generation", "since"),
    [
        (condition(status="False"), 1, NOW),
        (condition(reason="Other"), 1, THEN),
        (condition(message="other"), 1, THEN),
        (condition(), 2, THEN),
    ],
)
def test_the_transition_time_moves_only_with_the_status(new, generation, since):
    status = plan(route(entry(), generation=generation), parents=[parent(new)]).status
    stamps = {"observedGeneration": generation, "lastTransitionTime": since}
    assert status["parents"][0]["conditions"] == [{**new, **stamps}]


def test_only_types_that_we_wrote_are_retired():
    live = sample("Gateway", {"conditions": [stored("Old"), stored("a.example/Dns"), stored()]})
    assert plan(live).status is None
    retired = plan(live, owned={"": ["Old", "Accepted"]})
    assert retired.status == {"conditions": [stored("a.example/Dns"), stored()]}
    assert retired.owned == {"": ["Accepted"]}


def test_unknown_fields_stay():
    live = sample(status={"parents": [{**entry(), "future": 1}], "later": 2})
    status = plan(live, parents=[parent(condition(message="new"))]).status
    assert (status["later"], status["parents"][0]["future"]) == (2, 1)


def test_our_doubled_entry_collapses_and_theirs_does_not():
    theirs = entry(controller=THEIRS)
    assert plan(route(entry(), theirs, entry(), theirs)).status == {
        "parents": [entry(), theirs, theirs]
    }


def test_what_claims_a_later_generation_is_left_alone():
    live = route(entry(stored(status="False", generation=9)), entry(stored(generation=9), name="b"))
    planned = plan(live)
    assert (planned.status, planned.obstacle.state) == (None, "stale")


def test_nothing_goes_without_leave_to_remove():
    assert plan(route(entry()), parents=[], may_remove=False).status is None
    assert plan(route(entry()), parents=[]).status == {"parents": []}
    assert plan(sample(), parents=[]).status is None


def test_a_full_list_evicts_nothing_and_still_updates_our_entry():
    others = [entry(controller=THEIRS, name=f"g{n}") for n in range(31)]
    wanted = [parent(condition(message="new")), parent(name="second")]
    planned = plan(route(*others, entry()), parents=wanted)
    assert planned.status == {"parents": [*others, entry(stored(message="new"))]}
    assert "full (32)" in planned.obstacle.reason


def test_a_ninth_condition_is_refused():
    planned = plan(sample("Gateway", {"conditions": [stored(f"T{n}") for n in range(8)]}))
    assert (planned.status, planned.obstacle.state, planned.owned) == (None, "refused", {"": []})


def test_the_order_of_addresses_and_kinds_is_no_difference():
    addresses = [{"value": "192.0.2.1"}, {"value": "192.0.2.2"}]
    kinds = [{"kind": "HTTPRoute"}, {"kind": "GRPCRoute"}]
    listener = {"name": "http", "attachedRoutes": 1, "conditions": [], "supportedKinds": kinds}
    status = {"conditions": [stored()], "addresses": addresses, "listeners": [listener]}
    listeners = [{**listener, "supportedKinds": kinds[::-1]}]
    live = sample("Gateway", status)
    assert plan(live, addresses=addresses[::-1], listeners=listeners).status is None


@pytest.mark.parametrize(
    ("seconds_later", "known_uid", "withdrawn"),
    [(-5, "", False), (0.5, "", False), (0.5, "other", False), (0.5, "u1", True), (1, "", True)],
)
def test_only_objects_older_than_the_document_are_withdrawn(seconds_later, known_uid, withdrawn):
    at = parse_time(THEN) + seconds_later
    assert bool(rules.withdrawal(KINDS["HTTPRoute"], route(entry()), at, known_uid)) == withdrawn


@pytest.mark.parametrize(
    ("sort", "points", "values"),
    [
        ("LoadBalancer", [{"hostname": "a.example"}, {"ip": "::1"}], ["::1", "a.example"]),
        ("LoadBalancer", [{"hostname": "a.example", "ip": "::1"}, {"ip": "::1"}], ["::1"]),
        ("LoadBalancer", [{"ip": f"::{n}"} for n in range(20)], [f"::{n}" for n in range(16)]),
        ("LoadBalancer", None, []),
        ("NodePort", [{"ip": "::1"}], []),
    ],
)
def test_addresses_of_a_service(sort, points, values):
    service = {"spec": {"type": sort}, "status": {"loadBalancer": {"ingress": points}}}
    assert [each["value"] for each in rules.service_addresses(service, ["::9"])] == values


def test_the_repair_budget_allows_a_burst_and_then_one_per_interval():
    budget, full_at = rules.RepairBudget(burst=3, interval=5), 0.0
    for _ in range(3):
        assert budget.delay(full_at, 100) == 0
        full_at = budget.spend(full_at, 100)
    assert [budget.delay(full_at, now) for now in (100, 104, 105)] == [5, 1, 0]


NAMES = st.sampled_from(["a", "b", "c"])
STATES = st.dictionaries(st.sampled_from("ABC"), st.sampled_from(["True", "False"]), min_size=1)


@given(
    st.lists(st.tuples(st.sampled_from([OURS, THEIRS]), NAMES, STATES), max_size=6),
    st.dictionaries(NAMES, STATES),
)
def test_a_merge_says_our_verdict_keeps_theirs_and_settles(before, wanted):
    entries = [
        entry(*(stored(*pair) for pair in states.items()), controller=controller, name=name)
        for controller, name, states in before
    ]
    parents = [
        parent(*(condition(*pair) for pair in states.items()), name=name)
        for name, states in wanted.items()
    ]
    first = plan(route(*entries), parents=parents)
    after = first.status["parents"] if first.status else entries

    def of(controller, listed):
        return [each for each in listed if each["controllerName"] == controller]

    assert of(THEIRS, after) == of(THEIRS, entries)
    assert sorted(each["parentRef"]["name"] for each in of(OURS, after)) == sorted(wanted)
    for each in of(OURS, after):
        said = {c["type"]: c["status"] for c in each["conditions"]}
        assert said.items() >= wanted[each["parentRef"]["name"]].items()
    assert plan(route(*after), first.owned, parents=parents[::-1]).status is None
