import socket

import pytest
import yaml

from tasks.runtime.values.objects import Resource
from tasks.tenants import names
from tests.support.data import upstream
from tests.support.waiting import eventually
from tests.tasks.tenants.objects import secret
from tests.tasks.tenants.world import World, put
from workers.sandbox.cluster import OWN_CRDS
from workers.sandbox.edge import Edge

CRDS = Resource(
    "apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition", False
)
CLASSES = Resource(names.GATEWAYS.group, "v1", "gatewayclasses", "GatewayClass", namespaced=False)
PODS = {
    "10.244.7.10": "a",
    "10.244.7.11": "a, moved",
    "10.244.7.12": "a, moved again",
    "10.244.8.10": "b",
    "10.244.0.10": "the host's own",
}


@pytest.fixture(scope="session")
def tenant_servers(sandbox):
    servers = [sandbox.add_api_server(f"tenant-{letter}") for letter in "ab"]
    for server in servers:
        server.wait()
    return servers


@pytest.fixture(scope="session")
def gateway_api(install_crds, tenant_servers):
    """All of its kinds on the host, and HTTPRoutes in the tenants."""
    install_crds("gateway-api")
    path = upstream("crds", "gateway-api", "gateway.networking.k8s.io_httproutes.yaml")
    text = (path or OWN_CRDS / "gateway-api/kinds.yaml").read_text()
    documents = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    [crd] = [each for each in documents if each["spec"]["names"]["kind"] == "HTTPRoute"]
    for server in tenant_servers:
        server.kube.create(CRDS, crd)
    for server in tenant_servers:
        eventually(lambda server=server: server.kube.serves(names.HTTP_ROUTES))


@pytest.fixture
def world(kube, tenant_servers, make_fleet, tmp_path):
    made = World(kube, tenant_servers, make_fleet, tmp_path)
    yield made
    made.close()


@pytest.fixture
def a(world):
    return world.a


@pytest.fixture
def b(world):
    return world.b


@pytest.fixture
def edge(world, sandbox, sandbox_settings, gateway_api, group, namespace):
    """Its Gateway is `edge` in the test's namespace."""
    controller = {"controllerName": "traefik.io/gateway-controller"}
    made = world.host.create(CLASSES, {"metadata": {"name": world.id}, "spec": controller})
    wildcard = secret(f"*.{world.a.domain}", f"*.{world.b.domain}", name="edge")
    put(world.host, wildcard, namespace)
    reference = {"group": "", "kind": "Secret", "name": "edge"}
    secure = {"tls": {"mode": "Terminate", "certificateRefs": [reference]}}
    everyone = {"allowedRoutes": {"namespaces": {"from": "All"}}}
    listeners = [
        {"name": "web", "port": 80, "protocol": "HTTP", **everyone},
        {"name": "websecure", "port": 443, "protocol": "HTTPS", **everyone, **secure},
    ]
    body = {"gatewayClassName": world.id, "listeners": listeners}
    metadata = {"name": "edge", "namespace": namespace}
    world.host.create(names.GATEWAYS, {"metadata": metadata, "spec": body})
    with Edge(group, list(PODS)) as running:
        for address, text in PODS.items():
            running.run_pod(address, text)
        traefik = running.start_traefik(sandbox.api, sandbox_settings, routes=True)
        yield running
        print(traefik.output()[-6000:])  # pytest shows this if the test failed
    world.host.delete(CLASSES, made)


@pytest.fixture
def silent_url():
    """A loopback server of ours that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0), backlog=128) as server:
        yield f"https://127.0.0.1:{server.getsockname()[1]}"
