"""References to a Service, and why a Service has no pods."""

import json

import pytest

from tests.support.fleet import invoke
from tests.tasks.routing.objects import (
    answer,
    as_list,
    assert_one,
    custom,
    findings_of,
    ingress,
    pod,
    service,
    three_nodes,
    webhook,
    workload,
)

GATEWAYS = "gateway.networking.k8s.io/v1"
BYSTANDER = [
    *three_nodes(),
    pod("other", {"app": "other"}, [1]),
    service("x", selector={"app": "other"}, clusterIP="None"),
]
WEB = service(ports=[{"name": "http", "port": 80, "targetPort": 8080}])
REFUSED = {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": "over quota"}]}
ALIAS = service("old", type="ExternalName", externalName="web.shop.svc.cluster.local", clusterIP="")


def route(port=80, namespace="shop", **ref):
    rules = [{"backendRefs": [{"name": "web", "port": port, **ref}]}]
    return custom(
        GATEWAYS, "HTTPRoute", "site", namespace, parentRefs=[{"name": "edge"}], rules=rules
    )


def api_service(port=80):
    ref = {"namespace": "shop", "name": "web", "port": port}
    return custom("apiregistration.k8s.io/v1", "APIService", service=ref)


def conversion(port=80):
    config = {"clientConfig": {"service": {"namespace": "shop", "name": "web", "port": port}}}
    return custom(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        conversion={"strategy": "Webhook", "webhook": config},
        versions=[{"name": "v1", "served": True}, {"name": "v2", "served": True, "storage": True}],
    )


CALLERS = {
    "ingress/shop/front": (lambda port=80: ingress({"number": port}), "error", ""),
    "httproute/shop/site": (route, "error", ""),
    "apiservice/it": (api_service, "error", "deletion of namespaces"),
    "customresourcedefinition/it": (conversion, "critical", "reads and writes of it as v1"),
    "validatingwebhookconfiguration/guard": (
        lambda port=80: webhook(port=port),
        "critical",
        "refuses CREATE of pods",
    ),
}


@pytest.mark.parametrize("subject", CALLERS)
def test_every_caller_is_followed(subject):
    make, severity, words = CALLERS[subject]
    assert findings_of([*BYSTANDER, WEB, pod(), make()]) == []
    assert_one(findings_of([*BYSTANDER, make()]), f"{severity} service-missing {subject}", words)
    code = "ingress-port-missing" if subject.startswith("ingress") else "service-port-missing"
    assert_one(
        findings_of([*BYSTANDER, WEB, pod(), make(8080)]), f"{severity} {code} {subject}", "has 80"
    )
    idle = findings_of([*BYSTANDER, WEB, workload(replicas=0), make()])
    assert_one(idle, f"{severity} no-endpoints service/shop/web", words)


@pytest.mark.parametrize(
    ("objects", "start", "words"),
    [
        ([WEB, webhook(failurePolicy="Ignore")], "error no-endpoints", "called by Validating"),
        ([WEB, ALIAS], "error no-endpoints", "called by Service shop/old"),
        ([WEB, route(weight=0)], "info no-endpoints", ""),
        (
            [workload(kind="StatefulSet", serviceName="x2", replicas=3)],
            "warning service-missing statefulset",
            "",
        ),
        ([workload(kind="StatefulSet", serviceName="x2")], "info service-missing", "no DNS names"),
        (
            [WEB, workload(kind="StatefulSet", serviceName="web", replicas=0)],
            "info no-endpoints",
            "StatefulSet web is scaled to zero",
        ),
        (
            [WEB, workload(replicas=3, status=REFUSED)],
            "error pods-not-created",
            "3 pods, and cannot create any: over quota",
        ),
        ([WEB, workload()], "warning pods-not-created", "gives no reason"),
        (
            [WEB, workload(kind="DaemonSet", status={"desiredNumberScheduled": 0})],
            "info no-endpoints",
            "fits no node",
        ),
        ([WEB, pod(namespace="lab")], "error selector-mismatch", "web-1 in namespace lab"),
        (
            [WEB, pod(namespace="lab"), {**WEB, "metadata": {"namespace": "lab", "name": "web"}}],
            "info no-endpoints",
            "nearest is running pod web-1, in namespace lab",
        ),
        (
            [
                service(selector={"app": "a", "tier": "b"}),
                workload(labels={"app": "c", "tier": "d"}),
            ],
            "error selector-mismatch",
            "app=c instead of a and tier=d instead of b",
        ),
    ],
)
def test_the_cause_and_its_weight(objects, start, words):
    assert_one(findings_of([*BYSTANDER, *objects]), start, words)


@pytest.mark.parametrize("objects", [[], [workload()], [workload(replicas=3, status=REFUSED)]])
def test_only_a_workload_at_zero_is_called_scaled_to_zero(objects):
    (finding,) = findings_of([*BYSTANDER, WEB, *objects])
    assert "zero" not in finding


def test_a_namespace_sees_what_harms_it_from_elsewhere():
    lab = [service("y", "lab", selector=None, clusterIP="None"), *BYSTANDER, WEB, pod(ready=False)]
    assert findings_of(lab, "-n", "lab") == []
    assert_one(findings_of([*lab, webhook()], "-n", "lab"), "critical no-ready-endpoints")
    across = route(namespace="lab")
    across["spec"]["rules"][0]["backendRefs"][0]["namespace"] = "shop"
    assert_one(findings_of([*lab, across], "-n", "lab"), "error no-ready-endpoints")


def test_a_service_that_was_not_read_is_not_missing():
    report = answer([WEB, pod(), webhook(namespace="ops")], "audit")
    assert report["findings"] == []
    assert "References to Service ops/web" in [gap["what"] for gap in report["notChecked"]]


def test_check_reports_a_routes_missing_backend_once():
    listeners = [{"name": "http", "port": 80, "protocol": "HTTP"}]
    objects = [
        *BYSTANDER,
        custom(GATEWAYS, "GatewayClass", controllerName="example.com/edge"),
        custom(GATEWAYS, "Gateway", "edge", "shop", gatewayClassName="it", listeners=listeners),
        route(),
    ]
    for systems, reporter in ((["routing"], "routing"), (["routing", "gateway"], "gateway")):
        result = invoke("check", *systems, "-f-", "-ojson", stdin=json.dumps(as_list(objects)))
        found = json.loads(result.stdout)["findings"]
        assert [f["system"] for f in found if f["severity"] == "error"] == [reporter]
