"""Ingresses, routes and a policy in the real API server."""

import json

from tasks.gateway.kinds import KINDS
from tasks.runtime.values.objects import INGRESSES, SERVICES, Resource
from tests.support.waiting import eventually
from tests.tasks.gateway.builders import entry, stored
from tests.tasks.gateway.compare.manifests import ingress, made, route, rule, service

CRDS = Resource(
    "apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition", False
)
POLICIES = Resource("compare.test", "v1", "loginpolicies", "LoginPolicy")
SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}


def test_the_cluster_s_ingresses_are_compared_and_their_takeover_is_reported(rig, cluster):
    def placed(obj):
        return obj | {"metadata": obj["metadata"] | {"namespace": cluster.namespace}}

    def ask(*words, over=None):
        flags = ["-f", "-", "--live"] * bool(over) + ["-n", cluster.namespace, "-o", "json"]
        result = rig.fleet.invoke(
            "gateway", *words, *flags, stdin=over and json.dumps(placed(over))
        )
        return json.loads(result.stdout)

    def takeovers(obj):
        return [f["message"] for f in ask("check", over=obj)["findings"] if f["code"] == "takeover"]

    kube = cluster.kube
    cluster.create("GatewayClass")
    cluster.create("Gateway", "edge")
    kube.create(SERVICES, placed(service()))
    kube.create(INGRESSES, placed(ingress(auth_type="basic")))
    assert ask("trace", "http://a.test/")["rule"]["kind"] == "Ingress"
    assert [each["what"] for each in ask("compare")["differences"]] == ["served"]
    assert [each["what"] for each in ask("compare", over=route())["differences"]] == ["protection"]

    elsewhere = rig.fleet.invoke("gateway", "compare", "-n", "kube-system")
    assert (elsewhere.exit_code, "Nothing could be checked" in elsewhere.stdout) == (1, True)

    (message,) = takeovers(route(rule("/cart")))
    assert f"from Ingress {cluster.namespace}/web path /, such as GET http://a.test/cart" in message
    assert takeovers(route(host="b.test")) == []
    live = kube.create(KINDS["HTTPRoute"].resource, placed(route()))
    assert takeovers(route()) == []

    cluster.overwrite(live, parents=[entry(stored(status="False", reason="UnsupportedValue"))])
    (lost,) = ask("compare")["findings"]
    assert (lost["code"], "UnsupportedValue" in lost["message"]) == ("served-differs", True)
    cluster.overwrite(live, parents=[entry()])

    spec = {
        "group": POLICIES.group,
        "scope": "Namespaced",
        "names": {"plural": POLICIES.plural, "kind": POLICIES.kind},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": SCHEMA}],
    }
    crd = kube.create(CRDS, {"metadata": {"name": "loginpolicies.compare.test"}, "spec": spec})
    try:
        eventually(lambda: "compare.test" in str(kube.read("list groups", "/apis")))
        target = {"kind": "HTTPRoute", "name": "web"}
        kube.create(
            POLICIES, placed(made(POLICIES.kind, "sso", "compare.test/v1", targetRef=target))
        )
        report = ask("compare")
    finally:
        kube.delete(CRDS, crd)
    assert report["differences"] == []
    assert f"LoginPolicy {cluster.namespace}/sso may provide it." in str(report["notChecked"])
