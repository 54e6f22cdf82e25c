import pytest

from tests.tasks.routing.objects import (
    answer,
    node,
    pod,
    pods_with,
    policy,
    run,
    service,
    three_nodes,
)

WEB = pod(ports=[("http", 8080)], status={"podIP": "10.1.0.1"})
CART = pod("cart", {"app": "cart"}, (), on="b", status={"podIP": "10.1.1.1"})
PROBE = pod("probe", {"app": "cart"}, (), namespace="ops", status={"podIP": "10.1.2.1"})
OPS = {"kind": "Namespace", "metadata": {"name": "ops", "labels": {"team": "ops"}}}
SERVICE = service(ports=[{"name": "http", "port": 80, "targetPort": "http"}])
CLUSTER = [*three_nodes(), WEB, CART, PROBE, OPS, SERVICE]
IN_OPS = {"namespaceSelector": {"matchLabels": {"team": "ops"}}}
BY_NAME = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}}
NOT_CART = {
    "podSelector": {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["cart"]}]}
}
HTTP = {"TCP": [[8080, 8080]]}


def into(*rules):
    return policy(selects={"app": "web"}, ingress=list(rules))


def out(*rules):
    return policy("leash", {"app": "cart"}, egress=list(rules))


def block(cidr, *holes):
    return {"ipBlock": {"cidr": cidr, "except": holes}}


@pytest.mark.parametrize(
    ("policies", "from_cart", "from_probe"),
    [
        ([], "all", "all"),
        ([into()], None, None),
        ([into({})], "all", "all"),
        ([into({"from": [pods_with(app="cart")]})], "all", None),
        ([into({"from": [NOT_CART]})], None, None),
        ([into({"from": [BY_NAME]})], "all", None),
        ([into({"from": [IN_OPS | pods_with(app="cart")]})], None, "all"),
        ([into({"from": [IN_OPS | pods_with(app="other")]})], None, None),
        ([into({"from": [IN_OPS, pods_with(app="cart")]})], "all", "all"),
        ([into({"from": [block("10.1.0.0/16", "10.1.2.0/24")]})], "all", None),
        ([into({"ports": [{"port": "http"}, {"port": "none"}]})], HTTP, HTTP),
        ([into({"ports": [{"port": "http", "protocol": "UDP"}]})], None, None),
        ([into({"ports": [{"protocol": p} for p in ("TCP", "UDP", "SCTP")]})], "all", "all"),
        ([out({"ports": [{"port": "http"}]})], HTTP, "all"),
        ([out({"to": [IN_OPS]})], None, "all"),
        (
            [
                out({"ports": [{"port": 5, "endPort": 20}]}),
                into({"ports": [{"port": 1, "endPort": 9}, {"port": 10}]}),
            ],
            {"TCP": [[5, 10]]},
            {"TCP": [[1, 10]]},
        ),
        ([{**out(), "spec": {"egress": [{}]}}], None, None),  # with no policyTypes, Ingress is one
        ([{**into(), "spec": {"egress": [], "ingress": [{}]}}], "all", "all"),
    ],
)
def test_both_sides_decide(policies, from_cart, from_probe):
    rows = answer([WEB, CART, PROBE, OPS, *policies], "reach")
    allowed = {row["from"]: row["ports"] for row in rows if row["to"] == "shop/web-1"}
    assert (allowed.get("shop/cart"), allowed.get("ops/probe")) == (from_cart, from_probe)


def test_pods_that_are_alike_still_form_pairs():
    pods = [pod(f"web-{n}", status={"phase": "Failed"}) for n in range(3)]
    assert len(answer(pods, "reach")) == 6
    assert answer([*pods, into()], "reach") == []


@pytest.mark.parametrize(
    ("policies", "source", "target", "status", "words"),
    [
        (
            [into({"from": [IN_OPS]}, {})],
            "cart",
            "web",
            0,
            "shop/guard, rule ingress[1], allows 8080/TCP",
        ),
        ([into({"ports": [{"port": 80}]})], "cart", "web.shop:80", 1, "open only 80/TCP"),
        ([out()], "10.1.1.1", "pod/web-1:http", 1, "shop/leash selects shop/cart"),
        ([out()], "cart", "svc/web", 1, "cannot look up names"),
        (
            [into({"from": [block("192.0.2.0/24")]})],
            "192.0.2.9",
            "web",
            0,
            "may replace the client's",
        ),
        ([into({"from": [{"namespaceSelector": {}}]})], "192.0.2.9", "web", 1, "names 192.0.2.9"),
        (
            [into(), {**node("a"), "status": {"addresses": [{"address": "10.0.0.1"}]}}],
            "10.0.0.1",
            "web",
            0,
            "own node",
        ),
        (
            [into(), pod("agent", on="c", spec={"hostNetwork": True})],
            "agent",
            "web-1",
            1,
            "Host networking",
        ),
        (
            [{**into(), "apiVersion": "projectcalico.org/v3"}],
            "cart",
            "web",
            1,
            "Calico NetworkPolicy shop/guard may apply",
        ),
        ([], "crat", "web", 2, "Did you mean 'cart'?"),
        ([pod("web")], "cart", "web", 2, "both a Pod and a Service"),
        ([into({"from": [block("10.1/99")]})], "cart", "web", 2, "NetworkPolicy shop/guard"),
    ],
)
def test_one_connection_names_what_decides(policies, source, target, status, words):
    result = run([*CLUSTER, *policies], "reach", "--from", source, "--to", target)
    assert result.exit_code == status
    assert words in " ".join((result.stdout + result.stderr).split())


def test_one_end_stands_for_every_other_pod():
    rows = answer([*CLUSTER, into({"from": [IN_OPS]})], "reach", "--to", "web")
    assert [(r["from"], r["ports"]) for r in rows] == [("ops/probe", HTTP), ("shop/cart", {})]


def test_explain_joins_the_route_and_the_policies():
    objects = [*CLUSTER, out({"to": [pods_with(app="web")]})]
    explained = answer(objects, "explain", "web", "--from", "cart")
    assert [group["nodes"] for group in explained["ports"][0]["internal"]] == [["b"]]
    (connection,) = explained["from"]["connections"]
    assert connection["egress"]["rules"] == [{"policy": "shop/leash", "rule": 0, "ports": HTTP}]
    text = run(objects, "explain", "web", "--from", "cart").stdout
    assert "shop/cart to shop/web-1: allowed on 8080/TCP" in text
    assert "cannot look up names" in text
