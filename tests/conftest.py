"""One sandbox serves the whole run. Each test gets its own namespace and Redis prefix."""

import os
import socket
import uuid
from contextlib import suppress
from functools import cache

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from tasks.runtime import pause
from tasks.runtime.errors import NotFound
from tasks.runtime.kube import Kube
from tasks.runtime.kube.credentials import from_files
from tasks.runtime.settings import KubeSettings, SandboxSettings
from tasks.runtime.values.objects import CONFIG_MAPS, NAMESPACES
from tests.support.clock import Clock
from tests.support.data import upstream
from tests.support.fleet import Fleet
from tests.support.proxy import Proxy
from workers.local import binaries
from workers.local.embedded_redis import RedisServer
from workers.local.processes import Process, ProcessGroup
from workers.sandbox.cluster import OWN_CRDS, Sandbox
from workers.systems import read_settings

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
hypothesis_settings.load_profile("seeded")

# Every fixture that starts a server takes one of these, for its program or to own its process.
SERVER_FIXTURES = {"sandbox_settings", "group"}
LONGEST_FIRST = ("tests/faults/", "tests/tasks/volumes/", "tests/deploy/", "tests/e2e/")


def pytest_configure(config):
    config.option.reportchars += "s"  # a skip always shows its reason
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS and not config.option.markexpr:
        config.option.markexpr = "not faults"


def pytest_report_header(config):
    if config.option.markexpr == "not faults":
        return "The fault and least-privilege tests run apart: pytest -m faults"
    return None


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    slow_files = set()
    for item in items:
        if SERVER_FIXTURES.intersection(item.fixturenames) or item.get_closest_marker("slow"):
            slow_files.add(item.path)
        else:
            item.add_marker("fast")

    def turn(item):
        """A process takes whole files. With the short ones last, all finish together."""
        ranks = (n for n, folder in enumerate(LONGEST_FIRST) if item.nodeid.startswith(folder))
        return item.path not in slow_files, next(ranks, len(LONGEST_FIRST))

    items.sort(key=turn)


def pytest_runtest_setup(item):
    if mark := item.get_closest_marker("lacks_test_data"):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        variable = mark.kwargs.get("variable", "KUBETEND_TEST_DATA")
        stop(f"{variable} is not set, so {mark.args[0]} cannot run")


@pytest.fixture(scope="session")
def sandbox_settings() -> SandboxSettings:
    return read_settings().sandbox


@pytest.fixture(scope="session")
def dead_port():
    """A loopback port that is ours and refuses every connection."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture(scope="session", autouse=True)
def _no_settings_of_the_user(request, dead_port):
    """No test may fall back on the user's cluster, or on a Redis at the default address."""
    request.getfixturevalue("sandbox_settings")  # as an argument, it would make every test slow
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            kept = name.startswith(("KUBETEND_TEST_", "KUBETEND_SANDBOX__"))
            if name.startswith(("KUBETEND_", "ETCDCTL_", "CELERY_")) and not kept:
                patch.delenv(name)
        patch.setenv("KUBECONFIG", os.devnull)
        patch.setenv("KUBETEND_REDIS_URL", f"redis://127.0.0.1:{dead_port}")
        yield


@pytest.fixture(autouse=True)
def _no_server_in_a_fast_test(request):
    def refuse(process):
        pytest.fail(f"A fast test started {process.name}. Take its fixture, or mark the test slow.")

    with pytest.MonkeyPatch.context() as patch:
        if request.node.get_closest_marker("fast"):
            patch.setattr(Process, "start", refuse)
            patch.setenv("KUBETEND_SANDBOX__BINARIES", "/no-servers-in-fast-tests")  # for children
        yield


@pytest.fixture(scope="session")
def sandbox(sandbox_settings):
    with Sandbox(sandbox_settings) as running:
        yield running


@pytest.fixture(scope="session")
def kube(sandbox):
    """The administrator's client, with no rate limit."""
    return sandbox.kube


@pytest.fixture(scope="session")
def install_crds(sandbox):
    """Installs a folder of CRDs once: upstream's if KUBETEND_TEST_DATA has it, else ours."""
    return cache(lambda name: sandbox.install_crds(upstream("crds", name) or OWN_CRDS / name))


@pytest.fixture
def namespace(kube):
    name = f"test-{uuid.uuid4().hex[:8]}"
    created = kube.create(NAMESPACES, {"metadata": {"name": name}})
    yield name
    if paused := kube.find(CONFIG_MAPS, name, pause.NAME):  # a later test's local fleet would obey
        with suppress(NotFound):
            kube.delete(CONFIG_MAPS, paused)
    kube.delete(NAMESPACES, created)


@pytest.fixture
def clock(monkeypatch):
    """The time of day, for the test to move. Redis and other processes keep the real one."""
    stopped = Clock()
    monkeypatch.setattr("tasks.runtime.values.clock.now", stopped.now)
    return stopped


@pytest.fixture
def lasting_members(monkeypatch):
    """A leader or worker that the test announces once stays live, however slow the machine."""
    for name in (
        "store.members.LEADER_TTL",
        "store.members.ROSTER_TTL",
        "ledger.ledger.ROSTER_TTL",
    ):
        monkeypatch.setattr(f"tasks.runtime.{name}", 600)


@pytest.fixture
def group():
    """For the servers that one test starts."""
    with ProcessGroup() as processes:
        yield processes


@pytest.fixture
def own_redis(group, sandbox_settings):
    """A Redis that the test may flush, restart or kill."""
    return RedisServer(group, binaries.install(binaries.REDIS, sandbox_settings))


@pytest.fixture
def make_fleet(sandbox, namespace):
    """Builds fleets that serve the test's namespace. Keyword arguments are settings."""
    fleets = []

    def make(**settings):
        fleets.append(Fleet(sandbox, namespace, **settings))
        return fleets[-1]

    yield make
    for fleet in fleets:
        fleet.close()


@pytest.fixture
def proxied(sandbox, tmp_path):
    """A fault proxy, and a function that builds clients which go through it."""
    proxy = Proxy(sandbox.api)
    path = sandbox.api.write_kubeconfig(tmp_path / "proxied", url=proxy.url)
    yield proxy, lambda **settings: Kube(lambda: from_files(str(path)), KubeSettings(**settings))
    proxy.close()
