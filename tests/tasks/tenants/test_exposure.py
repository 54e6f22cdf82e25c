"""Which annotations and paths are refused, and which siblings are withheld."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks.runtime.values.objects import annotations_of
from tasks.tenants import names
from tasks.tenants.controllers import HostClasses
from tasks.tenants.exposure import Exposure
from tasks.tenants.mirrors.kinds import HTTP_ROUTE, INGRESS
from tasks.tenants.names import Key
from tests.tasks.tenants.objects import (
    BACKEND,
    LOGIN,
    NGINX,
    OFFICE,
    TRAEFIK,
    copy_of,
    ingress,
    route,
    spec,
    tenant,
)

N, T = "nginx.ingress.kubernetes.io/", "traefik.ingress.kubernetes.io/"
ACCESS, ROUTING = "AccessAnnotationNotAllowed", "RoutingAnnotationNotAllowed"
CONTROLLERS = {"nginx": NGINX, "traefik": TRAEFIK, "other": "example.com/edge"}


def behind(default, **policy):
    return tenant(host_classes=HostClasses(CONTROLLERS, default), **policy)


@pytest.mark.parametrize(
    ("default", "key", "value", "listed", "expected"),
    [
        ("nginx", f"{N}whitelist-source-range", "192.0.2.0/24", False, "copied"),
        ("traefik", f"{N}whitelist-source-range", "192.0.2.0/24", False, ACCESS),
        ("traefik", f"{N}whitelist-source-range", "192.0.2.0/24", True, ACCESS),
        ("traefik", f"{N}whitelist-source-range", "0.0.0.0/0,::/0", False, "dropped"),
        ("other", f"{N}whitelist-source-range", "192.0.2.0/24", False, ACCESS),
        ("other", f"{N}whitelist-source-range", "192.0.2.0/24", True, "copied"),
        (None, f"{N}limit-rps", "5", False, ACCESS),
        ("traefik", f"{N}force-ssl-redirect", "true", False, ACCESS),
        ("traefik", f"{N}force-ssl-redirect", "true", True, "copied"),
        ("traefik", f"{N}ssl-redirect", "false", False, "dropped"),
        ("traefik", "kubernetes.io/ingress.allow-http", "false", False, ACCESS),
        ("traefik", f"{N}proxy-body-size", "8m", False, "dropped"),
        ("traefik", f"{T}router.entrypoints", "websecure", False, "copied"),
        ("traefik", f"{T}router.entrypoints", "websecure,metrics", False, ACCESS),
        ("traefik", f"{T}router.entrypoints", "office", True, "copied"),
        ("traefik", f"{T}router.middlewares", "a-b@kubernetescrd", False, ACCESS),
        ("nginx", f"{T}router.tls", "true", False, ACCESS),
        ("nginx", f"{N}rewrite-target", "/", False, ROUTING),
        ("nginx", f"{N}rewrite-target", "/", True, "copied"),
        ("traefik", f"{N}rewrite-target", "/", True, ROUTING),
        ("nginx", f"{N}canary-weight", "5", False, ROUTING),
        ("nginx", f"{N}use-regex", "true", False, ROUTING),
        ("nginx", f"{N}use-regex", "false", False, "dropped"),
        ("nginx", f"{N}permanent-redirect", "https://x.example", False, ROUTING),
        ("nginx", f"{N}affinity", "cookie", False, "copied"),
        ("nginx", f"{N}enable-rewrite-log", "true", False, "dropped"),
        ("traefik", f"{T}router.priority", "1", False, ROUTING),
        ("other", "konghq.com/strip-path", "true", False, ROUTING),
        ("other", "alb.ingress.kubernetes.io/actions.blue", "{}", False, ROUTING),
        ("other", "cert-manager.io/cluster-issuer", "public", False, "copied"),
    ],
)
def test_an_annotation_follows_the_controller(default, key, value, listed, expected):
    owner = behind(default, extra_annotations=[key] * listed)
    original = ingress(annotations={key: value})
    kept = "copied" if key in annotations_of(copy_of(original, owner)) else "dropped"
    refusal = INGRESS.refusal(owner, original)
    assert (refusal.reason if refusal else kept) == expected


def test_the_controller_is_that_of_the_copys_own_class():
    original, owner = ingress(annotations=OFFICE), behind("nginx", class_map={"nginx": "traefik"})
    mapped = ingress(spec("acme.example", ingressClassName="nginx"), annotations=OFFICE)
    assert INGRESS.refusal(owner, mapped).reason == ACCESS
    older = ingress(spec("acme.example", ingressClassName="traefik"))
    assert INGRESS.refusal(behind("nginx"), original, older).reason == ACCESS
    routed = route("acme.example")
    routed["metadata"]["annotations"] = OFFICE
    owner = behind("nginx", gateways=["infra/edge"], extra_annotations=[*OFFICE])
    assert HTTP_ROUTE.refusal(owner, routed).reason == ACCESS


def test_the_newest_default_class_counts():
    def made(name, year, default="true"):
        marks = {"ingressclass.kubernetes.io/is-default-class": default}
        metadata = {"name": name, "creationTimestamp": year, "annotations": marks}
        return {"metadata": metadata, "spec": {}}

    found = [made("c", "2021"), made("a", "2020"), made("b", "2021"), made("d", "2022", "no")]
    assert HostClasses.of(found).default == "b"


@pytest.mark.parametrize(
    ("default", "policy", "expected"),
    [
        ("nginx", {"classes": ["other"]}, "ClassNotAllowed"),
        (None, {"classes": ["other"]}, "ClassNotAllowed"),
        ("nginx", {"class_map": {"nginx": "other"}}, "ClassNotAllowed"),
        ("nginx", {"classes": ["other", "nginx"]}, "nginx"),
        ("nginx", {"classes": ["other"], "default_class": "other"}, "other"),
        ("nginx", {}, None),
    ],
)
def test_the_class_of_an_ingress_that_names_none(default, policy, expected):
    owner = behind(default, **policy)
    refusal = INGRESS.refusal(owner, ingress())
    chosen = copy_of(ingress(), owner)["spec"].get("ingressClassName")
    assert (refusal.reason if refusal else chosen) == expected


@pytest.mark.parametrize("character", " \t\n\x00\x7f\x85\u2028\"'\\;#{}")
def test_special_characters_in_a_path_need_the_operators_word(character):
    path = f"/a{character}b"
    rewrite = {"type": "URLRewrite", "urlRewrite": {"path": {"replaceFullPath": path}}}
    for site, original in (
        (INGRESS, ingress(spec("acme.example", path=path))),
        (HTTP_ROUTE, route("acme.example", matches=[{"path": {"type": "Exact", "value": path}}])),
        (HTTP_ROUTE, route("acme.example", filters=[rewrite])),
    ):
        assert site.refusal(tenant(gateways=["infra/edge"]), original).reason == "PathNotAllowed"
        assert not site.refusal(tenant(gateways=["infra/edge"], allow_special_paths=True), original)


def test_a_route_that_narrows_a_match_is_more_closed_and_one_that_adds_a_rule_is_not():
    owner, staff = tenant(gateways=["infra/edge"]), [{"headers": [{"name": "a", "value": "b"}]}]
    copy, narrowed = copy_of(route("acme.example"), owner), route("acme.example", matches=staff)
    assert HTTP_ROUTE.is_more_open(owner, narrowed, copy)
    narrowed["spec"]["rules"] += copy["spec"]["rules"]
    assert not HTTP_ROUTE.is_more_open(owner, narrowed, copy)


OWNER = behind("nginx", allow_wildcards=True, allow_hostless_rules=True, allow_default_backend=True)


def at(place, annotations=None):
    """`=` before the host makes the path exact."""
    host, _, path = place.removeprefix("=").partition("/")
    body = spec(host and f"{host}.acme.example", path=f"/{path}")
    if place.startswith("="):
        body["rules"][0]["http"]["paths"][0]["pathType"] = "Exact"
    return ingress(body, annotations=annotations)


def copies_of(*originals):
    """What the host has once all passes have run."""
    exposure = Exposure(OWNER)
    for number, original in enumerate(originals):
        exposure.add_original(INGRESS, Key("acme", "default", f"n{number}"), original, None)
    accepted = [each for each in originals if not INGRESS.refusal(OWNER, each)]
    wanted = [(each, copy_of(each, OWNER)) for each in accepted]
    return [INGRESS.without(c, exposure.withheld_from(INGRESS, o, c)) for o, c in wanted]


@pytest.mark.parametrize(
    ("refused", "sibling", "withheld"),
    [
        ("a/admin", "a/", True),
        ("a/admin", "a/ad", True),
        ("a/admin", "a/admin/", True),
        ("a/admin", "=a/admin", True),
        ("a/admin", "*/", True),
        ("a/admin", "*/admin/x", True),
        ("a/admin", "/", True),
        ("*/admin", "a/", True),
        ("a/(admin|staff)", "a/shop", True),
        ("a/admin", "a/.*", True),
        ("a/admin", "=a/", False),
        ("a/admin", "a/shop", False),
        ("a/admin", "a/admin/public", False),
        ("a/", "a/public", False),
        ("a/admin", "b/", False),
        ("/admin", "a/", False),
    ],
)
def test_a_sibling_is_withheld_if_it_would_answer(refused, sibling, withheld):
    [copy] = copies_of(at(refused, LOGIN), at(sibling))
    assert (not INGRESS.paths(copy), names.WITHHELD in annotations_of(copy)) == (withheld,) * 2


def test_a_default_backend_is_a_sibling_too():
    [copy] = copies_of(at("a/admin", LOGIN), ingress({"defaultBackend": BACKEND}))
    assert copy["spec"] == {"rules": [{}]}


def test_a_refusal_that_restricts_no_more_than_the_sibling_withholds_nothing():
    for refused, sibling in ((None, None), (OFFICE, OFFICE)):
        [copy] = copies_of(at("a/admin;", refused), at("a/", sibling))
        assert INGRESS.paths(copy)


def winner(sites, host, path):
    """As the Ingress specification chooses, written apart from the code under test."""
    found = []
    for site in sites:
        for rule in site["spec"]["rules"]:
            hosts = [None, "*.acme.example", f"{host}.acme.example"]
            for entry in rule.get("http", {}).get("paths", ()) if rule.get("host") in hosts else ():
                exact = entry["pathType"] == "Exact"
                if path == entry["path"] or (
                    not exact and f"{path}/".startswith(entry["path"].rstrip("/") + "/")
                ):
                    found.append(((hosts.index(rule.get("host")), len(entry["path"]), exact), site))
    return max(found, key=lambda each: each[0])[1] if found else None


PATHS = ["/", "/x", "/x/y", "/x/y/z", "/w"]
places = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", "="]),
    st.sampled_from(["a", "a", "b", "*", ""]),
    st.sampled_from(PATHS),
)


@settings(max_examples=300)
@given(st.dictionaries(places, st.sampled_from([{}, OFFICE, LOGIN]), max_size=6))
def test_every_request_meets_its_restrictions_or_no_answer(sites):
    originals = [at(*each) for each in sites.items()]
    copies = copies_of(*originals)
    for host in "ab":
        for path in PATHS:
            if (asked := winner(originals, host, path)) and (got := winner(copies, host, path)):
                assert annotations_of(asked).items() <= annotations_of(got).items()
