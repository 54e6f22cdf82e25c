import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.profiles import NEWEST, OLDEST, minor_of, profile_for
from tasks.routing.model.services import LEGACY_HINTS, TOPOLOGY_MODE, Node
from tasks.routing.proxy.nodes import Nodes
from tasks.routing.proxy.routes import routes_of
from tests.tasks.routing.generated import generate
from tests.tasks.routing.objects import (
    endpoint,
    endpoint_slice,
    node,
    service,
    table_of,
    three_nodes,
)


@pytest.mark.parametrize(
    ("text", "minor"),
    [("1.34", 34), ("v1.29.4-eks-036c24b", 29), ("v1.31.2+k3s1", 31), ("34", None), ("", None)],
)
def test_versions_are_read_as_distributions_write_them(text, minor):
    assert minor_of(text) == minor


@pytest.mark.parametrize(
    ("version", "profile", "note"),
    [
        ("v1.99.0", NEWEST, "1.99 is newer than any known version"),
        ("v1.20.1", OLDEST, "1.20 is older than any known version"),
        ("", NEWEST, "No kubelet version is known for 1 node"),
        ("v1.28.0", profile_for(27), "1.28 were not compared"),
        ("v1.33.1", profile_for(31), "Guessed from kubelet versions: kube-proxy 1.33 on 1 node"),
    ],
)
def test_a_guess_is_declared(version, profile, note):
    nodes = Nodes([Node("a", kubelet=version)])
    assert [group.profile for group in nodes.groups((), ())] == [profile]
    assert note in " ".join(nodes.version_notes())


@pytest.mark.parametrize(
    ("annotations", "first_minor"),
    [
        ({LEGACY_HINTS: "auto"}, 25),
        ({TOPOLOGY_MODE: "Auto"}, 27),
        ({LEGACY_HINTS: "PreferZone"}, 27),
        ({LEGACY_HINTS: "", TOPOLOGY_MODE: "Auto"}, 31),
        ({TOPOLOGY_MODE: "Disabled"}, 31),
    ],
)
def test_each_node_follows_its_own_version(annotations, first_minor):
    nodes = [node(str(minor), "zone-a", f"v1.{minor}.0") for minor in range(25, 38)]
    slices = endpoint_slice(endpoint(1, zones=["zone-a"]), endpoint(2, zones=["zone-b"]))
    rows = table_of([*nodes, service(annotations=annotations), slices])
    hinted = [int(row["node"]) for row in rows if row["internal"]["rule"] == "zone-hints"]
    assert hinted == list(range(first_minor, 38))


UP, DOWN = endpoint(1, "a"), endpoint(1, "a", "gone")


@pytest.mark.parametrize(
    ("slices", "minor", "actions"),
    [
        ([[UP], [DOWN]], 34, "ambiguous ambiguous ambiguous"),
        ([[UP], [DOWN]], 36, "forward forward forward"),
        ([[UP, DOWN]], 34, "reject forward forward"),
        ([[DOWN, UP]], 34, "forward reject reject"),
        ([[DOWN, UP]], 36, "forward forward forward"),
        ([[UP], [endpoint(1, "b", "gone")]], 34, "forward reject ambiguous"),
        ([[UP], [endpoint(1, "b")]], 34, "forward forward forward"),
        ([[UP]] * 6 + [[DOWN]], 34, "ambiguous ambiguous ambiguous"),
        ([[UP]] * 7, 34, "forward forward forward"),
    ],
)
def test_duplicates_are_ambiguous_only_where_slice_order_decides(slices, minor, actions):
    made = [endpoint_slice(*each, name=f"s{n}") for n, each in enumerate(slices)]
    rows = table_of([*three_nodes(), service(), *made], minor)
    assert [row["internal"]["action"] for row in rows] == actions.split()


def test_two_spellings_of_an_ipv6_address_are_one_endpoint():
    slices = endpoint_slice(endpoint("fd00::a"), endpoint("FD00:0::A"), addressType="IPv6")
    (row,) = table_of([node("a"), service(clusterIP="fd00:96::1"), slices])
    assert row["internal"]["endpoints"] == ["[fd00::a]:8080"]


@settings(max_examples=20)
@given(st.integers(), st.lists(st.tuples(st.sampled_from("abc "), st.integers(25, 37)), max_size=9))
def test_a_group_answers_as_each_of_its_nodes_would_alone(seed, extra):
    more = [
        node(f"extra-{n}", zone.strip() and f"zone-{zone}", f"v1.{minor}.0")
        for n, (zone, minor) in enumerate(extra)
    ]
    inventory = Inventory(generate(seed, 12) + more)
    together = Nodes(inventory.nodes.values())
    for each in inventory.services.values():
        slices = inventory.slices_of(each)
        for index, routes in enumerate(routes_of(each, slices, together)):
            groups = [answer.group for answer in routes.answers]
            members = [(m, a.traffic) for a in routes.answers for m in a.group.members()]
            assert sorted(member for member, _ in members) == sorted(inventory.nodes.values())
            assert all(group.size == len(list(group.members())) for group in groups)
            assert sum(group.share for group in groups) == pytest.approx(1)
            for member, traffic in members:
                assert routes_of(each, slices, Nodes([member]))[index].answers[0].traffic == traffic


def test_more_nodes_mean_no_more_questions():
    def questions(count):
        nodes = [node(f"n{n}", f"zone-{n}") for n in range(count)]
        slices = endpoint_slice(*(endpoint(n, f"n{n}", zones=[f"zone-{n + 9}"]) for n in range(3)))
        inventory = Inventory([*nodes, service(internalTrafficPolicy="Local"), slices])
        (found,) = inventory.services.values()
        (routes,) = routes_of(found, inventory.slices_of(found), Nodes(inventory.nodes.values()))
        return len(routes.answers)

    assert questions(20) == questions(1000) == 7
