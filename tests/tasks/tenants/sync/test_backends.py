"""Services, EndpointSlices and Secrets follow the sites that refer to them."""

import base64
import json

import pytest

from tasks.runtime.errors import BadInput
from tasks.runtime.values.objects import SECRETS, annotations_of, labels_of, uid_of
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.tasks import PATROL, SYSTEM
from tests.support.certificates import pair, secret_body
from tests.tasks.tenants.objects import endpoint_slice, endpoints, secret, service, spec, tls
from tests.tasks.tenants.world import put, record_requests, writes
from workers.systems import read_settings

ISSUER = {"cert-manager.io/cluster-issuer": "public"}
BACKENDS = {"service": "web", "endpointslice": "web-1", "secret": "tls"}


@pytest.fixture
def shop(world, a):
    world.allow()
    a.put(service(), endpoint_slice("10.244.7.10"), secret(a.domain))
    return a.synced(body=tls(a.domain))


def copied(side):
    return {kind for kind, name in BACKENDS.items() if side.copy_of(kind, name)}


def test_only_what_a_site_refers_to_is_copied_and_then_nothing_is_written(
    world, a, shop, monkeypatch
):
    a.put(service("db"), endpoint_slice("10.244.7.11", of="db"), secret(a.domain, name="other"))
    for kind, name in (("service", "db"), ("endpointslice", "db-1"), ("secret", "other")):
        assert (a.sync(kind, name).verdict, a.copy_of(kind, name)) == ("done", None)
    assert copied(a) == BACKENDS.keys()
    directory = directory_of(world.fleet.runtime)
    clients = (world.fleet.runtime.kube, directory.connect(directory.find(a.name)).kube)
    a.patrol()
    sent = [record_requests(monkeypatch, client) for client in clients]
    assert a.patrol().message == "1 Ingress, 0 queued, 0 deleted"
    assert (a.found(), a.events(a.get()), [*map(writes, sent)]) == (set(), {}, [[], []])


def test_copies_are_plain(world, a):
    world.allow(annotations=["*"])
    wide = service(type="LoadBalancer", selector={"app": "x"}, externalIPs=["192.0.2.9"])
    pods = endpoints("10.244.7.10", nodeName="n", zone="z", targetRef={"kind": "Pod", "name": "p"})
    pods[0]["conditions"] = {"ready": False, "serving": True, "terminating": True}
    key_pair = secret(a.domain)
    key_pair["data"]["ca.crt"] = key_pair["data"]["tls.crt"]
    key_pair["metadata"] |= {"annotations": {"original": "data"}, "labels": {"app": "x"}}
    a.put(wide, endpoint_slice(endpoints=pods + endpoints("10.244.8.10")), key_pair)
    a.synced(body=tls(a.domain))

    plain = a.copy_of("service")["spec"]
    assert (plain["type"], plain["ports"]) == ("ClusterIP", service()["spec"]["ports"])
    assert not plain.keys() & {"selector", "externalIPs"}
    copy = a.copy_of("endpointslice", "web-1")
    assert copy["endpoints"] == [{k: pods[0][k] for k in ("addresses", "conditions")}]
    assert labels_of(copy)["endpointslice.kubernetes.io/managed-by"] == "kubetend.io"
    copy = a.copy_of("secret", "tls")
    assert copy["data"].keys() == {"tls.crt", "tls.key"}
    assert not {"original", "app"} & {*annotations_of(copy), *labels_of(copy)}
    a.patrol()
    assert a.found() == {("web-1", "dropped"), ("web", "backend")}
    assert "10.244.8.10" in a.findings()["dropped", "endpointslice/web-1"].message


def test_backends_go_with_their_last_referrer(a, shop):
    a.synced("second", spec(f"second.{a.domain}"))
    a.remove(watched=True)
    a.down()
    assert copied(a) == {"service", "endpointslice"}
    a.remove("second", watched=True)
    a.down("second")
    assert copied(a) == set()


def test_with_an_empty_redis_an_unused_backend_takes_two_patrols(world, a, shop):
    world.host.delete(MIRRORS["ingress"].resource, shop)
    a.remove()
    world.allow()
    assert {a.sync(kind, name).verdict for kind, name in BACKENDS.items()} == {"done"}
    a.patrol()
    assert copied(a) == BACKENDS.keys()
    a.patrol()
    assert copied(a) == set()


@pytest.mark.parametrize("fault", ["down", "replaced"])
def test_a_broken_tenant_loses_no_backend_whatever_redis_says(world, a, b, shop, fault, dead_port):
    uids = [uid_of(a.original(kind, name)) for kind, name in BACKENDS.items()]
    a.lead_to(b.server) if fault == "replaced" else a.lead_to(url=f"https://127.0.0.1:{dead_port}")
    for kind, name in BACKENDS.items():
        world.allow()
        world.state.note_deleted(a.name, uids)
        assert a.sync(kind, name).verdict != "done"
    assert (a.patrol().verdict != "done", copied(a)) == (True, BACKENDS.keys())


def test_what_the_operator_made_is_neither_changed_nor_given_endpoints(world, a):
    a.synced("first", spec(a.domain))
    theirs = [put(world.host, each, a.place()) for each in (service(), secret("host.example"))]
    world.allow()
    a.put(service(), endpoint_slice("10.244.7.10"), secret(a.domain))
    a.synced(body=tls(a.domain))
    for _ in "12":
        a.patrol()
    assert a.findings().keys() >= {("refused", "service/web"), ("refused", "secret/tls")}
    for name in ("first", "web"):
        a.remove(name, watched=True)
        a.down(name)
    assert [a.copy_of("service"), a.copy_of("secret", "tls")] == theirs
    assert a.copy_of("endpointslice", "web-1") is None


def test_a_bad_renewal_leaves_the_good_certificate_and_no_key_gets_out(
    world, a, shop, sandbox, capfd
):
    good = a.copy_of("secret", "tls")
    broken = {**secret(a.domain), **secret_body(pair(a.domain)[0], pair(a.domain)[1])}
    renewals = [broken, secret(a.domain, "bank.example"), secret(a.domain)]
    said = []
    for renewal, reason in zip(renewals, ("BadCertificate", "DomainNotAllowed", ""), strict=True):
        original = a.put(renewal)
        said.append(world.fleet.invoke("tenants", "patrol", "--dry-run", "-o", "json").stdout)
        assert a.copy_of("secret", "tls") == good
        a.patrol()
        assert a.sync("secret", "tls").reason == reason
        redis = sandbox.redis.client
        for key in redis.scan_iter(f"{world.fleet.settings.redis_prefix}:*"):
            read = {"hash": redis.hgetall, "string": redis.get}.get(str(redis.type(key)), str)
            said.append(str(read(key)))
    assert a.copy_of("secret", "tls")["data"] == renewals[-1]["data"]
    everything = "".join([*said, *a.events(original).values(), *capfd.readouterr()])
    assert all(text in everything for text in ("(not shown)", "sighted", "bank.example"))
    for value in (v for each in (good, *renewals) for v in each["data"].values()):
        assert value[80:120] not in everything
        assert base64.b64decode(value).decode().splitlines()[2] not in everything


def test_a_secret_has_one_writer(world, a):
    def asks_host():
        return ISSUER.items() <= annotations_of(a.copy()).items()

    world.allow()
    a.synced(body=tls(a.domain), annotations=ISSUER)
    assert asks_host()
    a.put(secret(a.domain))
    a.sync("secret", "tls")
    assert (asks_host(), bool(a.copy_of("secret", "tls"))) == (False, True)
    a.synced("second", tls(a.domain), annotations=ISSUER)
    assert not ISSUER.keys() & annotations_of(a.copy("second"))
    a.patrol()
    assert {kind for _, kind in a.found()} == {"backend"}

    # The last release copied both, so the host's cert-manager may have taken the Secret over.
    issued = secret(a.domain)
    issued["metadata"]["annotations"] = {"cert-manager.io/certificate-name": "tls"}
    issued = put(world.host, issued, a.place())
    a.patrol()
    assert (a.sync("secret", "tls").reason, asks_host()) == ("IssuedByHost", True)
    assert a.copy_of("secret", "tls") == issued


def test_a_fight_over_a_secret_backs_off_but_a_renewal_does_not_wait(world, a, shop):
    verdicts = []
    for _ in range(4):
        put(world.host, secret(a.domain), a.place())
        verdicts.append(a.sync("secret", "tls").verdict)
    assert verdicts == ["done", "done", "done", "wait"]
    assert ("contested", "secret/tls") in a.findings()
    renewed = a.put(secret(a.domain))
    a.sync("secret", "tls")
    assert a.copy_of("secret", "tls")["data"] == renewed["data"]


def test_a_tenant_alone_gives_no_right_to_secrets_and_none_is_read(world, a, monkeypatch):
    granted = SYSTEM.permissions(world.fleet.settings)
    assert not any("secrets" in each.resources for each in granted)
    sent = record_requests(monkeypatch, world.fleet.runtime.kube)
    a.synced(body=tls(a.domain))
    world.fleet.run(PATROL, "*")
    assert not [path for _, path in sent if "/secrets" in path and a.place() in path]
    assert ("unchecked", "check/certificates") in a.findings()


def test_a_certificate_for_a_name_that_another_tenant_takes_later_is_an_error(world, a, b):
    world.allow()
    a.put(secret(a.domain, world.shared_domain))
    a.synced(body=tls(a.domain))
    b.synced(body=spec(world.shared_domain))
    a.patrol()
    assert ("tls", "shared-host") in a.found()


def test_a_certificate_for_a_name_that_another_owner_serves_is_refused(world, a, b):
    world.allow()
    b.synced(body=spec(world.shared_domain))
    a.put(secret(a.domain, world.shared_domain))
    a.synced(body=tls(a.domain))
    assert (a.sync("secret", "tls").reason, a.copy_of("secret", "tls")) == ("HostTaken", None)


def test_the_patrol_says_what_is_amiss_with_a_backend_and_tells_the_tenant(world, a):
    world.allow()
    faults = {
        "port": "Service web has no port nosuch",
        "idle": "Service idle has no ready endpoint",
        "other": f"has no certificate for other.{a.domain}",
        "soon": "Secret soon expires at",
        "late": "Secret late expired at",
        "opaque": "lacks Secret opaque",
    }
    a.put(service(), endpoint_slice("10.244.7.10"), service("idle"), secret(a.domain, name="other"))
    for name, days in (("soon", 3), ("late", -1)):
        a.put(secret(f"{name}.{a.domain}", name=name, days=days))
    a.put({**secret(f"opaque.{a.domain}", name="opaque"), "type": "Opaque"})
    targets = {"port": ("web", {"name": "nosuch"}), "idle": ("idle", {"number": 80})}
    for name in faults:
        body = spec(f"{name}.{a.domain}") if name in targets else tls(f"{name}.{a.domain}", name)
        if name in targets:
            target = dict(zip(("name", "port"), targets[name], strict=True))
            body["rules"][0]["http"]["paths"][0]["backend"] = {"service": target}
        a.synced(name, body)
    a.patrol()
    for name, fault in faults.items():
        assert fault in a.findings()["backend", f"ingress/{name}"].message
        assert fault in "".join(a.events(a.get(name)).values())
    assert world.fleet.invoke("tenants", "status").stdout.count("tenants  backend") == 6


def test_switching_copying_off_deletes_nothing_and_offboarding_everything(world, a, b, shop):
    a.patrol()
    same_redis = {"redis_prefix": world.fleet.settings.redis_prefix}
    world.configure(fleet=same_redis)
    for _ in "123":
        a.patrol()
    assert a.found() == {(name, "stray") for name in BACKENDS.values()}
    kept = world.host.create(SECRETS, {"metadata": {"name": "own", "namespace": a.place()}})
    fleet = world.configure(clusters=[b.settings()])
    result = fleet.invoke("tenants", "offboard", a.name, "--yes", "-o", "json")
    assert len(json.loads(result.stdout)["deleted"]) == 4
    assert (a.copy(), copied(a), a.copy_of("secret", "own")) == (None, set(), kept)


def cluster(name, *cidrs, **more):
    return {"name": name, "kubeconfig": "k", "endpoint_cidrs": [*cidrs], **more}


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ({"clusters": [cluster("a", "10.1.0.0/16"), cluster("b", "10.1.2.0/24")]}, "overlap"),
        (
            {"clusters": [cluster("a", "::/0", allow_shared_cidrs=True), cluster("b", "fd00::/8")]},
            "overlap",
        ),
        ({"virtual_clusters": True, "defaults": {"endpoint_cidrs": "10.0.0.0/8"}}, "overlap"),
        ({"clusters": [cluster("a", "10.1.2.3/16")]}, "host bits"),
        ({"defaults": {"gateways": ["edge"]}}, "NAMESPACE/NAME"),
        ({"defaults": {"class_map": {"nginx": "No Class"}}}, "IngressClass"),
    ],
)
def test_unsafe_settings_are_refused(section, complaint):
    with pytest.raises(BadInput, match=complaint):
        read_settings({"tenants": section})


def test_ranges_may_be_shared_by_those_who_say_so():
    clusters = [cluster(name, "10.1.0.0/16", allow_shared_cidrs=True) for name in "ab"]
    settings = read_settings({"tenants": {"clusters": [*clusters, cluster("c", "fd00::/8")]}})
    assert len(settings.tenants.policies()) == 3


def test_a_tenants_roles_follow_its_own_policy(world, a, b):
    def granted(*args):
        result = fleet.invoke("rbac", "kube-system/kubetend", "-o", "json", "--tenant", *args)
        return {
            r for each in json.loads(result.stdout)["items"][0]["rules"] for r in each["resources"]
        }

    fleet = world.configure(clusters=[a.settings(), b.settings(copy_certificates=True)])
    least = {"namespaces", "events", "ingresses", "ingresses/status"}
    assert (granted(a.name), granted(b.name), granted()) == (least, *[least | {"secrets"}] * 2)
    assert fleet.invoke("rbac", "a/b", "--tenant", "nobody").exit_code == 2
