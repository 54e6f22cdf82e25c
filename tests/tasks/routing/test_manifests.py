"""Rendered manifests: no pod runs, and no Service has an address."""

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
    pods_with,
    policy,
    run,
    service,
    webhook,
    workload,
)

APP = workload(ports=[("http", 8080)])
CART = workload("cart", ports=())
CHART = custom("helm.toolkit.fluxcd.io/v2", "HelmRelease", "db", "shop")


def web(target="http", name="web", **spec):
    ports = [{"name": "http", "port": 80, "targetPort": target}]
    return service(name, **{"clusterIP": "", "ports": ports, **spec})


def homeless(obj):
    return {**obj, "metadata": {"name": obj["metadata"]["name"]}}


@pytest.mark.parametrize(
    ("objects", "start", "words"),
    [
        (
            [web(selector={"app": "wbe"}), APP],
            "error selector-mismatch",
            "deployment/web has app=web",
        ),
        ([web(selector={"app": "wbe"}), APP, CHART], "error selector-mismatch", "has app=web"),
        (
            [web(selector={"app": "wbe"}), APP, webhook()],
            "critical selector-mismatch",
            "CREATE of pods",
        ),
        ([web(name="api"), web(), APP], "warning no-endpoints", "No pod or workload has"),
        ([web("htpp"), APP], "error slices-unusable", "offer 'http' (8080)"),
        ([web(80), APP], "warning target-port-undeclared", ""),
        ([web(), APP, ingress({"number": 80}, "wbe")], "error service-missing", "Service wbe"),
        (
            [web(), APP, policy(ingress=[{"ports": [{"port": 80}]}])],
            "warning policy-wrong-port",
            "",
        ),
        (
            [
                web(),
                APP,
                CART,
                policy(selects={"app": "cart"}, egress=[{"to": [pods_with(app="web")]}]),
            ],
            "warning policy-blocks-dns",
            "deployment/cart",
        ),
    ],
)
def test_templates_show_the_mistake(objects, start, words):
    assert_one(findings_of(objects), start, words)


def test_a_wrong_selector_does_not_hide_a_wrong_port():
    found = findings_of([web("htpp", selector={"app": "wbe"}), APP])
    assert [line.split()[1] for line in found] == ["selector-mismatch", "slices-unusable"]


SOUND = {
    "a load balancer": [web(type="LoadBalancer", externalTrafficPolicy="Local"), APP],
    "a pinned address": [web(clusterIP="10.96.0.10"), APP],
    "a namespace on only some": [web(), homeless(APP)],
    "a bare pod": [web(8080), {**pod(), "status": {}}],
    "one pod of a set": [
        web(selector={"app": "web", "statefulset.kubernetes.io/pod-name": "web-0"}),
        APP,
    ],
    "a chart's test": [
        web(8080),
        APP,
        {**pod(ports=(), metadata={"annotations": {"helm.sh/hook": "test"}}), "status": {}},
    ],
}
UNSEEN = {
    "a chart's Service": [ingress({"number": 80}, "db"), CHART],
    "an operator's pods": [web(name="db"), custom("example.com/v1", "Database", "db", "shop")],
    "an Argo application": [
        ingress({"number": 80}, "db"),
        custom("argoproj.io/v1alpha1", "Application", "db", "argocd", source={"chart": "db"}),
    ],
    "a workload with a variable": [web(name="db"), workload("db", {"app": "${NAME}"})],
    "a leader's label": [web(name="leader", selector={"app": "web", "role": "leader"})],
    "another namespace": [web(name="dns", namespace="kube-system")],
}


@pytest.mark.parametrize("shape", SOUND)
def test_no_false_alarm(shape):
    report = answer(SOUND[shape], "audit")
    assert (report["findings"], report["notChecked"], report["checked"]["services"]) == ([], [], 1)


@pytest.mark.parametrize("shape", UNSEEN)
def test_what_something_else_may_create_is_not_checked(shape):
    report = answer([web(), APP, *UNSEEN[shape]], "audit")
    assert (
        report["findings"],
        [gap["system"] for gap in report["notChecked"]].count("routing"),
    ) == ([], 1)


@pytest.mark.parametrize("objects", [[web()], [APP]])
def test_manifests_in_which_nothing_could_be_checked_do_not_pass(objects):
    result = run(objects, "audit")
    assert (result.exit_code, "Nothing could be checked" in result.stdout) == (1, True)


def test_one_unreadable_manifest_does_not_stop_check(tmp_path):
    broken = service("db", clusterIP="", ports=[{"port": "http"}])
    objects = [web("htpp"), APP, broken, ingress({"number": 80}, "db")]
    (path := tmp_path / "all.json").write_text(json.dumps(as_list(objects)))
    report = json.loads(invoke("check", "routing", "-f", path, "-ojson").stdout)
    assert [(f["code"], f["file"]) for f in report["findings"] if f["system"] == "routing"] == [
        ("slices-unusable", str(path))
    ]
    assert "spec.ports[0].port" in report["notChecked"][0]["why"]
    assert run(objects, "audit").exit_code == 2


@pytest.mark.parametrize(
    "name", ["deploy/cart", "deployment.apps/shop/cart", "shop/deployment/cart"]
)
def test_a_workload_stands_for_a_pod(name):
    objects = [web(), APP, CART]
    assert run(objects, "reach", "--from", name, "--to", "deploy/web:http").exit_code == 0
    objects.append(policy(selects={"app": "web"}, ingress=[{"from": [pods_with(app="x")]}]))
    assert run(objects, "reach", "--from", name, "--to", "web").exit_code == 1
    assert "denied on 8080/TCP" in run(objects, "explain", "web", "--from", name).stdout


def test_a_workload_that_runs_answers_with_its_pod():
    objects = [pod(), CART, pod("cart-5d-x", {"app": "cart"}, ())]
    (row,) = answer(objects, "reach", "--from", "deploy/cart", "--to", "web-1")
    assert row["from"] == "shop/cart-5d-x"
