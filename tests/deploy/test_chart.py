import json
import re
import tomllib

import pytest
import yaml

from deploy.generate import ROOT
from tasks.runtime import passes
from tasks.runtime.values.objects import PODS, SECRETS, dig
from workers.monitoring import exporter
from workers.rbac import Account, manifests
from workers.systems import NAMES, SYSTEMS, read_settings

CHART = ROOT / "deploy/helm/kubetend"
GATEWAY = {"controllers": ["example.com/edge"]}
TENANTS = {
    "clusters": [
        {"name": "a", "kubeconfig": "/etc/kubetend/secrets/a/value"},
        {"name": "b", "secret": {"name": "b"}},
        {"name": "c", "secret": {"name": "a-c", "namespace": "home"}},
        {"name": "d", "secret": {"name": "admin", "namespace": "d"}},
        {"name": "e", "secret": {"name": "admin", "namespace": "e"}},
    ]
}
EXTRAS = {
    "keda": {"enabled": True, "prometheusAddress": "http://prometheus.example:9090"},
    "serviceMonitor": {"enabled": True},
    "alerts": {"enabled": True, "labels": {"release": "monitoring"}},
    "dashboard": {"enabled": True},
}


@pytest.fixture
def render(helm):
    def render(**values):
        text = helm("template", "kubetend", "--namespace=home", **values)
        return [document for document in yaml.safe_load_all(text) if document]

    return render


def find(objects, kind, component=""):
    return [o for o in objects if o["kind"] == kind and o["metadata"]["name"].endswith(component)]


def pod(objects, component):
    return find(objects, "Deployment", component)[0]["spec"]["template"]["spec"]


def grants(objects):
    return {
        (role["metadata"].get("namespace"), json.dumps(rule, sort_keys=True))
        for role in objects
        for rule in role.get("rules", [])
    }


def test_it_passes_helms_lint_and_knows_this_version_and_its_systems(helm):
    assert "0 chart(s) failed" in helm("lint", "--strict", **EXTRAS)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert schema["properties"]["systems"]["items"]["enum"] == list(NAMES)


def test_the_defaults(render):
    objects = render()
    replicas = {o["metadata"]["name"]: o["spec"]["replicas"] for o in find(objects, "Deployment")}
    assert replicas == {"kubetend-leader": 2, "kubetend-worker": 2, "kubetend-flower": 1}
    assert len(find(objects, "PodDisruptionBudget")) == 2
    assert find(objects, "StatefulSet", "redis")
    peers = find(objects, "NetworkPolicy", "redis")[0]["spec"]["ingress"][0]["from"]
    selectors = [o["spec"]["selector"] for o in find(objects, "Deployment")]
    assert all({"podSelector": selector} in peers for selector in selectors)
    assert len(peers) == len(selectors)
    assert pod(objects, "flower")["automountServiceAccountToken"] is False
    longest = max(job.time_limit for system in SYSTEMS for job in system.jobs)
    assert pod(objects, "worker")["terminationGracePeriodSeconds"] > longest


def test_the_api_server_admits_every_pod_as_restricted(helm, render, sandbox, kube, namespace):
    sandbox.kubectl("label", "ns", namespace, "pod-security.kubernetes.io/enforce=restricted")
    values = {
        "secrets": ["etcd.certs"],
        "redis": {"persistence": {"enabled": False}, "tlsSecret": "redis-tls"},
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "extraEnv": [{"name": "TZ", "value": "UTC"}],
        "podLabels": {"team": "platform"},
    }
    helm("install", "kubetend", f"--namespace={namespace}", **values)
    objects = render(**values)
    for workload in find(objects, "Deployment") + find(objects, "StatefulSet"):
        metadata = {"generateName": "trial-", "namespace": namespace}
        trial = {"metadata": metadata, "spec": workload["spec"]["template"]["spec"]}
        assert kube.create(PODS, trial, dry_run=True)["spec"]["containers"][0]["livenessProbe"]


def test_moves_are_a_switch_and_use_the_charts_own_image(render):
    def settings(objects):
        return yaml.safe_load(find(objects, "ConfigMap", "settings")[0]["data"]["kubetend.yaml"])

    off = render()
    assert ("volumes" in settings(off), "persistentvolumes" in str(grants(off))) == (False, False)
    on = render(move={"enabled": True}, settings={"volumes": {"cooldown": "1h"}})
    image = pod(on, "worker")["containers"][0]["image"]
    assert settings(on)["volumes"] == {"cooldown": "1h", "move": {"image": image}}


def test_probes_are_values(render):
    objects = render(
        worker={"probes": {"startup": {"failureThreshold": 150}}},
        redis={"probes": {"liveness": {"timeoutSeconds": 9}}},
    )
    usual = pod(objects, "leader")["containers"][0]["startupProbe"]
    assert usual["httpGet"]["path"] == "/livez"
    changed = pod(objects, "worker")["containers"][0]["startupProbe"]
    assert changed == {**usual, "failureThreshold": 150} != usual
    [redis] = find(objects, "StatefulSet")[0]["spec"]["template"]["spec"]["containers"]
    assert redis["livenessProbe"] == {"tcpSocket": {"port": "redis"}, "timeoutSeconds": 9}


def test_openshift_can_assign_the_ids(render):
    objects = render(podSecurityContext=dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"]))
    for workload in find(objects, "Deployment") + find(objects, "StatefulSet"):
        context = workload["spec"]["template"]["spec"]["securityContext"]
        assert context.keys() == {"runAsNonRoot", "seccompProfile"}


def test_an_upgrade_keeps_the_passwords(helm, kube, namespace):
    def passwords():
        names = ("kubetend-redis", "kubetend-flower")
        return [kube.get(SECRETS, namespace, name)["data"] for name in names]

    helm("install", "kubetend", f"--namespace={namespace}")
    before = passwords()
    helm("upgrade", "kubetend", f"--namespace={namespace}", worker={"replicas": 5})
    assert passwords() == before


def test_a_rendering_without_a_cluster_never_makes_a_password(render):
    with pytest.raises(RuntimeError, match=r"redis\.existingSecret.*flower\.existingSecret"):
        render(secrets_given=False)
    with pytest.raises(RuntimeError, match=r"set flower\.existingSecret"):
        render(secrets_given=False, redis={"urlSecret": "own"})
    assert render(secrets_given=False, redis={"urlSecret": "own"}, flower={"enabled": False})
    assert render() == render()


def test_the_notes_say_when_volumes_may_write_everywhere(helm):
    install = ("install", "kubetend", "--namespace=absent", "--dry-run=server")
    assert "kube-system included" in helm(*install)
    assert "kube-system included" not in helm(*install, namespaces=["default"])


@pytest.mark.parametrize(
    ("redis", "secrets"),
    [
        ({"url": "rediss://redis.example"}, {}),
        ({"url": "redis://redis.example", "existingSecret": "own"}, {"PASSWORD": "own"}),
        ({"urlSecret": "own"}, {"URL": "own"}),
    ],
)
def test_an_external_redis_replaces_the_bundled_one(render, redis, secrets):
    objects = render(redis=redis)
    assert not [o for o in objects if o["metadata"]["name"].endswith("redis")]
    assert secrets == {
        variable["name"].removeprefix("KUBETEND_REDIS_"): name
        for variable in pod(objects, "worker")["containers"][0]["env"]
        if (name := dig(variable, "valueFrom", "secretKeyRef", "name"))
    }


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"systems": ["etcd"]},
        {"namespaces": ["shop"], "settings": {"routing": {"read_pods": False}}},
        {"settings": {"volumes": {"usage": {"source": "kubelet"}}}},
        {"move": {"enabled": True}, "namespaces": ["shop"]},
        {"move": {"enabled": True}, "systems": ["etcd"]},
        {"settings": {"volumes": {"move": {"image": "example.com/own:1"}}}},
        {"systems": ["volumes", "routing"], "namespaces": ["shop", "123"]},
        {"namespaces": ["home"], "settings": {"gateway": GATEWAY, "tenants": TENANTS}},
        {"systems": ["etcd"], "settings": {"gateway": GATEWAY, "tenants": TENANTS}},
        {"settings": {"gateway": {**GATEWAY, "gateway_class_status": False}}},
        {"settings": {"gateway": {"audit": False}}},
        {"settings": {"gateway": {"compute": ["a.b/c"], "audit": True, "read_secrets": True}}},
        {"settings": {"tenants": {**TENANTS, "check_backends": False, "check_certificates": True}}},
        {"namespaces": ["shop"], "settings": {"tenants": {"virtual_clusters": True}}},
        {"settings": {"tenants": {**TENANTS, "check_routes": True, "check_endpoints": False}}},
        {
            "settings": {
                "tenants": {
                    "defaults": {"copy_certificates": True, "gateways": ["infra/edge"]},
                    "clusters": [{"name": "a", "kubeconfig": "a", "copy_certificates": False}],
                }
            }
        },
        {
            "settings": {
                "tenants": {
                    "virtual_clusters": True,
                    "defaults": {"copy_certificates": True},
                    "virtual_cluster_policies": {"a/b": {"endpoint_cidrs": ["10.1.0.0/16"]}},
                }
            }
        },
    ],
)
def test_the_roles_are_exactly_what_the_code_asks_for(render, tmp_path, monkeypatch, values):
    objects = render(**values)
    config = tmp_path / "kubetend.yaml"
    config.write_text(find(objects, "ConfigMap", "settings")[0]["data"]["kubetend.yaml"])
    monkeypatch.setenv("KUBETEND_CONFIG", str(config))
    granted = grants(objects)
    assert granted == grants(manifests(read_settings(), Account("home", "kubetend")))
    assert "*" not in str(granted)


def test_the_extras_use_metrics_that_exist(render):
    objects = render(**EXTRAS)
    assert "replicas" not in find(objects, "Deployment", "worker")[0]["spec"]
    service = find(objects, "Service", "metrics")[0]["metadata"]
    selector = find(objects, "ServiceMonitor")[0]["spec"]["selector"]["matchLabels"]
    assert selector.items() <= service["labels"].items()

    alerts = find(objects, "PrometheusRule")[0]["spec"]["groups"][0]["rules"]
    scaling = find(objects, "ScaledObject")[0]["spec"]["triggers"][0]["metadata"]["query"]
    queries = [scaling, *(alert["expr"] for alert in alerts)]
    assert all(f'{{namespace="home",service="{service["name"]}"' in query for query in queries)
    dashboard = json.loads(find(objects, "ConfigMap", "dashboard")[0]["data"]["kubetend.json"])
    queries += [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    used = {name.removesuffix("_bucket") for name in re.findall(r"kubetend_\w+", str(queries))}
    own = [metric for system in SYSTEMS for metric in system.metrics]
    assert used <= {metric.name for metric in (*exporter.METRICS, *passes.METRICS, *own)}


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({"workers": {"replicas": 3}}, "workers"),
        ({"worker": {"probes": {"live": {}}}}, "live"),
        ({"systems": ["volume"]}, "'volumes'"),
        ({"systems": None}, "systems"),
        ({"namespaces": None}, "namespaces"),
        ({"settings": {"namespaces": []}}, "use namespaces instead"),
        ({"keda": {"enabled": True}}, "keda.prometheusAddress"),
        ({"settings": {"namespaces": ["shop"]}}, "use namespaces instead"),
        ({"settings": {"flower": {"basic_auth": "a:b"}}}, "use flower.existingSecret"),
        ({"redis": {"url": "redis://:secret@redis.example"}}, "redis.urlSecret"),
    ],
)
def test_values_that_cannot_work_are_refused(render, values, advice):
    with pytest.raises(RuntimeError, match=advice):
        render(**values)
