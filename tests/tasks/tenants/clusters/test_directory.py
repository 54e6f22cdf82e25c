"""Where tenants and their credentials come from."""

import base64
import json

import pytest

from tasks.runtime.values.objects import INGRESSES, NAMESPACES, SECRETS, annotations_of, uid_of
from tasks.tenants import names
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.names import VIRTUAL_CLUSTERS
from tasks.tenants.tasks import PATROL, SYSTEM
from tests.tasks.tenants.objects import spec


def encoded(side, **user):
    document = json.loads(side.kubeconfig.read_text())
    cluster = document["clusters"][0]["cluster"]
    del cluster["certificate-authority"]
    authority = side.server.ca_file.read_bytes()
    cluster["certificate-authority-data"] = base64.b64encode(authority).decode()
    document["users"][0]["user"].update(user)
    return base64.b64encode(json.dumps(document).encode()).decode()


def put_secret(world, namespace, name, data):
    if old := world.host.find(SECRETS, namespace, name):
        world.host.delete(SECRETS, old)
    world.host.create(SECRETS, {"metadata": {"name": name, "namespace": namespace}, "data": data})


def test_a_secret_is_vetted_and_followed_through_rotation(world, a, namespace):
    world.configure(clusters=[{"name": a.name, "secret": {"name": "k"}, "domains": [a.domain]}])
    a.add()
    assert "the Secret does not exist" in a.patrol().message
    for data, complaint in [
        (encoded(a, tokenFile=str(a.kubeconfig)), "uses `tokenFile`"),
        (encoded(a, token="expired"), "Renew the credentials"),
    ]:
        put_secret(world, namespace, "k", {"anything": data})
        assert complaint in a.patrol().message
    put_secret(world, namespace, "k", {"kubeconfig": encoded(a), "note": ""})
    assert a.patrol().verdict == "done"
    assert a.copy()


def test_watches_restart_only_when_the_credentials_change(world, a):
    before = world.watches()
    a.patrol()
    assert world.watches() == before
    a.lead_to(token="rotated")
    a.patrol()
    assert [new == old for new, old in zip(world.watches(), before, strict=True)] == [
        True,
        False,
        True,
        True,
    ]


def test_tenants_follow_the_settings_file(world, a, b, monkeypatch, tmp_path):
    path = tmp_path / "kubetend.yaml"
    monkeypatch.setenv("KUBETEND_CONFIG", str(path))
    directory = directory_of(world.fleet.runtime)
    for text, expected in [
        (json.dumps({"tenants": {"clusters": [{"name": "new", "kubeconfig": "k"}]}}), ["new"]),
        ("tenants: {clusters: [{name: new}]}", ["new"]),
        ("tenants: [", ["new"]),
        ("", ["new"]),
        ("etcd: {}", []),
    ]:
        path.write_text(text)
        assert list(directory.tenants()) == expected


def test_a_departed_tenant_stops_counting_as_failing(world, a):
    a.kubeconfig.unlink()
    assert a.patrol().verdict == "failed"
    fleet = world.configure(fleet={"redis_prefix": world.fleet.settings.redis_prefix}, clusters=[])
    fleet.run(PATROL, "*")
    assert list(fleet.runtime.ledger.entries(PATROL)) == []


@pytest.mark.parametrize("source", ["annotation", "named secret", "usual secret"])
def test_a_virtual_cluster_is_a_tenant_while_it_runs(world, a, namespace, install_crds, source):
    install_crds("virtualcluster")
    annotations = {
        "annotation": {names.INLINE_KUBECONFIG: encoded(a), names.KUBECONFIG_SECRET: "absent"},
        "named secret": {names.KUBECONFIG_SECRET: "named"},
        "usual secret": {},
    }[source]
    cluster = world.host.create(
        VIRTUAL_CLUSTERS,
        {
            "metadata": {"name": world.id, "namespace": namespace, "annotations": annotations},
            "spec": {"clusterVersionName": "v1", "transparentMetaPrefixes": ["up.example"]},
            "status": {"phase": "Creating"},
        },
    )
    a.name = names.cluster_key(cluster)
    world.host.create(NAMESPACES, {"metadata": {"name": a.name}})
    if source == "named secret":
        put_secret(world, a.name, "named", {"value": encoded(a)})
    elif source == "usual secret":
        put_secret(world, a.name, "admin-kubeconfig", {"admin-kubeconfig": encoded(a)})
    fleet = world.configure(
        fleet={"namespaces": [namespace, a.place()]},
        clusters=[],
        virtual_clusters=True,
        defaults={"domains": ["{name}.apps.example"]},
        virtual_cluster_policies={f"{namespace}/{world.id}": {"classes": ["edge"]}},
    )
    a.add(body=spec(f"{world.id}.apps.example", ingressClassName="edge"))
    assert fleet.run(PATROL, "*").message == "0 tenants"

    cluster = world.host.patch(VIRTUAL_CLUSTERS, cluster, {"status": {"phase": "Running"}})
    assert fleet.run(PATROL, "*").message == "1 tenant"
    origin = {names.VC_NAME: world.id, names.VC_NAMESPACE: namespace}
    for part in ("labels", "annotations"):
        assert a.copy()["metadata"][part].items() >= origin.items()
    assert annotations_of(world.host.get(NAMESPACES, None, a.place()))[names.VC_UID] == uid_of(
        cluster
    )
    a.bend(metadata={"labels": {"up.example/x": "1"}})
    a.up()
    assert a.get()["metadata"]["labels"] == {"up.example/x": "1"}

    world.host.patch(VIRTUAL_CLUSTERS, cluster, {"status": {"phase": "Error"}})
    a.remove(watched=True)
    assert "offboard" in a.patrol().message
    a.down()
    assert world.host.find(INGRESSES, a.place(), "web")
    assert SYSTEM.summary(fleet.runtime) == "idle: no VirtualCluster is running; 1 departed"


def test_a_virtual_cluster_cannot_take_a_key_or_use_a_dotted_one(world, a, namespace, install_crds):
    install_crds("virtualcluster")
    for name, key in (("thief", a.name), ("dotted", "a.b")):
        world.host.create(
            VIRTUAL_CLUSTERS,
            {
                "metadata": {"name": name, "namespace": namespace},
                "spec": {"clusterVersionName": "v1"},
                "status": {"phase": "Running", "clusterNamespace": key},
            },
        )
    fleet = world.configure(fleet={"namespaces": [namespace]}, virtual_clusters=True)
    assert a.patrol().verdict == "done"
    assert "without dots" in fleet.run(PATROL, "a.b").message
