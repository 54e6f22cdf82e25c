"""The host never serves a site more openly than its tenant asked."""

import json

import pytest

from tasks.runtime.values.objects import INGRESSES, NAMESPACES, annotations_of, labels_of
from tasks.tenants import names
from tasks.tenants.mirrors.kinds import INGRESS
from tasks.tenants.tasks import PATROL
from tests.support.waiting import eventually
from tests.tasks.tenants.objects import (
    ADDRESS,
    AUTH,
    backed_by,
    copy_of,
    ingress,
    route,
    spec,
    tenant,
)
from tests.tasks.tenants.world import put, record_requests, token_with, writes

LEGACY = names.LEGACY_CLASS
SOLVER = {"acme.cert-manager.io/http01-solver": "true"}
CHALLENGE = "/.well-known/acme-challenge/token"


@pytest.mark.parametrize(
    ("named", "legacy", "policy", "expected"),
    [
        (None, "internal", {"classes": ["internal"]}, "internal"),
        (None, "internal", {}, "ClassNotAllowed"),
        ("edge", "internal", {"classes": ["edge", "internal"]}, "ClassNotAllowed"),
        (None, None, {"default_class": "internal"}, "internal"),
        ("nginx", None, {"class_map": {"nginx": "internal"}}, "internal"),
        (None, "nginx", {"class_map": {"nginx": "internal"}}, "internal"),
        ("internal", None, {"class_map": {"nginx": "internal"}}, "ClassNotAllowed"),
        (None, None, {}, None),
    ],
)
def test_the_class_is_the_one_that_was_asked_for(named, legacy, policy, expected):
    body = spec("acme.example", **({"ingressClassName": named} if named else {}))
    original, owner = ingress(body, annotations=legacy and {LEGACY: legacy}), tenant(**policy)
    refusal = INGRESS.refusal(owner, original)
    chosen = refusal.reason if refusal else copy_of(original, owner)["spec"].get("ingressClassName")
    assert chosen == expected


def test_an_allowed_class_annotation_takes_the_copy_out_of_the_default_class():
    owner = tenant(classes=["internal"], extra_annotations=[LEGACY])
    public = {**copy_of(ingress()), "spec": spec("acme.example", ingressClassName="public")}
    copy = copy_of(ingress(annotations={LEGACY: "internal"}), owner, public)
    assert (annotations_of(copy)[LEGACY], copy["spec"]) == ("internal", spec("acme.example"))


@pytest.mark.parametrize(
    ("key", "refused"),
    [
        (AUTH, True),
        ("nginx.ingress.kubernetes.io/auth-tls-verify-client", True),
        ("nginx.ingress.kubernetes.io/enable-modsecurity", True),
        ("nginx.org/location-snippets", True),
        ("traefik.ingress.kubernetes.io/router.middlewares", True),
        ("traefik.ingress.kubernetes.io/router.entrypoints", True),
        ("alb.ingress.kubernetes.io/inbound-cidrs", True),
        ("ingress.kubernetes.io/whitelist-source-range", True),
        ("haproxy.org/allow-list", True),
        ("konghq.com/plugins", True),
        ("example.com/gate-keeper", True),
        ("nginx.ingress.kubernetes.io/whitelist-source-range", False),  # it is copied
        ("example.com/author", False),
    ],
)
def test_dropping_an_access_annotation_refuses_the_ingress(key, refused):
    owner = tenant(access_annotations=["example.com/gate-*"], opaque_prefixes=["konghq.com"])
    refusal = INGRESS.refusal(owner, ingress(annotations={key: "x"}))
    assert (refusal and refusal.reason) == ("AccessAnnotationNotAllowed" if refused else None)


def test_tracking_labels_and_unlisted_ones_stay_behind():
    labels = {"shard": "x", "app": "x", "argocd.argoproj.io/instance": "x"}
    older = copy_of(ingress())
    labels_of(older).update(labels)
    for policy, expected in (({}, {"shard", "app"}), ({"labels": ["ap*"]}, {"app"})):
        copy = copy_of(ingress(labels=labels), tenant(**policy), older)
        assert labels_of(copy).keys() & labels.keys() == expected


def test_a_copy_that_the_release_made_is_taken_up_unchanged(world, a):
    world.configure(clusters=[a.settings(classes=["edge"])], check_backends=False)
    a.synced(body=spec(a.domain, ingressClassName="edge"))
    released = a.bend(metadata={"annotations": {names.NAMED_CLASS: None}})
    assert all(
        key.startswith((names.TENANCY, names.CLUSTER_UID)) for key in annotations_of(released)
    )
    a.down()
    a.patrol()
    assert (a.copy(), a.found()) == (released, set())


def test_a_class_that_is_no_longer_named_leaves_the_copy(world, a):
    world.add_class("example.com/edge", default=True)
    world.configure(clusters=[a.settings(classes=["edge", world.id])])
    a.synced(body=spec(a.domain, ingressClassName="edge"))
    a.edit(spec={"ingressClassName": None})
    a.patrol()
    assert a.copy()["spec"] == spec(a.domain, ingressClassName=world.id)


def test_the_address_of_a_class_that_the_tenant_serves_itself_is_not_fought_over(a):
    a.add(body=spec(a.domain, ingressClassName="own"))
    a.patrol()
    served = a.kube.patch(INGRESSES, a.get(), {"status": ADDRESS}, subresource="status")
    a.down()
    a.patrol()
    assert a.get() == served


@pytest.mark.parametrize("resource", names.ROUTES, ids=lambda each: each.kind)
def test_a_host_route_holds_its_names(world, a, namespace, gateway_api, resource):
    body = {"hostnames": [f"*.{a.domain}"], "rules": [{"backendRefs": [{"name": "x", "port": 1}]}]}
    world.host.create(
        resource, {"metadata": {"name": "portal", "namespace": namespace}, "spec": body}
    )
    a.add(body=spec(f"deep.portal.{a.domain}"))
    assert f"{resource.kind} {namespace}/portal" in a.down().message
    assert (a.notice().partition(":")[0], namespace in a.notice()) == ("HostTaken", False)


def test_a_host_route_with_no_names_holds_its_listeners(world, a, namespace, gateway_api):
    listener = {"name": "web", "port": 80, "protocol": "HTTP", "hostname": f"web.{a.domain}"}
    body = {"gatewayClassName": "none", "listeners": [listener]}
    metadata = {"name": "edge", "namespace": namespace}
    world.host.create(names.GATEWAYS, {"metadata": metadata, "spec": body})
    put(world.host, route(gateway=f"{namespace}/edge"), namespace)
    a.add()
    assert a.down().reason == "HostTaken"


def test_what_may_not_be_read_is_said_or_stops_the_pass(world, a, sandbox, tmp_path, gateway_api):
    groups = ["", INGRESSES.group]
    token = token_with(
        world.host, world.id, [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]
    )
    limited = {"kubeconfig": str(sandbox.api.write_kubeconfig(tmp_path / "host", token=token))}
    world.configure(fleet=limited)
    a.add()
    eventually(lambda: a.down().verdict == "done")
    world.fleet.run(PATROL, "*")
    assert a.findings().keys() >= {("unchecked", "check/routes"), ("unchecked", "check/endpoints")}
    world.configure(fleet=limited, check_routes=True)
    a.add("second")
    assert (a.down("second").verdict, a.copy("second")) == ("failed", None)


def test_joined_backend_names_belong_to_the_first_owner(world, a, b):
    a.name, b.name = world.id, f"{world.id}-eu"
    world.configure(check_backends=False)
    a.add(body=backed_by("shop-web", a.domain), namespace="eu")
    b.add(body=backed_by("web", b.domain), namespace="shop")
    assert a.down(namespace="eu").verdict == "done"
    assert (b.down(namespace="shop").reason, b.copy(namespace="shop")) == ("BackendNameTaken", None)

    # The release let both through.
    b.kube.patch(
        INGRESSES, b.kube.get(INGRESSES, "shop", "web"), {"spec": backed_by("x", b.domain)}
    )
    b.down(namespace="shop")
    for kube, place in ((b.kube, "shop"), (world.host, b.place("shop"))):
        kube.patch(
            INGRESSES, kube.get(INGRESSES, place, "web"), {"spec": backed_by("web", b.domain)}
        )
    a.patrol()
    assert a.found() == {("web", "shared-host")}


def test_a_patrol_reports_a_name_that_the_host_takes_later(world, a, namespace):
    world.configure(clusters=[a.settings()], check_backends=False)
    a.synced()
    theirs = put(world.host, ingress(spec(f"web.{a.domain}")), namespace)
    a.patrol()
    world.host.delete(INGRESSES, theirs)
    assert a.found() == {("web", "shared-host")}


def test_offboarding_is_not_done_while_a_kind_cannot_be_listed(world, a, b, sandbox, tmp_path):
    a.synced()
    resources = ["ingresses", "namespaces", "configmaps"]
    rule = {"apiGroups": ["", INGRESSES.group], "resources": resources, "verbs": ["*"]}
    token = token_with(world.host, world.id, [rule])
    limited = {"kubeconfig": str(sandbox.api.write_kubeconfig(tmp_path / "host", token=token))}
    fleet = world.configure(fleet=limited, clusters=[b.settings()])
    eventually(lambda: fleet.invoke("tenants", "offboard", a.name, "--yes") and not a.copy())
    result = fleet.invoke("tenants", "offboard", a.name, "--yes")
    assert (result.exit_code, "secrets" in result.stderr) == (1, True)


def test_only_a_solver_in_the_tenants_own_namespace_is_no_rival(world, a):
    a.synced("first")
    elsewhere = f"{a.name}-lookalike"
    world.host.create(NAMESPACES, {"metadata": {"name": elsewhere}})
    for name, place in (("near", a.place()), ("far", elsewhere)):
        metadata = {"name": "solver", "namespace": place, "labels": SOLVER}
        body = spec(f"{name}.{a.domain}", path=CHALLENGE)
        world.host.create(INGRESSES, {"metadata": metadata, "spec": body})
        a.add(name)
    assert (a.down("near").verdict, a.down("far").reason) == ("done", "HostTaken")


def test_the_hosts_challenge_path_is_kept_and_the_tenants_own_is_not(a):
    def paths(obj):
        return [path["path"] for path in obj["spec"]["rules"][0]["http"]["paths"]]

    def with_paths(*wanted):
        each = (spec(a.domain, path=path)["rules"][0]["http"]["paths"][0] for path in wanted)
        return {"rules": [{"host": a.domain, "http": {"paths": [*each]}}]}

    a.synced(body=with_paths("/", f"{CHALLENGE}-own"))
    edited = a.bend(spec=with_paths("/", f"{CHALLENGE}-own", CHALLENGE))
    a.down()
    assert a.copy() == edited
    a.edit(spec=with_paths("/new"))
    a.down()
    assert paths(a.copy()) == [CHALLENGE, "/new"]


def test_a_fight_over_a_key_is_slowed_and_shown_but_a_spec_is_repaired(a):
    key = "field.cattle.io/publicEndpoints"
    a.synced()
    verdicts = []
    for _ in range(4):
        a.bend(metadata={"annotations": {key: "[]"}})
        verdicts.append(a.down().verdict)
    assert verdicts == ["done", "done", "done", "wait"]
    assert key in a.findings()["contested", "ingress/web"].message
    a.bend(spec=spec(f"bent.{a.domain}"))
    a.down()
    assert (a.copy()["spec"], a.findings()) == (a.get()["spec"], {})


def test_the_quota_refuses_new_copies_only(world, a, monkeypatch):
    world.configure(clusters=[a.settings(max_objects=2)], check_backends=False)
    for name in "xy":
        a.synced(name)
    a.add("z")
    a.patrol()
    assert (a.copies().keys(), a.notice(name="z")[:13]) == ({"x", "y"}, "QuotaExceeded")
    sent = record_requests(monkeypatch, world.fleet.runtime.kube)
    assert (a.patrol().message, writes(sent)) == ("3 Ingresses, 0 queued, 0 deleted", [])
    a.remove("x", watched=True)
    a.down("x")
    a.patrol()
    assert (a.copies().keys(), a.notice(name="z")) == ({"y", "z"}, "")


def test_a_dry_run_lists_dropped_annotations_and_still_exits_0(world, a):
    a.synced(annotations={"example.com/colour": "red"})
    result = world.fleet.invoke("tenants", "patrol", a.name, "--dry-run", "-o", "json")
    found = {each["kind"]: each for each in json.loads(result.stdout)["tenants"][0]["findings"]}
    assert (result.exit_code, "example.com/colour" in found["dropped"]["message"]) == (0, True)
