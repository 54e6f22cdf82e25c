"""Real requests through a real traefik, to two tenants' pods."""

import base64
import signal
import ssl
from contextlib import suppress

import psutil

from tasks.runtime import pause
from tasks.runtime.values.objects import SECRETS, dig
from tasks.tenants import names
from tasks.tenants.permissions import in_tenant
from tasks.tenants.tasks import SYSTEM
from tests.support.certificates import CA
from tests.support.waiting import eventually
from tests.tasks.tenants.objects import (
    AUTH,
    backed_by,
    endpoint_slice,
    ingress,
    route,
    secret,
    service,
    spec,
    tls,
)
from tests.tasks.tenants.world import put, rules_of, token_with
from workers.sandbox.edge import ADDRESS


def answer(edge, host, *, secure=False):
    with suppress(ssl.SSLError):
        reply = edge.get(host, trust=CA.cert_pem.bytes() if secure else None)
        return reply.text if reply.status == 200 else reply.status
    return "another certificate"


def answers(edge, side):
    """By Ingress and by HTTPRoute, over HTTP and HTTPS."""
    hosts = (side.domain, f"route.{side.domain}")
    return {answer(edge, host, secure=secure) for host in hosts for secure in (False, True)}


def served_certificate(edge, host):
    with suppress(ssl.SSLError):
        return edge.get(host, trust=CA.cert_pem.bytes()).certificate


def certificate_in(key_pair):
    return ssl.PEM_cert_to_DER_cert(base64.b64decode(key_pair["data"]["tls.crt"]).decode())


def open_shop(side, address, gateway):
    side.put(service(), endpoint_slice(address), secret(side.domain), ingress(tls(side.domain)))
    side.put(route(f"route.{side.domain}", gateway=gateway))


def test_traffic_follows_its_tenant_and_outlives_every_fault(
    world, a, b, edge, sandbox, own_redis, namespace, tmp_path
):
    gateway = f"{namespace}/edge"
    settings = world.allow(gateways=[gateway]).settings
    token = token_with(
        world.host, world.id, rules_of([*SYSTEM.permissions(settings), pause.PERMISSION])
    )
    for side in (a, b):
        needed = in_tenant(settings.tenants.policies_of(side.name))
        side.lead_to(token=token_with(side.kube, world.id, rules_of(needed)))
    kubeconfig = sandbox.api.write_kubeconfig(tmp_path / "host", token=token)
    shared = {"redis_url": own_redis.url, "kubeconfig": str(kubeconfig)}
    shared["worker"] = {"concurrency": 4, "lease": 5}
    fleet = world.allow(shared, gateways=[gateway]).start()

    open_shop(a, "10.244.7.10", gateway)
    open_shop(b, "10.244.8.10", gateway)
    eventually(lambda: (answers(edge, a), answers(edge, b)) == ({"a"}, {"b"}))
    eventually(lambda: a.get()["status"] == {"loadBalancer": {"ingress": [{"ip": ADDRESS}]}})
    [parent] = eventually(lambda: dig(a.original("httproute"), "status", "parents"))
    assert ("Accepted", "True") in [(c["type"], c["status"]) for c in parent["conditions"]]

    renewed = secret(a.domain)
    a.put(endpoint_slice("10.244.7.11"), renewed)
    eventually(lambda: answers(edge, a) == {"a, moved"})
    eventually(lambda: served_certificate(edge, a.domain) == certificate_in(renewed))

    # All at once: a hangs, the worker dies and Redis forgets. b's change shows the fleet is back.
    [worker] = fleet.processes.named("worker")
    a.server.process.send_signal(signal.SIGSTOP)
    try:
        for process in [*psutil.Process(worker.pid).children(recursive=True), worker]:
            process.kill()
        own_redis.client.flushall()
        renewed = secret(b.domain)
        b.put(renewed)
        worker.start()

        def is_back():
            assert (answers(edge, a), answers(edge, b)) == ({"a, moved"}, {"b"})
            return served_certificate(edge, b.domain) == certificate_in(renewed)

        eventually(is_back, every=0.2)
    finally:
        a.server.process.send_signal(signal.SIGCONT)
    a.put(endpoint_slice("10.244.7.12"))
    eventually(lambda: answers(edge, a) == {"a, moved again"})
    eventually(lambda: fleet.invoke("tenants", "patrol", "--dry-run").exit_code == 0, every=0.5)

    a.remove()
    a.kube.delete(names.HTTP_ROUTES, a.original("httproute"))
    eventually(lambda: answers(edge, a) == {404, "another certificate"})
    left = (("service", "web"), ("endpointslice", "web-1"), ("secret", "tls"))
    eventually(lambda: not any(a.copy_of(*each) for each in left))
    assert answers(edge, b) == {"b"}
    logged = "".join(process.output() for process in fleet.processes.members)
    assert not any(text in logged for text in ("PRIVATE KEY", renewed["data"]["tls.key"][80:120]))


def test_a_tenant_gets_no_other_traffic_backend_or_secret(world, a, b, edge, namespace):
    a.name, b.name = world.id, f"{world.id}-eu"
    gateway, shared = f"{namespace}/edge", world.shared_domain
    world.allow(gateways=[gateway], allow_wildcards=True)
    open_shop(b, "10.244.8.10", gateway)
    b.put(secret(shared, name="shared"), ingress(tls(shared, "shared"), name="shared"))
    b.put(route(f"route.{shared}", gateway=gateway, name="shared"))
    b.patrol()
    hosts_own = [service(), endpoint_slice("10.244.0.10"), secret(f"stolen.{a.domain}", name="x")]
    for each in (*hosts_own, route(f"portal.{a.domain}", gateway=gateway)):
        put(world.host, each, namespace)
    eventually(lambda: answers(edge, b) == {"b"} and answer(edge, shared, secure=True) == "b")
    before = [served_certificate(edge, host) for host in (b.domain, shared)]

    def site(name, backend="web", **metadata):
        return ingress(backed_by(backend, f"{name}.{a.domain}"), name=name, **metadata)

    a.put(service(), endpoint_slice("10.244.7.10"), site("portal"))
    # Other owners' names, by rule, by route, by wildcard and by certificate.
    for number, host in enumerate((b.domain, shared, f"route.{shared}", f"*.{shared}")):
        a.put(
            ingress(spec(host), name=f"n{number}"), route(host, gateway=gateway, name=f"n{number}")
        )
    for name, options in enumerate(([b.domain], [shared], [])):
        host, name = f"c{name}.{a.domain}", f"c{name}"
        common = None if options else f"x y,{b.domain}"
        a.put(secret(host, *options, name=name, common_name=common))
        a.put(ingress(tls(host, name), name=name))
    # Backends outside its range, by address, by name and by reference.
    a.put(
        service("out"), endpoint_slice("10.244.8.10", "10.244.0.10", of="out"), site("out", "out")
    )
    a.put(service("ext", type="ExternalName", externalName="pod.invalid"), site("ext", "ext"))
    a.put(route(f"ref.{a.domain}", gateway=gateway, name="ref", backend={"namespace": namespace}))
    a.put(site("login", annotations={AUTH: "basic"}))
    # The joined name of b's backend, and b's host namespace.
    twin = [service("default-web"), endpoint_slice("10.244.7.10", of="default-web")]
    a.put(*twin, site("twin", "default-web"), namespace="eu")
    a.put(service(), endpoint_slice("10.244.7.10", name="mine"), site("in"), namespace="eu-default")
    # A host Secret of that name exists, in another namespace.
    a.put(ingress(tls(f"stolen.{a.domain}", "x"), name="stolen"))
    a.patrol()
    a.put(site("last"))
    a.down("last")
    eventually(lambda: answer(edge, f"last.{a.domain}") == "a")

    assert answers(edge, b) == {answer(edge, shared), answer(edge, f"route.{shared}")} == {"b"}
    assert [served_certificate(edge, host) for host in (b.domain, shared)] == before
    assert answer(edge, f"portal.{a.domain}") == "the host's own"
    for name in ("out", "ext", "ref", "login", "twin", "in"):
        assert answer(edge, f"{name}.{a.domain}") in (404, 503), name
    assert served_certificate(edge, f"stolen.{a.domain}") != certificate_in(hosts_own[-1])
    assert list(world.host.list(SECRETS, a.place())) == []
    assert not list(a.kube.list(SECRETS, fields="metadata.name=x"))
