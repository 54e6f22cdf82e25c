"""Each cause, and the healthy shapes that resemble it. Slices are worked out from the pods."""

import pytest

from tasks.routing.model.services import EXCLUDED_LABEL, SILENCE, SLICE_CONTROLLER
from tests.tasks.routing.objects import (
    answer,
    endpoint,
    endpoint_slice,
    ingress,
    node,
    pod,
    pods_with,
    policy,
    run,
    service,
    three_nodes,
)

JOB = {"ownerReferences": [{"kind": "Job", "name": "migrate"}]}
CRASHING = {
    "containerStatuses": [
        {
            "name": "c",
            "state": {"waiting": {"reason": "CrashLoopBackOff", "message": "hunter2"}},
            "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
        }
    ]
}
UNSCHEDULED = {
    "phase": "Pending",
    "podIP": None,
    "conditions": [{"type": "PodScheduled", "status": "False", "message": "Insufficient cpu."}],
}
BALANCER = {
    "type": "LoadBalancer",
    "ingress": [{"hostname": "lb.example.com"}],
    "ports": [{"name": "http", "port": 80, "targetPort": 8080, "nodePort": 30080}],
}
CLIENT = pod("cart-1", {"app": "cart"}, ())
TO_WEB = {"to": [pods_with(app="web")], "ports": [{"port": 8080}]}
TO_DNS = {"to": [{"namespaceSelector": {}}], "ports": [{"port": 53, "protocol": "UDP"}]}
IDLE = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"namespace": "shop", "name": "web"},
    "spec": {"replicas": 0, "template": {"metadata": {"labels": {"app": "web"}}}},
}


def web(target=8080, protocol="TCP", name="web", **spec):
    port = {"name": "http", "port": 80, "targetPort": target, "protocol": protocol}
    return service(name, **{"ports": [port], **spec})


def alias(target):
    return service("old", type="ExternalName", externalName=target, clusterIP="", selector=None)


def managed(*endpoints, **fields):
    made = endpoint_slice(*endpoints, **fields)
    made["metadata"]["labels"]["endpointslice.kubernetes.io/managed-by"] = SLICE_CONTROLLER
    return made


def of(name, on="a"):
    return {**endpoint(1, on), "targetRef": {"kind": "Pod", "name": name}}


def down(name):
    return {
        **node(name, "zone-a"),
        "status": {"conditions": [{"type": "Ready", "status": "Unknown"}]},
    }


def excluded(name):
    made = node(name, f"zone-{name}")
    made["metadata"]["labels"][EXCLUDED_LABEL] = ""
    return made


def cart(*rules):
    return policy(selects={"app": "cart"}, egress=list(rules))


def found(objects):
    report = answer([*three_nodes(), *objects], "audit")
    findings = report["cluster"] + [f for entry in report["services"] for f in entry["findings"]]
    return {f["code"]: f["message"] for f in findings if f["severity"] != "info"}


CAUSES = [
    ("selector-mismatch", "has app=web", [web(selector={"app": "wbe"}), pod()]),
    (
        "selector-mismatch",
        "has app=web",
        [web(selector={"app": "Web"}), web(name="x", selector={"app": "web"}), pod()],
    ),
    ("selector-mismatch", "has name=web", [web(), pod(labels={"name": "web"})]),
    ("selector-mismatch", "no label tier", [web(selector={"app": "web", "tier": "a"}), pod()]),
    (
        "selector-mismatch",
        "has v=1",
        [web(selector={"app": "web", "v": "2"}), pod(labels={"app": "web", "v": "1"})],
    ),
    ("selector-too-wide", "takes job", [web(), pod(), pod("job", ports=(), metadata=JOB)]),
    ("selector-too-wide", "takes job", [web(), pod(ports=()), pod("job", ports=(), metadata=JOB)]),
    ("selector-too-wide", "takes worker", [web(), pod(), pod("worker", ports=())]),
    ("target-port-undeclared", "declare 9090", [web(), pod(ports=[9090])]),
    ("target-port-undeclared", "8080/UDP", [web(protocol="UDP"), pod()]),
    ("slices-unusable", "offer 'http' (8080)", [web("web"), pod(ports=[("http", 8080)])]),
    ("slices-unusable", "'dns' (53/UDP)", [web("dns"), pod(ports=[("dns", 53, "UDP")])]),
    ("target-port-partial", "1 of 2 pods (old)", [web(), pod(), pod("old", ports=[80])]),
    (
        "target-port-partial",
        "get none",
        [web("a"), pod(ports=[("a", 1)]), pod("old", ports=[("b", 1)])],
    ),
    (
        "no-ready-endpoints",
        "CrashLoopBackOff after OOMKilled",
        [web(), pod(ready=False, status=CRASHING)],
    ),
    ("no-ready-pods", "not scheduled (Insufficient cpu)", [web(), pod(status=UNSCHEDULED)]),
    ("pods-unready", "Ready: 1 of 2", [web(), pod(), pod("web-2", ready=False, status=CRASHING)]),
    (
        "pods-unready",
        "gate lb",
        [web(), pod(), pod("b", ready=False, spec={"readinessGates": [{"conditionType": "lb"}]})],
    ),
    ("headless-no-ready-pod", "not scheduled", [web(clusterIP="None"), pod(status=UNSCHEDULED)]),
    ("slice-unmaintained", "no selector", [web(selector=None), managed(endpoint(1))]),
    (
        "slice-unmaintained",
        "slice hand",
        [web(), managed(endpoint(1)), endpoint_slice(endpoint(2), name="hand")],
    ),
    ("stale-endpoint", "pod web-0 is gone", [web(), pod(), managed(of("web-0"))]),
    ("stale-endpoint", "node x is gone", [web(), pod(), managed(of("web-1", "x"))]),
    ("stale-endpoint", "node x is not Ready", [web(), down("x"), managed(endpoint(1, "x"))]),
    ("policy-blocks-port", "admits nobody to port 8080", [web(), pod(), policy(ingress=[])]),
    (
        "policy-blocks-port",
        "8080/TCP",
        [web(), pod(), policy(ingress=[{"ports": [{"protocol": "UDP"}]}])],
    ),
    (
        "policy-wrong-port",
        "ingress[0]",
        [web(), pod(), policy(ingress=[{"ports": [{"port": 80}]}])],
    ),
    (
        "policy-wrong-port",
        "egress[1]",
        [web(), pod(), CLIENT, cart(TO_DNS, {**TO_WEB, "ports": [{"port": 80}]})],
    ),
    ("policy-blocks-dns", "egress of cart-1", [web(), pod(), CLIENT, cart(TO_WEB)]),
    ("policy-blocks-dns", "egress of cart-1", [web(), pod(), CLIENT, policy(egress=[])]),
    (
        "policy-blocks-dns",
        "egress of cart-1",
        [web(), pod(), CLIENT, cart({"ports": [{"port": 53}]})],
    ),
    (
        "external-name-dangling",
        "no Service db in namespace data",
        [alias("db.data.svc.cluster.local.")],
    ),
    ("external-name-dangling", "comes back", [alias("old.shop.svc.cluster.local")]),
    ("external-name-dangling", "takes it for a name", [alias("192.0.2.1")]),
    (
        "ingress-port-missing",
        "8080, but the Service has 80",
        [web(), pod(), ingress({"number": 8080})],
    ),
    ("ingress-port-missing", "'web'", [web(), pod(), ingress({"name": "web"})]),
    ("load-balancer-pending", "no address", [web(**{**BALANCER, "ingress": []}), pod()]),
    ("load-balancer-no-node", "every node", [web(**BALANCER), pod(), *map(excluded, "abc")]),
    (
        "load-balancer-no-node",
        "endpoint (a)",
        [web(**BALANCER, externalTrafficPolicy="Local"), pod(), excluded("a")],
    ),
]


@pytest.mark.parametrize(("code", "words", "objects"), CAUSES)
def test_each_cause_gives_one_finding_that_names_it(code, words, objects):
    findings = found(objects)
    assert list(findings) == [code]
    assert words in findings[code]


def ports(*numbers):
    return [{"name": f"p{number}", "port": number} for number in numbers]


def part(name):
    return {"app": "shop", "component": name}


SERVER = {
    "name": "c",
    "ports": [{"containerPort": 15090}],
    "readinessProbe": {"httpGet": {"port": 15021}},
}
SOUND = {
    "quoted numbers": [web("8080"), pod(), policy(ingress=[{"ports": [{"port": "8080"}]}])],
    "no declared port": [web(), pod(ports=())],
    "only a mesh proxy's port": [
        web(),
        pod(
            spec={
                "containers": [
                    {"name": "istio-proxy", "ports": [{"containerPort": 1}]},
                    {"name": "c"},
                ]
            }
        ),
    ],
    "a gateway that opens ports later": [
        web(ports=ports(15021, 80, 443)),
        pod(spec={"containers": [SERVER]}),
    ],
    "a sidecar's named port": [
        web("m"),
        pod(
            spec={
                "initContainers": [
                    {"restartPolicy": "Always", "ports": [{"name": "m", "containerPort": 1}]}
                ]
            }
        ),
    ],
    "an idle part beside a served one": [
        web(selector=part("admin")),
        web(name="api", selector=part("api")),
        pod(labels=part("api")),
    ],
    "an idle part beside a worker": [
        web(selector=part("admin")),
        pod(labels=part("worker"), ports=()),
    ],
    "an idle Service beside its worker": [web(), pod(labels={"app": "web-worker"}, ports=())],
    "an idle Service beside a stranger": [web(), pod(labels={"app": "db"})],
    "an idle shard": [
        web(selector={"app": "shard-2"}),
        web(name="shard-1"),
        pod(labels={"app": "shard-1"}),
    ],
    "a Deployment at zero": [web(), IDLE, pod(labels={"app": "webs"})],
    "a finished hook": [
        web(),
        pod(),
        pod("hook", ports=(), ready=False, status={"phase": "Succeeded"}),
    ],
    "a pod that is starting": [web(), pod(), pod("new", ready=False, status={"phase": "Pending"})],
    "peers that publish early": [
        web(clusterIP="None", publishNotReadyAddresses=True),
        pod(ready=False, status={"phase": "Pending"}),
    ],
    "a headless Service's spare port": [
        web(clusterIP="None", ports=ports(8080, 1)),
        pod(),
        policy(ingress=[{"ports": [{"port": 8080}]}]),
    ],
    "Nodes as endpoints": [
        web(selector=None),
        pod(),
        endpoint_slice({**endpoint(1), "targetRef": {"kind": "Node", "name": "a"}}),
    ],
    "default deny and an allowance": [
        web(),
        pod(ports=[("http", 8080)]),
        policy(ingress=[]),
        policy("open", ingress=[{"ports": [{"port": "http"}]}]),
    ],
    "a policy on host networking": [web(), pod(spec={"hostNetwork": True}), policy(ingress=[])],
    "a sealed server": [web(), pod(), policy(egress=[])],
    "a client with DNS": [web(), pod(), CLIENT, cart(TO_WEB, TO_DNS)],
    "a node-local cache": [
        web(),
        pod(),
        CLIENT,
        cart({**TO_DNS, "to": [{"ipBlock": {"cidr": "169.254.20.10/32"}}]}),
    ],
    "aliases": [web(), pod(), alias("web.shop.svc.cluster.local")],
    "an outside name": [alias("db.svc.example.com")],
    "an Ingress by name": [web(), pod(), ingress({"name": "http"})],
    "an excluded control plane": [web(**BALANCER), pod(), excluded("a")],
}


@pytest.mark.parametrize("shape", SOUND)
def test_no_false_alarm(shape):
    assert found(SOUND[shape]) == {}


def test_a_policy_can_silence_its_own_finding():
    sealed = cart()
    sealed["metadata"]["annotations"] = {SILENCE: "policy-blocks-dns"}
    (finding,) = answer([*three_nodes(), web(), CLIENT, sealed], "audit")["cluster"]
    assert (finding["policy"], finding["silenced"]) == ("shop/guard", True)


def test_what_a_container_printed_is_not_repeated():
    assert "hunter2" not in run([web(), pod(ready=False, status=CRASHING)], "explain", "web").stdout


def test_it_says_what_it_did_not_look_at():
    objects = [web(internalTrafficPolicy="Local"), web(name="api"), managed(of("web-0"))]
    assert [gap["what"] for gap in answer(objects, "audit")["notChecked"]] == [
        "Pods, workloads, NetworkPolicies, Ingresses and webhooks",
        "Local policies and hints of shop/web",
    ]


def test_endpoints_stand_in_for_slices_and_a_service_is_found_by_address():
    subset = {
        "addresses": [{"ip": "10.1.0.1"}],
        "notReadyAddresses": [{"ip": "10.1.0.2"}],
        "ports": [{"name": "http", "port": 8080}],
    }
    old = {
        "kind": "Endpoints",
        "metadata": {"namespace": "shop", "name": "web"},
        "subsets": [subset],
    }
    explained = answer([*three_nodes(), web(), old], "explain", "10.96.0.10:80")
    assert explained["ports"][0]["internal"][0]["endpoints"] == ["10.1.0.1:8080"]
    assert "worked out from its Endpoints" in " ".join(explained["notes"])


def test_a_reused_address_is_blamed_on_the_terminating_pod():
    old = {**of("old"), "conditions": {"ready": False, "serving": False, "terminating": True}}
    text = " ".join(
        run([*three_nodes(), web(), managed(old, of("new", "b"))], "explain", "web").stdout.split()
    )
    assert "same address: 10.1.0.1:8080 (old on a)" in text
    assert "forwarded to 10.1.0.1:8080 (new on b)" in text
    assert "terminating copy of 10.1.0.1:8080 (old on a)" in text


@pytest.mark.parametrize(
    ("agents", "said"), [(["cilium"], True), (["cilium", "kube-proxy"], False)]
)
def test_cilium_may_have_replaced_kube_proxy(agents, said):
    pods = [pod(name, {"k8s-app": name}, namespace="kube-system") for name in agents]
    assert (
        "may have replaced" in " ".join(answer([web(), pod(), *pods], "audit")["notes"])
    ) == said
