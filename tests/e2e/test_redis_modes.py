"""A password, TLS and Sentinel on real servers, for the store and for Celery."""

import socket
import time
from contextlib import suppress
from urllib.parse import quote

import pytest
import redis
import trustme
from kombu.exceptions import OperationalError
from pydantic import SecretStr

from tasks.runtime.errors import BadInput
from tasks.runtime.settings import Settings
from tasks.runtime.store.connection import Address, Store, StoreError
from tasks.runtime.store.members import Roster
from tasks.runtime.store.schedule import Schedule
from tests.support.operations import fetch
from tests.support.waiting import eventually
from workers.celery_app.config import make_celery
from workers.local import binaries
from workers.local.processes import free_port

# The letters show a leak in any encoding; the rest must survive being put in a URL.
PASSWORD = "hunter2@:/;%41 #?"
SENTINEL_PASSWORD = "hunter2-of-sentinel"


@pytest.fixture
def start_redis(group, sandbox_settings):
    """Starts a server with these lines of configuration. It returns the port and the process."""
    program = binaries.install(binaries.REDIS, sandbox_settings) / "redis-server"

    def start(*lines, tls=(), flags=()):
        port = free_port()
        folder = group.folder / str(port)
        folder.mkdir()
        listen = [f"tls-port {port}", "port 0", *tls] if tls else [f"port {port}"]
        config = ["bind 127.0.0.1", f"dir {folder}", *listen, *lines, ""]
        (folder / "redis.conf").write_text("\n".join(config))
        process = group.spawn("redis", [program, folder / "redis.conf", *flags])
        process.wait_until(lambda: socket.create_connection(("127.0.0.1", port)).close() is None)
        return port, process

    return start


@pytest.fixture
def tls(tmp_path):
    """Redis's configuration for mutual TLS, and the options that a URL needs for it."""
    ca, pair, authority = tmp_path / "ca.crt", tmp_path / "pair.pem", trustme.CA()
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
    lines = [f"tls-ca-cert-file {ca}", f"tls-cert-file {pair}", f"tls-key-file {pair}"]
    options = f"ssl_ca_certs={ca}&ssl_certfile={pair}&ssl_keyfile={pair}"
    return [*lines, "tls-replication yes"], options


def settings_for(url, **more):
    return Settings(redis_url=SecretStr(url), **more)


def assert_celery_works(settings):
    with make_celery(settings) as app:
        app.send_task("any", ignore_result=True)
        app.backend.store_result("id", 42, "SUCCESS")
        assert app.backend.get_result("id") == 42
    store = Store(settings)
    assert store.redis.llen(store.queue_key) == 1


def assert_a_task_runs(fleet):
    """From a stock send, through the broker and the ledger, to a pass on a real worker."""
    task, started = "kubetend.etcd.assess", time.time()  # no schedule sends it with the key `*`

    def answered():
        with suppress(StoreError, OperationalError), make_celery(fleet.settings) as app:
            app.send_task(task, ignore_result=True)
            return Schedule(fleet.runtime.store).successes().get(task, 0) > started

    eventually(answered, every=0.5)


def assert_flower_hides_the_passwords(fleet):
    port = free_port()
    fleet.processes.start("flower", "--port", str(port))
    worker = Roster(fleet.runtime.store, "worker").live()[0].name
    eventually(lambda: "broker_url" in fetch(port, f"/worker/{worker}")[1], every=0.5)
    for path in ("/", "/workers?json=1", f"/worker/{worker}", "/broker", "/tasks", "/metrics"):
        status, page = fetch(port, path)
        assert (path, status, page.count("hunter2")) == (path, 200, 0)
    for process in fleet.processes.members:
        assert "hunter2" not in process.output()


@pytest.mark.parametrize("user", ["", "fleet"])
def test_a_password_in_the_url_or_beside_it(start_redis, user):
    port, _ = start_redis(
        f'user {user or "default"} on ">{PASSWORD}" ~* &* +@all',
        *(["user default off"] if user else []),
    )
    server = f"127.0.0.1:{port}"
    assert_celery_works(settings_for(f"redis://{user}:{quote(PASSWORD, safe='')}@{server}/1"))
    assert_celery_works(settings_for(f"redis://{user}@{server}/2", redis_password=PASSWORD + "\n"))
    with pytest.raises(redis.AuthenticationError):
        Store(settings_for(f"redis://{user}:wrong@{server}")).redis.ping()


def test_a_fleet_over_mutual_tls(start_redis, tls, make_fleet):
    lines, options = tls
    port, _ = start_redis(f'requirepass "{PASSWORD}"', tls=lines)
    url = f"rediss://127.0.0.1:{port}/0?{options}"
    assert_celery_works(settings_for(url.replace("/0?", "/1?"), redis_password=PASSWORD))
    fleet = make_fleet(redis_url=url, redis_password=PASSWORD, systems=["etcd"]).start()
    assert_a_task_runs(fleet)


@pytest.mark.parametrize("fault", ["unknown authority", "another name"])
def test_a_certificate_is_verified(start_redis, tls, fault):
    lines, options = tls
    port, _ = start_redis(tls=lines)
    url = f"rediss://localhost:{port}?{options}"
    if fault == "unknown authority":
        url = f"rediss://127.0.0.1:{port}?{options.partition('&')[2]}"
    with pytest.raises(StoreError, match="certificate verify failed"):
        Store(settings_for(url)).redis.ping()
    with make_celery(settings_for(url)) as app:
        with pytest.raises(OperationalError, match="certificate verify failed"):
            app.send_task("any", ignore_result=True)
        with pytest.raises(StoreError, match="certificate verify failed"):
            app.backend.client.ping()


def start_sentinel(start_redis, master, tls=()):
    return start_redis(
        f"requirepass {SENTINEL_PASSWORD}",
        f"sentinel monitor main 127.0.0.1 {master} 1",
        f'sentinel auth-pass main "{PASSWORD}"',
        "sentinel down-after-milliseconds main 1000",
        "sentinel failover-timeout main 5000",
        tls=tls,
        flags=["--sentinel"],
    )[0]


def test_sentinel_over_tls(start_redis, tls):
    lines, options = tls
    master, _ = start_redis(f'requirepass "{PASSWORD}"', tls=lines)
    port = start_sentinel(start_redis, master, lines)
    url = f"sentinels://127.0.0.1:{port}/main/1?{options}&sentinel_password={SENTINEL_PASSWORD}"
    assert_celery_works(settings_for(url, redis_password=PASSWORD))


def test_a_fleet_follows_a_sentinel_failover(start_redis, make_fleet, dead_port):
    common = [f'requirepass "{PASSWORD}"', f'masterauth "{PASSWORD}"', "repl-diskless-sync-delay 0"]
    master, master_process = start_redis(*common)
    replica, _ = start_redis(*common, f"replicaof 127.0.0.1 {master}")
    direct = redis.Redis("127.0.0.1", replica, password=PASSWORD)
    eventually(lambda: direct.info("replication")["master_link_status"] == "up")
    sentinels = f"127.0.0.1:{dead_port},127.0.0.1:{start_sentinel(start_redis, master)}"
    url = f"sentinel://{sentinels}/main?sentinel_password={SENTINEL_PASSWORD}"
    assert_celery_works(settings_for(url.replace("main?", "main/1?"), redis_password=PASSWORD))
    fleet = make_fleet(redis_url=url, redis_password=PASSWORD, systems=["etcd"]).start()
    assert_a_task_runs(fleet)
    assert_flower_hides_the_passwords(fleet)

    master_process.kill()

    assert_a_task_runs(fleet)
    assert direct.info("replication")["role"] == "master"
    eventually(lambda: fleet.invoke("status").exit_code == 0, every=0.5)


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:6379",
        "redis://:hunter2/x@127.0.0.1",
        "redis://127.0.0.1?ssl_ca_certs=ca.crt",  # it would not be encrypted
        "rediss://127.0.0.1?ssl_cert_reqs=maybe",
        "sentinel://127.0.0.1:26379",
        "redis://127.0.0.1,127.0.0.2",
    ],
)
def test_an_address_that_cannot_work_is_refused_without_quoting_it(url):
    with pytest.raises(BadInput, match="redis_url") as caught:
        Address.of(settings_for(url))
    assert "hunter2" not in str(caught.value)
