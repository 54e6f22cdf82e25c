import socket

import pytest

from tests.tasks.tenants.world import World


@pytest.fixture(scope="session")
def tenant_servers(sandbox):
    servers = [sandbox.add_api_server(f"tenant-{letter}") for letter in "ab"]
    for server in servers:
        server.wait()
    return servers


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
