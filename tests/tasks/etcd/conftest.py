import pytest

from tests.tasks.etcd.members import Certificates, Impostor, Member
from workers.local import binaries
from workers.local.processes import ProcessGroup


@pytest.fixture(scope="session")
def etcd_binaries(sandbox_settings):
    return binaries.install(binaries.CONTROL_PLANE, sandbox_settings)


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("etcd") / "pki")


@pytest.fixture
def member(group, etcd_binaries):
    """Makes members that are not started yet."""
    return lambda certificates=None: Member(group, etcd_binaries, certificates)


@pytest.fixture(scope="module")
def shared_group():
    with ProcessGroup() as processes:
        yield processes


@pytest.fixture(scope="module")
def plain(shared_group, etcd_binaries):
    return Member(shared_group, etcd_binaries).start().wait()


@pytest.fixture(scope="module")
def mutual(shared_group, etcd_binaries, certificates):
    return Member(shared_group, etcd_binaries, certificates).start().wait()


@pytest.fixture
def impostor():
    servers = []

    def start(replies=None):
        servers.append(Impostor(replies or {}))
        return servers[-1]

    yield start
    for server in servers:
        server.close()
