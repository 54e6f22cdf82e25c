"""Policies on the paths that must work, the admin policies, and doubt."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks.routing.policies.ports import Range, union, without
from tests.tasks.routing.objects import (
    answer,
    assert_one,
    custom,
    findings_of,
    ingress,
    pod,
    pods_with,
    policy,
    run,
    service,
    three_nodes,
)

ALPHA1, ALPHA2 = (f"policy.networking.k8s.io/v1alpha{n}" for n in (1, 2))
EVERY = {"namespaces": {}}
CART = pod("cart", {"app": "cart"}, (), status={"podIP": "10.1.0.2"})
CLUSTER = [
    *three_nodes(),
    *({"kind": "Namespace", "metadata": {"name": n}} for n in ("shop", "edge", "kube-system")),
    service(ports=[{"name": "http", "port": 80, "targetPort": 8080}]),
    pod(status={"podIP": "10.1.0.1"}),
    CART,
]
DNS = pod(
    "dns",
    {"k8s-app": "kube-dns"},
    [("dns", 53, "UDP")],
    namespace="kube-system",
    status={"podIP": "10.1.0.53"},
)
CACHE = pod(
    "cache", {"k8s-app": "node-local-dns"}, (), namespace="kube-system", spec={"hostNetwork": True}
)
NGINX = pod("nginx", {"app.kubernetes.io/name": "ingress-nginx"}, namespace="edge")
TO_DNS_PODS = {"namespaceSelector": {}, **pods_with(**{"k8s-app": "kube-dns"})}
FRONT = ingress({"number": 80})


def block(cidr, *holes):
    return {"ipBlock": {"cidr": cidr, "except": holes}}


def dns_to(*peers):
    rule = {"to": peers, "ports": [{"port": 53, "protocol": "UDP"}]}
    return policy("out", {"app": "cart"}, egress=[rule])


def admits(*peers):
    return policy(selects={"app": "web"}, ingress=[{"from": peers}])


def admin(action, priority=1, kind="AdminNetworkPolicy", **rule):
    rules = [{"action": action, "from": [EVERY], **rule}]
    return custom(
        ALPHA1,
        kind,
        f"{action}-{priority}".lower(),
        priority=priority,
        subject=EVERY,
        ingress=rules,
    )


def tiered(tier, action, **rule):
    rules = [{"action": action, "from": [EVERY], **rule}]
    return custom(
        ALPHA2,
        "ClusterNetworkPolicy",
        tier.lower(),
        tier=tier,
        priority=1,
        subject=EVERY,
        ingress=rules,
    )


def cilium(app="web", namespace="shop", **rules):
    selector = {"matchLabels": {"k8s:app": app}}
    return custom(
        "cilium.io/v2", "CiliumNetworkPolicy", "own", namespace, endpointSelector=selector, **rules
    )


BY_LABEL = admits({"namespaceSelector": {"matchLabels": {"name": "edge"}}})
BY_NAME = admits({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "edge"}}})
BASELINE = admin("Deny", kind="BaselineAdminNetworkPolicy")
SHUT = policy(selects={"app": "web"}, ingress=[])


@pytest.mark.parametrize(
    ("objects", "start", "words"),
    [
        (
            [FRONT, NGINX, BY_LABEL],
            "error policy-blocks-ingress",
            "no ingress rule names edge/nginx",
        ),
        (
            [
                FRONT,
                NGINX,
                policy(namespace="edge", egress=[{"ports": [{"port": 53, "protocol": "UDP"}]}]),
            ],
            "error policy-blocks-ingress",
            "open only 53/UDP",
        ),
        ([FRONT, NGINX, admin("Deny")], "error policy-blocks-ingress", "AdminNetworkPolicy deny-1"),
        (
            [admits(pods_with(app="crat"))],
            "warning policy-peer-misspelt",
            "app=cart instead of crat",
        ),
        ([FRONT, NGINX, SHUT], "error policy-blocks-port", ""),
        (
            [DNS, dns_to(block("0.0.0.0/0", "10.0.0.0/8"))],
            "warning policy-blocks-dns networkpolicy/shop/out",
            "",
        ),
        ([DNS, dns_to(block("::/0"))], "warning policy-blocks-dns", ""),
        ([dns_to(block("::/0"))], "warning policy-blocks-dns", ""),
        ([DNS, CACHE, dns_to(TO_DNS_PODS)], "warning policy-blocks-dns", "NodeLocal DNS"),
        (
            [DNS, policy(namespace="kube-system", ingress=[{"from": [pods_with()]}])],
            "warning policy-blocks-dns networkpolicy/kube-system/guard",
            "shop/cart",
        ),
        ([DNS, admin("Deny")], "warning policy-blocks-dns adminnetworkpolicy/deny-1", ""),
    ],
)
def test_a_path_that_must_work_is_shut(objects, start, words):
    assert_one(findings_of([*CLUSTER, *objects]), start, words)


@pytest.mark.parametrize(
    ("objects", "unchecked"),
    [
        ([FRONT, NGINX, BY_NAME], ""),
        ([admits(pods_with(app="client"), pods_with(app="cart-2"))], ""),
        ([FRONT, BY_LABEL], "controller's pods were not found"),
        ([FRONT, NGINX, BY_LABEL, cilium(ingress=[{}])], "CiliumNetworkPolicy shop/own may apply"),
        ([DNS, dns_to(TO_DNS_PODS)], ""),
        ([DNS, dns_to(block("10.0.0.0/8"))], ""),
        ([DNS, CACHE, dns_to(block("169.254.20.10/32"))], ""),
        ([DNS, dns_to(pods_with(app="web")), cilium("cart", egress=[{}])], "egress of shop/cart"),
        ([SHUT, admin("Allow")], ""),
    ],
)
def test_no_alarm_for_an_open_or_unknown_path(objects, unchecked):
    report = answer([*CLUSTER, *objects], "audit")
    assert report["findings"] == []
    assert unchecked in " ".join(gap["why"] for gap in report["notChecked"])


@pytest.mark.parametrize(
    ("objects", "allowed", "words"),
    [
        ([], True, "cannot show that the cluster has none"),
        ([admin("Deny"), admits(pods_with())], False, "deny-1, rule ingress[0], denies 8080/TCP"),
        ([admin("Allow"), SHUT], True, "allow-1"),
        ([admin("Allow", 2), admin("Deny", 10)], True, ""),
        ([admin("Pass"), admin("Deny", 2)], True, "passes on"),
        ([admin("Pass"), admin("Allow", 2), SHUT], False, "shop/guard selects"),
        ([admin("Deny"), admin("Allow")], None, "one priority"),
        ([BASELINE], False, "BaselineAdminNetworkPolicy"),
        ([BASELINE, admits(pods_with())], True, ""),
        ([admin("Deny", ports=[{"portNumber": {"protocol": "TCP", "port": 80}}])], True, ""),
        ([admin("Deny", ports=[{"portRange": {"start": 8000, "end": 9000}}])], False, ""),
        ([tiered("Admin", "Accept"), tiered("Baseline", "Deny")], True, ""),
        ([tiered("Admin", "Deny", protocols=[{"udp": {}}])], True, ""),
        (
            [
                tiered(
                    "Baseline", "Deny", protocols=[{"tcp": {"destinationPort": {"number": 8080}}}]
                )
            ],
            False,
            "",
        ),
        ([cilium(ingressDeny=[{}])], None, "CiliumNetworkPolicy shop/own"),
        ([cilium(ingress=[{}]), SHUT], None, "CiliumNetworkPolicy shop/own"),
        ([cilium(egress=[{}]), cilium(namespace="edge", ingress=[{}])], True, ""),
        (
            [custom("projectcalico.org/v3", "GlobalNetworkPolicy", selector="has(app)")],
            None,
            "Calico GlobalNetworkPolicy it",
        ),
        (
            [custom("crd.projectcalico.org/v1", "GlobalNetworkPolicy", selector="app == 'db'")],
            True,
            "",
        ),
        (
            [
                custom(
                    "crd.antrea.io/v1beta1",
                    "ClusterNetworkPolicy",
                    appliedTo=[pods_with(app="web")],
                    ingress=[{}],
                )
            ],
            None,
            "Antrea",
        ),
        ([pod("agent", {"k8s-app": "cilium"}, namespace="kube-system")], None, "Cilium runs here"),
    ],
)
def test_reach_says_yes_no_or_that_it_cannot_know(objects, allowed, words):
    command = ([*CLUSTER, *objects], "reach", "--from", "cart", "--to", "web")
    (row,) = answer(*command)
    assert row["allowed"] is allowed
    assert words in " ".join([row["ingress"]["reason"], *row["doubts"]])
    assert run(*command).exit_code == (0 if allowed else 1)


def test_a_cni_that_merely_runs_hides_no_finding():
    agent = pod("agent", {"k8s-app": "calico-node"}, namespace="kube-system")
    report = answer([*CLUSTER, agent, FRONT, NGINX, BY_LABEL], "audit")
    assert [each["code"] for each in report["findings"]] == ["policy-blocks-ingress"]
    assert "Calico runs here" in report["notChecked"][-1]["why"]


def test_the_list_of_all_pairs_marks_those_in_doubt():
    rows = answer([*CLUSTER, cilium(ingress=[{}])], "reach")
    assert {row["to"]: "doubts" in row for row in rows} == {"shop/web-1": True, "shop/cart": False}


@pytest.mark.parametrize(("cidr", "allowed"), [("::/0", False), ("0.0.0.0/0", True)])
def test_a_block_holds_only_the_family_that_the_connection_uses(cidr, allowed):
    dual = pod("dual", {"app": "cart"}, status={"podIPs": [{"ip": "10.1.0.3"}, {"ip": "fd00::3"}]})
    (row,) = answer([*CLUSTER, dual, admits(block(cidr))], "reach", "--from", "dual", "--to", "web")
    assert row["allowed"] is allowed


@pytest.mark.parametrize(
    ("name", "server"),
    [("web.shop.svc.cluster.local", "shop/web-1"), ("example.com", "example.com")],
)
def test_an_alias_is_followed(name, server):
    alias = service("db", type="ExternalName", externalName=name, clusterIP="", selector=None)
    objects = [*CLUSTER, alias, dns_to(TO_DNS_PODS)]
    rows = answer(objects, "reach", "--from", "cart", "--to", "db:80")
    rows += answer(objects, "explain", "db", "--from", "cart")["from"]["connections"]
    assert [(row["to"], row["allowed"]) for row in rows] == [(server, False)] * 2


RANGES = st.lists(
    st.builds(
        lambda protocol, first, more: Range(protocol, first, first + more),
        st.sampled_from(["TCP", "UDP"]),
        st.integers(1, 20),
        st.integers(0, 5),
    )
).map(union)


@settings(derandomize=True, max_examples=50)
@given(RANGES, RANGES)
def test_ports_subtract_like_sets(ours, theirs):
    def spelled(ports):
        return {(protocol, n) for protocol, first, last in ports for n in range(first, last + 1)}

    assert spelled(without(ours, theirs)) == spelled(ours) - spelled(theirs)
