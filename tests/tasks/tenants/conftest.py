import socket

import pytest
import yaml

from tasks.runtime.objects import Resource
from tasks.tenants import names
from tests.support.data import upstream
from tests.support.waiting import eventually
from tests.tasks.tenants.world import World
from workers.sandbox.cluster import OWN_CRDS

CRDS = Resource(
    "apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition", False
)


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
def silent_url():
    """A loopback server of ours that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0), backlog=128) as server:
        yield f"https://127.0.0.1:{server.getsockname()[1]}"
