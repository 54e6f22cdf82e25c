"""Against the real API server and EndpointSlice controller."""

import json
from dataclasses import replace

import pytest

from tasks.routing.inputs.kinds import ADMIN_POLICIES, CALLERS, CNI_POLICIES, NETWORK_POLICIES
from tasks.routing.model.services import SERVICE_LABEL, SILENCE, TOPOLOGY_MODE
from tasks.routing.tasks import AUDIT, FINDINGS, SYSTEM
from tasks.runtime.system import EVERYTHING
from tasks.runtime.values.objects import (
    ENDPOINT_SLICES,
    EVENTS,
    INGRESSES,
    NODES,
    PODS,
    SERVICES,
    STATEFUL_SETS,
    Resource,
)
from tests.support.systems import stored_findings
from tests.support.waiting import eventually
from tests.tasks.routing.objects import (
    custom,
    endpoint,
    endpoint_slice,
    ingress,
    node,
    pod,
    policy,
    service,
    webhook,
    workload,
)
from workers.sandbox.kubelet import READY

ACCOUNTS = Resource("", "v1", "serviceaccounts", "ServiceAccount")


@pytest.fixture
def nodes(kube, namespace):
    made = {z: kube.create(NODES, node(f"{namespace}-{z}", f"zone-{z}")) for z in "abc"}
    yield {zone: each["metadata"]["name"] for zone, each in made.items()}
    for each in made.values():
        kube.delete(NODES, each)


@pytest.fixture
def fleet(make_fleet, nodes):
    return make_fleet(systems=["routing"])


@pytest.fixture
def deploy(kube, namespace, nodes):
    """Pods in the given zones, capitals for unready ones, and a Service for them."""

    def deploy(zones, **spec):
        eventually(lambda: kube.find(ACCOUNTS, namespace, "default"))
        for number, zone in enumerate(zones):
            metadata = {
                "namespace": namespace,
                "name": f"web-{number}",
                "labels": {"app": "web"},
                "annotations": {READY: str(zone.islower()).lower()},
            }
            pod = {"nodeName": nodes[zone.lower()], "containers": [{"name": "c", "image": "none"}]}
            kube.create(PODS, {"metadata": metadata, "spec": pod})
        eventually(lambda: all(pod["status"].get("podIP") for pod in kube.list(PODS, namespace)))
        kube.create(SERVICES, service(namespace=namespace, clusterIP="", **spec))
        eventually(lambda: len(endpoints()) == len(zones))
        return {each["targetRef"]["name"]: f"{each['addresses'][0]}:80" for each in endpoints()}

    def endpoints():
        slices = kube.list(ENDPOINT_SLICES, namespace, labels=f"{SERVICE_LABEL}=web")
        return [each for found in slices for each in found["endpoints"] or ()]

    return deploy


@pytest.fixture
def break_service(kube, namespace):
    """A Service without a selector, and a function that sets the state of its one endpoint."""
    kube.create(SERVICES, service(namespace=namespace, clusterIP="", selector=None))
    kube.create(ENDPOINT_SLICES, endpoint_slice(endpoint(1, state="unready"), namespace=namespace))

    def set_state(state):
        current = kube.get(ENDPOINT_SLICES, namespace, "web-1")
        kube.patch(ENDPOINT_SLICES, current, {"endpoints": [endpoint(1, state=state)]})

    return set_state


def reasons(kube, namespace):
    found = kube.list(EVENTS, namespace, fields="source=kubetend")
    return sorted((e["type"], e["reason"], e["involvedObject"]["name"]) for e in found)


def explained(fleet, namespace, *flags):
    result = fleet.invoke("routing", "explain", "web", "-n", namespace, "-o", "json", *flags)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_explains_the_hints_that_the_controller_wrote(fleet, sandbox, namespace, nodes, deploy):
    pods = deploy("aabB", trafficDistribution="PreferClose")
    answer = explained(fleet, namespace)
    groups = {name: g for g in answer["ports"][0]["internal"] for name in g["nodes"]}
    a, b, c = (groups[nodes[zone]] for zone in "abc")
    assert (a["rule"], a["endpoints"]) == ("zone-hints", sorted([pods["web-0"], pods["web-1"]]))
    assert (b["rule"], b["endpoints"]) == ("zone-hints", [pods["web-2"]])
    assert (c["rule"], len(c["endpoints"])) == ("all-ready", 3)
    assert a["left_out"] == [
        {"endpoints": [pods["web-2"]], "reason": "hinted for zone-b"},
        {"endpoints": [pods["web-3"]], "reason": "not ready"},
    ]

    flags = ("routing", "table", "-n", namespace, "-o", "json", "--node", nodes["a"])
    live = fleet.invoke(*flags).stdout
    assert json.loads(live)[0]["internal"]["endpoints"] == a["endpoints"]
    for form in ("json", "yaml"):
        saved = sandbox.kubectl("get", "nodes,services,endpointslices", "-n", namespace, "-o", form)
        assert fleet.invoke(*flags, "-f", "-", stdin=saved).stdout == live


def test_explains_why_the_controller_wrote_no_hints(fleet, namespace, deploy):
    deploy("ab", annotations={TOPOLOGY_MODE: "Auto"})
    (finding,) = explained(fleet, namespace)["findings"]
    assert finding["code"] == "hints-missing"
    assert "nothing here prevents" not in finding["message"]


@pytest.fixture
def faults(kube, namespace, nodes):
    """A Service for each cause, named after it. The codes that each must get."""
    eventually(lambda: kube.find(ACCOUNTS, namespace, "default"))

    def run(name, app, ports=(("http", 8080),), **metadata):
        made = pod(name, {"app": app}, ports, on=nodes["a"], namespace=namespace, metadata=metadata)
        kube.create(PODS, {**made, "status": {}})

    def serve(name, target=8080, **spec):
        ports = [{"name": "http", "port": 80, "targetPort": target}]
        return kube.create(
            SERVICES, service(name, namespace, **{"clusterIP": "", "ports": ports, **spec})
        )

    for name in ("web", "frontend", "wide", "shut", "confused"):
        run(name, name)
    run("worker", "wide", ())
    run("sick", "sick", annotations={READY: "false"})
    eventually(lambda: all(each["status"].get("podIP") for each in kube.list(PODS, namespace)))
    for name in ("web", "fronted", "wide", "sick", "shut", "confused"):
        serve(name)
    web = {"selector": {"app": "web"}}
    serve("number", 9090, **web)
    serve("named", "web", **web)
    serve("balanced", type="LoadBalancer", **web)
    serve("orphan", **web)
    serve("peers", clusterIP="None", selector={"app": "sick"})
    target = f"gone.{namespace}.svc.cluster.local"
    serve("alias", type="ExternalName", externalName=target, selector=None)
    for name, rules in {"shut": [], "confused": [{"ports": [{"port": 80}]}]}.items():
        kube.create(NETWORK_POLICIES, policy(name, {"app": name}, namespace, ingress=rules))
    kube.create(INGRESSES, ingress({"number": 8080}, namespace=namespace))
    eventually(lambda: len(list(kube.list(ENDPOINT_SLICES, namespace))) >= 11)
    kube.patch(SERVICES, kube.get(SERVICES, namespace, "orphan"), {"spec": {"selector": None}})
    return {
        "web": "ingress-port-missing",
        "fronted": "selector-mismatch",
        "wide": "selector-too-wide",
        "sick": "no-ready-endpoints",
        "shut": "policy-blocks-port",
        "confused": "policy-wrong-port",
        "number": "target-port-undeclared",
        "named": "slices-unusable",
        "balanced": "load-balancer-pending",
        "orphan": "slice-unmaintained",
        "peers": "headless-no-ready-pod",
        "alias": "external-name-dangling",
    }


def test_causes_are_named_with_the_rights_that_there_are(
    make_fleet, sandbox, kube, namespace, faults, tmp_path
):
    def codes(report):
        return {
            e["service"]: " ".join(f["code"] for f in e["findings"]) for e in report["services"]
        }

    def audited(**settings):
        fleet = make_fleet(systems=["routing"], routing=settings)
        fleet.run(AUDIT, EVERYTHING)
        return json.loads(fleet.invoke("routing", "audit", "--last", "-ojson").stdout)

    inside = ("-n", namespace)
    kinds = "--resource=services,endpointslices,pods,networkpolicies,ingresses"
    sandbox.kubectl("create", "role", "r", "--verb=list", kinds, *inside)
    account = f"--serviceaccount={namespace}:default"
    sandbox.kubectl("create", "rolebinding", "r", "--role=r", account, *inside)
    token = sandbox.kubectl("create", "token", "default", *inside).strip()
    config = sandbox.api.write_kubeconfig(tmp_path / "config", token=token)
    developer = make_fleet(systems=["routing"], kubeconfig=str(config))

    def ask(*args):
        return developer.invoke("routing", *args, *inside)

    eventually(lambda: codes(json.loads(ask("audit", "-ojson").stdout)) == faults)
    address = kube.get(SERVICES, namespace, "shut")["spec"]["clusterIP"]
    text = ask("explain", address, "--from", "web").stdout
    assert "denied on 8080/TCP" in text
    assert "routing: Nodes. There is no right to list them" in text
    statuses = [
        ask("reach", "--from", "web", "--to", f"svc/{n}").exit_code for n in ("wide", "shut")
    ]
    assert statuses == [0, 1]
    assert "needs the Nodes" in ask("what-if").stderr

    assert codes(audited()) == faults
    unasked = audited(read_pods=False)
    assert "shut" not in codes(unasked)
    assert "routing.read_pods is off" in unasked["notChecked"][0]["why"]


def test_a_misspelt_service_gets_a_suggestion(fleet, namespace, break_service):
    result = fleet.invoke("routing", "explain", "wbe", "-n", namespace)
    assert result.exit_code == 2
    assert "Did you mean 'web'?" in result.stderr


def test_a_new_finding_becomes_one_event(fleet, kube, namespace, break_service):
    event = ("Warning", "NoReadyEndpoints", "web")
    before = [list(kube.list(each, namespace)) for each in (SERVICES, ENDPOINT_SLICES)]
    assert fleet.run(AUDIT, EVERYTHING).verdict == "done"
    assert reasons(kube, namespace) == [event]
    assert [list(kube.list(each, namespace)) for each in (SERVICES, ENDPOINT_SLICES)] == before

    fleet.runtime.snapshots("routing").drop("audit")  # as after a crash, or the loss of Redis
    fleet.run(AUDIT, EVERYTHING)
    break_service("gone")  # the slice changes, the finding stays
    fleet.run(AUDIT, EVERYTHING)
    assert reasons(kube, namespace) == [event]

    for state in ("ready", "unready"):
        break_service(state)
        fleet.run(AUDIT, EVERYTHING)
    assert reasons(kube, namespace) == [event, event]


def test_a_dead_service_is_an_error_until_it_heals_or_goes(fleet, kube, namespace, break_service):
    def after_audit():
        fleet.run(AUDIT, EVERYTHING)
        return [f for f in stored_findings(fleet, SYSTEM) if f.namespace == namespace]

    (finding,) = after_audit()
    assert (finding.code, finding.severity) == ("no-ready-endpoints", "error")
    assert after_audit() == [finding], "it keeps its age"
    break_service("ready")
    assert not after_audit()
    break_service("unready")
    assert after_audit()
    kube.delete(SERVICES, kube.get(SERVICES, namespace, "web"))
    assert not after_audit()


def test_a_silenced_finding_becomes_none(fleet, kube, namespace, break_service):
    silence = {"metadata": {"annotations": {SILENCE: "no-ready-endpoints"}}}
    kube.patch(SERVICES, kube.get(SERVICES, namespace, "web"), silence)
    assert "1 silenced" in fleet.run(AUDIT, EVERYTHING).message
    assert reasons(kube, namespace) == []
    assert not [f for f in stored_findings(fleet, SYSTEM) if f.namespace == namespace]


def test_the_last_result_is_stored(fleet, break_service):
    assert SYSTEM.summary(fleet.runtime) == "no audit yet"
    assert "no audit yet" in fleet.invoke("routing", "audit", "--last").stderr
    fleet.run(AUDIT, EVERYTHING)
    assert "1 error" in SYSTEM.summary(fleet.runtime)
    assert (("error",), 1) in FINDINGS.read(fleet.runtime)
    stored, fresh = (fleet.invoke("routing", "audit", flag, "-ojson") for flag in ("--last", "-A"))
    assert (stored.exit_code, fresh.exit_code) == (1, 1)
    assert json.loads(stored.stdout)["services"] == json.loads(fresh.stdout)["services"]


def test_the_audit_takes_no_key(fleet):
    assert fleet.run(AUDIT, "shop/web").reason == "ignored"


def test_beat_runs_the_audit_again(make_fleet, nodes, kube, namespace, break_service):
    make_fleet(systems=["routing"], routing={"interval": "1s"}).start()
    eventually(lambda: reasons(kube, namespace))
    break_service("draining")
    eventually(lambda: ("Warning", "TerminatingFallback", "web") in reasons(kube, namespace))


def test_a_workload_says_why_it_has_no_pods(make_fleet, sandbox, kube, namespace):
    sandbox.kubectl(
        "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted"
    )
    kube.create(STATEFUL_SETS, workload(kind="StatefulSet", namespace=namespace))
    kube.create(SERVICES, service(namespace=namespace, clusterIP=""))
    fleet = make_fleet(systems=["routing"])

    def refused():
        report = json.loads(fleet.invoke("routing", "audit", "-n", namespace, "-ojson").stdout)
        assert "Guessed from the API server's version" in report["notes"][0]
        return [f["code"] for f in report["findings"] if "violates PodSecurity" in f["message"]]

    eventually(lambda: refused() == ["pods-not-created"])


def test_a_dead_webhook_is_critical_in_the_namespaces_that_it_blocks(
    fleet, kube, namespace, break_service
):
    (hooks,) = (each for each in CALLERS if each.kind.startswith("Validating"))
    narrow = {"objectSelector": {"matchLabels": {"guarded-by": namespace}}}
    made = kube.create(hooks, webhook(namespace=namespace, **narrow))
    try:
        result = fleet.invoke("check", "routing", "-n", "kube-public", "-ojson")
        fleet.run(AUDIT, EVERYTHING)
    finally:
        kube.delete(hooks, made)
    (finding,) = json.loads(result.stdout)["findings"]
    assert (finding["severity"], finding["subject"]) == ("critical", f"service/{namespace}/web")
    assert "refuses CREATE of pods, within its objectSelector" in finding["message"]
    assert finding["message"] in [each.message for each in stored_findings(fleet, SYSTEM)]


def test_the_clusters_other_policy_kinds_are_read(fleet, sandbox, kube, namespace, deploy):
    deploy("ab")
    (definitions,) = (each for each in CALLERS if each.kind == "CustomResourceDefinition")
    cilium, admin = CNI_POLICIES["Cilium"][0], ADMIN_POLICIES[0]
    made = []

    def install(resource, version, spec):
        schema = {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        }
        metadata = {
            "name": f"{resource.plural}.{resource.group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
        }
        definition = {
            "group": resource.group,
            "names": {"kind": resource.kind, "plural": resource.plural},
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        made.append(kube.create(definitions, {"metadata": metadata, "spec": definition}))
        sandbox.kubectl("wait", "--for=condition=Established", f"crd/{metadata['name']}")
        home = namespace if resource.namespaced else None
        obj = custom(f"{resource.group}/{version}", resource.kind, "it", home, **spec)
        kube.create(replace(resource, version=version), obj)

    def allowed():
        ends = ("--from", "web-0", "--to", "web-1", "-n", namespace, "-ojson")
        return json.loads(fleet.invoke("routing", "reach", *ends).stdout)[0]["allowed"]

    try:
        assert allowed() is True
        install(cilium, "v2", {"endpointSelector": {}, "egress": [{}]})
        eventually(lambda: allowed() is None)
        rules = [{"action": "Deny", "from": [{"namespaces": {}}]}]
        install(admin, "v1alpha1", {"priority": 1, "subject": {"namespaces": {}}, "ingress": rules})
        eventually(lambda: allowed() is False)
    finally:
        for each in made:
            sandbox.kubectl("delete", "crd", each["metadata"]["name"])
