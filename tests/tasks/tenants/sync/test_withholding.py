"""What a tenant restricts is served with that restriction, or not at all. traefik is the judge."""

from contextlib import suppress

import pytest

from tasks.runtime.errors import Invalid
from tasks.runtime.values.objects import INGRESSES, Resource, annotations_of
from tasks.tenants import names
from tasks.tenants.mirrors.kinds import INGRESS
from tests.support.certificates import CA
from tests.support.waiting import eventually
from tests.tasks.tenants.objects import (
    ADDRESS,
    AUTH,
    EXTENSION,
    LOGIN,
    NGINX,
    OFFICE,
    TRAEFIK,
    endpoint_slice,
    ingress,
    route,
    secret,
    service,
    spec,
    tls,
)
from tests.tasks.tenants.world import record_requests, unguarded, writes

ADMISSION = "admissionregistration.k8s.io"
POLICIES = Resource(
    ADMISSION, "v1", "validatingadmissionpolicies", "ValidatingAdmissionPolicy", False
)
BINDINGS = Resource(
    ADMISSION, "v1", "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding", False
)
REGEX = "nginx.ingress.kubernetes.io/use-regex"
ENTRY_POINTS = "traefik.ingress.kubernetes.io/router.entrypoints"


def under(path):
    return [{"path": {"type": "PathPrefix", "value": path}}]


def served(side, name):
    copy = side.copy(name)
    return sorted(str(path).replace(side.domain, "") for path in INGRESS.paths(copy))


def test_no_request_gets_past_what_the_tenant_asked(world, a, edge, own_redis, namespace):
    gateway = f"{namespace}/edge"
    world.add_class(TRAEFIK, default=True)
    fleet = world.allow({"redis_url": own_redis.url}, gateways=[gateway])

    def site(name, host=None, path="/", **annotations):
        body = spec(f"{host or name}.{a.domain}", path=path)
        return ingress(body, name=name, annotations=annotations)

    def routed(name, host=None, **rule):
        return route(f"{host or name}.{a.domain}", gateway=gateway, name=name, **rule)

    def status(place):
        host, _, path = place.partition("/")
        return edge.get(f"{host}.{a.domain}", f"/{path}").status

    def expect(code, *places):
        eventually(lambda: {p: status(p) for p in places} == dict.fromkeys(places, code))

    # The last release copied an address range that traefik does not read.
    a.put(service(), endpoint_slice("10.244.7.10"), site("office"))
    a.patrol()
    a.edit("office", metadata={"annotations": OFFICE})
    a.bend("office", metadata={"annotations": OFFICE | {names.COPIED_KEYS: ",".join(OFFICE)}})
    expect(200, "office")
    fleet.start()
    expect(404, "office")

    plain = [site(name) for name in ("edit", "moved", "typo", "blog", "mixed")]
    both = ingress(spec(f"one.{a.domain}", f"two.{a.domain}"), name="both")
    split = routed("api")
    split["spec"]["rules"].append({**split["spec"]["rules"][0], "matches": under("/docs")})
    a.put(*plain, both, split, routed("filtered"), site("public", "blog", "/admin/public"))
    hosts = ("edit", "moved", "typo", "blog/admin", "mixed/admin", "one/admin", "api/admin")
    expect(200, *hosts, "filtered")

    a.put(site("edit", **LOGIN), site("blog-admin", "blog", "/admin", **LOGIN))
    a.edit("moved", spec={"ingressClassName": "internal"})
    a.edit("typo", spec=spec("bank.example"))
    a.put(site("one-admin", "one", "/admin", **LOGIN), namespace="other")
    a.put(routed("filtered", filters=[EXTENSION]))
    for host in ("mixed", "api"):
        a.put(routed(f"{host}-admin", host, matches=under("/admin"), filters=[EXTENSION]))
    secure = f"secure.{a.domain}"
    a.put(
        secret(secure), ingress(tls(secure), name="secure", annotations={ENTRY_POINTS: "websecure"})
    )
    expect(404, *{*hosts} - {"typo"}, "filtered")
    eventually(lambda: a.copy_of("secret", "tls"))
    eventually(lambda: edge.get(secure, trust=CA.cert_pem.bytes()).status == 200)
    expect(404, "secure")
    expect(200, "typo", "two", "api/docs", "blog/admin/public")

    eventually(lambda: "Ingress default/blog-admin" in a.notice(name="blog"))
    eventually(lambda: a.get("edit")["status"] == {"loadBalancer": {}})
    eventually(lambda: fleet.invoke("tenants", "status").stdout.count("tenants  withheld") == 8)
    assert fleet.invoke("tenants", "status").exit_code == 1
    assert "exposed" not in {code for code, _ in a.findings()}

    # With no patrol due, each returns as soon as its cause has gone.
    a.edit("edit", metadata={"annotations": {AUTH: None}})
    a.edit("moved", spec={"ingressClassName": None})
    a.remove("blog-admin")
    a.put(routed("api-admin", "api", matches=under("/admin"), filters=[]))
    a.put(routed("filtered", filters=[]))
    expect(200, "edit", "moved", "blog/admin", "api/other", "filtered")
    eventually(lambda: a.notice(name="blog") == "")
    expect(404, "one/admin", "mixed/admin", "office")


def test_a_withheld_copy_keeps_its_name_and_then_nothing_is_written(world, a, b, monkeypatch):
    a.synced(body=spec(world.shared_domain))
    a.bend(status=ADDRESS)
    a.up()
    a.synced("site", spec(world.shared_domain, path="/site"))
    a.edit(metadata={"annotations": LOGIN})
    a.down()
    assert (served(a, "web"), a.get()["status"]) == ([], {"loadBalancer": {}})
    assert (AUTH in a.notice(), "older version is withheld" in a.notice()) == (True, True)
    assert a.findings()["withheld", "ingress/web"].severity == "error"
    a.add("admin", spec(world.shared_domain, path="/site/admin"), annotations=LOGIN)
    a.down("admin")
    assert f"{world.shared_domain}/site/admin" in a.events(a.get("site"))["PathWithheld"]
    a.patrol()
    sent = record_requests(monkeypatch, world.fleet.runtime.kube)
    assert (a.patrol().message, writes(sent)) == ("3 Ingresses, 0 queued, 0 deleted", [])
    b.add(body=spec(world.shared_domain))
    assert b.down().reason == "HostTaken"


def test_the_patrol_alone_closes_a_sibling_and_a_dry_run_says_so_first(world, a):
    copy = a.synced(body=spec(a.domain))
    a.add("admin", spec(a.domain, path="/admin"), annotations=LOGIN)
    shown = world.fleet.invoke("tenants", "patrol", a.name, "--dry-run")
    assert (shown.exit_code, a.copy()) == (1, copy)
    assert all(
        f"{kind}  ingress/{a.place()}/web" in shown.stdout for kind in ("exposed", "withheld")
    )
    a.patrol()
    assert served(a, "web") == []
    a.remove("admin")
    world.configure()  # and Redis has forgotten who waits
    a.patrol()
    assert (served(a, "web"), a.notice()) == (["/"], "")


def test_a_restricted_path_is_copied_before_its_open_sibling(world, a):
    world.add_class(NGINX, default=True)
    a.add(body=spec(a.domain))
    a.add("admin", spec(a.domain, path="/admin"), annotations=OFFICE)
    assert (unguarded(world.fleet.runtime, a.key()), a.copy()) == ("wait", None)
    world.fleet.drain()
    assert (served(a, "web"), served(a, "admin")) == (["/"], ["/admin"])

    # Neither an edit on its way nor a refused typo opens anything, so nothing goes down.
    copy = a.copy()
    a.edit("admin", metadata={"annotations": dict.fromkeys(OFFICE, "192.0.2.0/25")})
    world.state.note_exposed(a.name)
    a.down()
    a.down("admin")
    a.edit("admin", metadata={"annotations": {REGEX: "true"}})
    assert a.down("admin").reason == "RoutingAnnotationNotAllowed"
    a.edit("admin", spec=spec(a.domain, path="/admin;x"), metadata={"annotations": {REGEX: None}})
    assert a.down("admin").reason == "PathNotAllowed"
    a.patrol()
    assert (a.copy(), served(a, "admin")) == (copy, ["/admin"])


@pytest.mark.parametrize("survived", range(3))
def test_a_kill_between_any_two_writes_opens_nothing(world, a, monkeypatch, survived):
    world.add_class(NGINX, default=True)
    a.synced("admin", spec(a.domain, path="/staff/admin"), annotations=OFFICE)
    a.synced("staff", spec(a.domain, path="/staff"), annotations=OFFICE)
    a.synced("root", spec(a.domain))
    a.edit("admin", metadata={"annotations": LOGIN})

    def die(method, _path):
        if method != "GET" and len(writes(sent)) == survived:
            raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        sent = record_requests(patch, world.fleet.runtime.kube, die)
        unguarded(world.fleet.runtime, a.key("admin"))
    order = ["root", "staff", "admin"]
    assert [name for name in order if served(a, name)] == order[survived:]
    world.configure()
    a.down("root")
    assert [name for name in order if served(a, name)] == order[survived:] or not survived
    a.patrol()
    assert not any(served(a, name) for name in order)


def test_a_copy_that_the_host_will_not_update_is_deleted(world, a):
    world.add_class(NGINX, default=True)
    a.synced(body=spec(a.domain))
    a.synced("admin", spec(a.domain, path="/admin"))
    kinds = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["ingresses"]}
    rule = {"expression": f"object.metadata.namespace != '{a.place()}'"}
    constraints = {"resourceRules": [{**kinds, "operations": ["CREATE", "UPDATE"]}]}
    for resource, body in (
        (POLICIES, {"matchConstraints": constraints, "validations": [rule]}),
        (BINDINGS, {"policyName": world.id, "validationActions": ["Deny"]}),
    ):
        world.add(resource, {"metadata": {"name": world.id}, "spec": body})

    def is_rejected():
        with suppress(Invalid):
            return not world.host.patch(INGRESSES, a.copy(), {"spec": {}}, dry_run=True)
        return True

    eventually(is_rejected)
    a.edit("admin", metadata={"annotations": OFFICE})
    assert (a.down("admin").reason, a.copies()) == ("RejectedByHost", {})


def test_the_copy_of_an_earlier_ingress_does_not_wait_for_the_patrol(a):
    a.synced()
    a.remove()
    a.add(annotations=LOGIN)
    assert (a.down().reason, served(a, "web")) == ("StaleCopy", [])


def test_a_service_that_gains_a_middleware_leaves_the_host(world, a):
    world.allow()
    guarded = service()
    a.put(guarded, endpoint_slice("10.244.7.10"))
    a.synced()
    guarded["metadata"]["annotations"] = {"traefik.ingress.kubernetes.io/service.middlewares": "x"}
    a.put(guarded)
    assert (a.sync("service").reason, a.copy_of("service")) == ("AccessAnnotationNotAllowed", None)


def test_a_class_that_changes_its_controller_is_judged_again(world, a):
    made = world.add_class(NGINX, default=True)
    assert OFFICE.items() <= annotations_of(a.synced(annotations=OFFICE)).items()
    world.host.delete(names.INGRESS_CLASSES, made)
    world.notify(world.watches()[-1], "ADDED", world.add_class(TRAEFIK))
    assert served(a, "web") == []


def test_naming_no_class_does_not_reach_the_default(world, a):
    world.add_class(TRAEFIK, default=True)
    a.synced("released")
    world.configure(clusters=[a.settings(classes=["internal"])])
    a.add()
    a.patrol()
    assert (a.copy(), served(a, "released")) == (None, [])
    assert "default class is not allowed" in a.notice()
    world.configure(clusters=[a.settings(classes=["internal"], default_class="internal")])
    a.patrol()
    assert {a.copy(n)["spec"]["ingressClassName"] for n in ("web", "released")} == {"internal"}


def test_an_operators_typo_in_the_class_map_takes_nothing_down(world, a):
    world.configure(clusters=[a.settings(class_map={"nginx": "public"})])
    copy = a.synced(body=spec(a.domain, ingressClassName="nginx"))
    world.configure(clusters=[a.settings(class_map={"ngnix": "public"})])
    assert (a.down().reason, a.copy()) == ("ClassNotAllowed", copy)
