"""`gateway compare`, and `gateway trace` through Ingresses, on files."""

import json
import random
from itertools import product

import pytest
import yaml

from tests.support.certificates import pair
from tests.support.fleet import invoke
from tests.tasks.gateway.compare.manifests import (
    HTTP,
    gateway,
    ingress,
    made,
    path,
    redirect,
    rewrite,
    route,
    rule,
    service,
    to,
    to_https,
)

OWN, REGEX = "ImplementationSpecific", "RegularExpression"
LOGIN = {"auth_url": "https://me:hunter2@sso.test"}
FILTER = {"type": "ExtensionRef", "extensionRef": {"group": "a.io", "kind": "Sso", "name": "sso"}}
MUTUAL = {
    "frontend": {
        "default": {"validation": {"caCertificateRefs": [{"kind": "ConfigMap", "name": "ca"}]}}
    }
}
CA = made("ConfigMap", "ca", "v1") | {"data": {"ca.crt": pair("ca.test")[0].decode()}}
CANARY = ingress(path(service="next"), name="next", canary="true", canary_weight="10")
STRIP = rewrite(path={"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"})
PASSTHROUGH = {"name": "tls", "port": 443, "protocol": "TLS", "tls": {"mode": "Passthrough"}}


def run(*objects, flags=(), command="compare"):
    has_gateway = any(each["kind"] == "Gateway" for each in objects)
    text = yaml.safe_dump_all([*objects, *[gateway()] * (not has_gateway)])
    return invoke("gateway", command, "-f", "-", *flags, stdin=text)


def compared(*objects, flags=()):
    result = run(*objects, flags=["-o", "json", *flags])
    report = json.loads(result.stdout)
    assert result.exit_code == bool(report["findings"])
    return report


def policy(kind="SecurityPolicy", **target):
    targets = [{"kind": "HTTPRoute", "name": "web", **target}]
    return made(kind, "guard", "gateway.envoyproxy.io/v1alpha1", targetRefs=targets)


EQUAL = {
    "plain": [ingress(path(), path("/a", "Exact")), route(rule(), rule("/a", type="Exact"))],
    "TLS": [ingress(path("/a"), tls=True), route(rule("/a"), on="https"), to_https()],
    "no TLS and no HTTPS listener": [ingress(), route(), gateway(HTTP)],
    "a container's ports": [ingress(), route(), gateway(HTTP | {"port": 8000})],
    "a port's name": [
        ingress(path(port="www")),
        route(),
        service() | {"spec": {"ports": [{"name": "www", "port": 80}]}},
    ],
    "a Service that both lack": [ingress(), route(), service("other")],
    "weights": [
        ingress(),
        CANARY,
        route(rule(backends=[to(weight=9), to("next", weight=1)])),
    ],
    "an expression": [
        ingress(path(r"/v\d", OWN), use_regex="true"),
        route(rule(r"(?i)/v\d.*", type=REGEX)),
    ],
    "a redirect": [
        ingress(permanent_redirect="https://b.test"),
        route(
            rule(
                "/",
                redirect(
                    301,
                    scheme="https",
                    hostname="b.test",
                    path={"type": "ReplaceFullPath", "replaceFullPath": "/"},
                ),
            )
        ),
    ],
    "a Host header": [
        ingress(upstream_vhost="b.test"),
        route(rule("/", rewrite(hostname="b.test"))),
    ],
    "passthrough": [
        ingress(ssl_passthrough="true", tls=True),
        route({"backendRefs": [to()]}, kind="TLSRoute"),
        to_https(),
        gateway(HTTP, PASSTHROUGH),
    ],
    "another controller": [ingress(path("/a/"), of="traefik", tls=True), route(rule("/a"))],
}


@pytest.mark.parametrize("name", EQUAL)
def test_equal_pairs_are_silent(name):
    assert compared(*EQUAL[name])["findings"] == []


DIFFERENT = {
    "a forgotten Ingress, with all its paths and edges": (
        [ingress(path("/a"), path("/b/"), tls=True, use_regex="true"), to_https()],
        ["error served https://a.test/b/"],
    ),
    "a forgotten path": (
        [ingress(path(), path("/a", service="api")), route()],
        ["error backend http://a.test/a"],
    ),
    "a mistyped host": (
        [ingress(host="shop.a.test"), route(host="shpo.a.test")],
        ["error served http://shop.a.test/"],
    ),
    "a route that its Gateway rejects": (
        [ingress(), route(on="typo")],
        ["error served http://a.test/"],
    ),
    "one missing listener for two hosts": (
        [
            gateway(HTTP),
            *(ingress(name=n, host=f"{n}.test", tls=True, ssl_redirect="false") for n in "ab"),
            *(route(name=n, host=f"{n}.test") for n in "ab"),
        ],
        ["error served https://b.test/"],
    ),
    "a backend without a grant": (
        [ingress(), route(rule(backends=[to(namespace="other")]))],
        ["error served http://a.test/"],
    ),
    "a target port": (
        [ingress(path(port=8080)), route(rule(backends=[to(port=8080)])), service(targetPort=8080)],
        ["error backend http://a.test/"],
    ),
    "a lost login goes first": (
        [ingress(path(service="api"), **LOGIN), route()],
        ["critical protection http://a.test/", "error backend http://a.test/"],
    ),
    "a lost source range": (
        [ingress(denylist_source_range="192.0.2.0/24"), route()],
        ["critical protection http://a.test/"],
    ),
    "a lost rate limit": ([ingress(limit_rps="5"), route()], ["error protection http://a.test/"]),
    "a client certificate that plain HTTP gets around": (
        [ingress(tls=True, auth_tls_secret="shop/ca"), route(), gateway(tls=MUTUAL), CA],
        ["critical protection http://a.test/", "error redirect http://a.test/"],
    ),
    "a login that another case gets around": (
        [
            ingress(),
            ingress(path("/admin"), name="admin", use_regex="true", **LOGIN),
            route(rule(), rule("/admin", FILTER)),
        ],
        ["critical protection http://a.test/adminx"],
    ),
    "a policy that cannot provide a login": (
        [ingress(**LOGIN), route(), policy("BackendTrafficPolicy")],
        ["critical protection http://a.test/"],
    ),
    "a policy on another route": (
        [ingress(**LOGIN), route(), policy(name="other")],
        ["critical protection http://a.test/"],
    ),
    "a policy on one listener of two": (
        [
            ingress(**LOGIN),
            route(),
            policy(kind="SecurityPolicy")
            | {"spec": {"targetRef": {"kind": "Gateway", "name": "edge", "sectionName": "http"}}},
        ],
        ["critical protection https://a.test/"],
    ),
    "a lost canary": (
        [
            ingress(),
            ingress(path(service="next"), name="next", canary="true", canary_by_cookie="try"),
            route(),
        ],
        ["error backend http://a.test/"],
    ),
    "another share": (
        [ingress(), CANARY, route(rule(backends=[to(weight=4), to("next", weight=1)]))],
        ["error backend http://a.test/"],
    ),
    "a match that only the route has": (
        [ingress(), route(rule(), rule(method="POST", backends=[to("api")]))],
        ["error backend http://a.test/"],
    ),
    "TLS to the backend": (
        [ingress(backend_protocol="HTTPS"), route()],
        ["error backend http://a.test/"],
    ),
    "a rewrite that keeps the rest": (
        [
            ingress(rewrite_target="/a"),
            route(
                rule("/", rewrite(path={"type": "ReplacePrefixMatch", "replacePrefixMatch": "/a"}))
            ),
        ],
        ["error path http://a.test/"],
    ),
    "another case": (
        [ingress(path("/a(/|$)(.*)", OWN), rewrite_target="/$2"), route(rule("/a", STRIP))],
        ["warning served http://a.test/A/X"],
    ),
    "expressions that spread over the host": (
        [
            ingress(path("/a", "Exact"), path("/b")),
            ingress(path("/c"), name="c", use_regex="true"),
            route(rule("/a", type="Exact"), rule("/b"), rule("/c")),
        ],
        ["warning served http://a.test/cx"],
    ),
    "a slash": ([ingress(path("/a/")), route(rule("/a/"))], ["warning redirect http://a.test/a"]),
    "a deeper subdomain": (
        [ingress(host="*.a.test"), route(host="*.a.test")],
        ["warning served http://deeper.any.a.test/"],
    ),
    "plain HTTP": ([ingress(tls=True), route()], ["error redirect http://a.test/"]),
    "one status for two hosts": (
        [
            to_https(301),
            *(ingress(name=n, host=f"{n}.test", tls=True) for n in "ab"),
            *(route(name=n, host=f"{n}.test", on="https") for n in "ab"),
        ],
        ["warning redirect http://b.test/"],
    ),
    "a new redirect to HTTPS": (
        [ingress(), route(on="https"), to_https()],
        ["warning redirect http://a.test/"],
    ),
    "a redirect to HTTPS for less than the prefix": (
        [
            ingress(path("/a"), tls=True),
            route(rule("/a"), on="https"),
            route(rule("/a", redirect(scheme="https"), type="Exact"), name="up", on="http"),
        ],
        ["error redirect http://a.test/a/x"],
    ),
    "one redirect to another port, for two hosts": (
        [
            route(rule("/", redirect(scheme="https", port=8443)), name="up", host=None, on="http"),
            *(ingress(name=n, host=f"{n}.test", tls=True) for n in "ab"),
            *(route(name=n, host=f"{n}.test", on="https") for n in "ab"),
        ],
        ["error redirect http://b.test/", "warning served http://any.example/"],
    ),
    "another backend behind a filter": (
        [ingress(), route(rule("/", FILTER, backends=[to("api")]))],
        ["error backend http://a.test/"],
    ),
    "a login that a pattern now outranks": (
        [
            ingress(path("/administration"), name="admin", **LOGIN),
            ingress(path(r"/.*\.js", OWN), use_regex="true"),
            route(
                rule("/administration", {"type": "ExternalAuth", "externalAuth": {}}),
                rule(r"/.*\.js", type=REGEX),
            ),
        ],
        [
            "critical protection http://a.test/administration/x.js",
            "warning served http://a.test/administrationx",
        ],
    ),
    "app-root": ([ingress(app_root="/home"), route()], ["error redirect http://a.test/"]),
    "an alias": ([ingress(server_alias="b.test"), route()], ["error served http://b.test/"]),
    "a host that only a route has": (
        [ingress(), route(), route(name="new", host="b.test")],
        ["warning served http://b.test/"],
    ),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_one_cause_is_one_difference(name):
    objects, wanted = DIFFERENT[name]
    found = compared(*objects)["differences"]
    assert [f"{each['severity']} {each['what']} {each['url']}" for each in found] == wanted


@pytest.mark.parametrize(
    ("objects", "named"),
    [
        ([ingress(**LOGIN), route(rule("/", FILTER))], "Sso shop/sso may provide it"),
        ([ingress(**LOGIN), route(), policy()], "SecurityPolicy shop/guard may provide it"),
        (
            [ingress(**LOGIN), route(rule("/", {"type": "ExternalAuth", "externalAuth": {}}))],
            "has one too",
        ),
        ([ingress(rewrite_target="/a"), route(rule("/", FILTER))], "Sso shop/sso may rewrite"),
        ([ingress(path("/(?!a)", OWN), use_regex="true"), route()], "which RE2 cannot run"),
        ([ingress(enable_cors="true"), route()], "enable-cors, on shop/web"),
        ([ingress(path(port="www")), route()], "No Service that was read"),
        ([ingress(of="edge"), route()], "The controller of class edge"),
        ([ingress(), route(on="http")], "HTTPS for a.test"),
        ([ingress(**LOGIN), ingress(), route()], "Ingress shop/web at standard input:1"),
        ([route(rule("/a")), ingress(), route()], "HTTPRoute shop/web at standard input:1"),
        ([ingress(), route(), route(name="newer", parent="gone")], "shop/newer. No request"),
    ],
)
def test_what_cannot_be_told_is_named_and_is_no_difference(objects, named):
    result = run(*objects)
    assert (result.exit_code, named in result.stdout.partition("Not checked:")[2]) == (0, True)
    assert "hunter2" not in result.stdout


def test_the_derived_requests_find_what_every_short_path_finds(tmp_path):
    prefixes = ["/", "/a", "/admin", "/administration", "/a/b", "/shop"]
    patterns = [r"/.*\.js", "/[^/]+/edit", "/a/[0-9]+", r"/(a|shop)/.*\.js", "/.*/v[0-9]/.*"]
    words = ["a", "admin", "administration", "b", "shop", "edit", "1", "v1", "x.js"]
    urls = ("http://a.test/" + "/".join(c) for n in (1, 2, 3) for c in product(words, repeat=n))
    (listed := tmp_path / "urls").write_text("\n".join(urls))

    def rivals(report):
        serious = (each for each in report["differences"] if each["severity"] != "warning")
        return {(each["before"]["rule"], each["after"]["rule"]) for each in serious}

    found = 0
    for rng in map(random.Random, range(10)):
        old, new = [], []
        for n, text in enumerate(rng.sample(prefixes, 3) + rng.sample(patterns, 2)):
            name, type = f"s{n}", REGEX if text in patterns else "PathPrefix"
            old.append(ingress(path(text, OWN, name), name=name, use_regex=str(type == REGEX)))
            new.append(rule(text, type=type, backends=[to(name)]))
        derived = rivals(compared(*old, route(*new)))
        assert derived == rivals(compared(*old, route(*new), flags=["--requests", listed]))
        found += len(derived)
    assert found, "the sets have rivals to find"


def test_only_what_answered_a_request_counts_as_checked():
    alone = ingress(name="alone", host="b.test", canary="true", canary_weight="10")
    text = run(ingress(), alone, route()).stdout
    assert "Checked: 1 of 2 Ingresses, 1 route," in text
    assert "Ingress shop/alone. No request that was compared reaches it." in text


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    long = route(rule("/" + "a" * 99 + "!", type="Exact"))
    assert "aaa!" in run(ingress(path("/(a+)+$", OWN), use_regex="true"), long).stdout


def test_a_difference_has_both_places_and_the_fix(tmp_path):
    files = {"old.yaml": [ingress(**LOGIN)], "new.yaml": [gateway(), route()]}
    for name, objects in files.items():
        (tmp_path / name).write_text(yaml.safe_dump_all(objects))
    text = invoke("gateway", "compare", "-f", tmp_path).stdout
    report = json.loads(invoke("gateway", "compare", "-f", tmp_path, "-o", "json").stdout)
    (found,) = report["differences"]
    assert (found["before"]["protection"], found["after"]["protection"]) == (["login"], [])
    for side, name in (("before", "old.yaml"), ("after", "new.yaml")):
        assert found[side]["file"].endswith(name)
        assert f"{name}:{found[side]['line']})" in text
    assert found["fix"] in text


def test_a_silence_takes_a_difference_from_both_lists():
    silenced = ingress(**LOGIN, **{"kubetend.io/silence": "protection-differs"})
    assert compared(silenced, route())["differences"] == []


def test_each_class_is_compared_with_its_gateway():
    objects = [
        *(ingress(path(service=n), name=n, of=f"nginx-{n}") for n in ("in", "out")),
        *(route(rule(backends=[to(n)]), name=n, parent=n) for n in ("in", "out")),
        *(gateway(name=n) for n in ("in", "out")),
    ]
    result = run(*objects)
    assert (result.exit_code, "Several classes and several Gateways" in result.stdout) == (1, True)
    for name, count in (("in", 0), ("out", 1)):
        flags = ["--ingress-class", "nginx-in", "--gateway", name]
        assert len(compared(*objects, flags=flags)["differences"]) == count
    assert run(*objects, flags=["--ingress-class", "typo"]).exit_code == 2


@pytest.mark.parametrize(
    ("objects", "said"),
    [
        ([route(), gateway()], "There is no Ingress to compare"),
        ([ingress(), route()], "There is no Gateway to compare"),
        ([ingress(path(type="prefix")), gateway()], "paths[0].pathType: expected Exact"),
        ([ingress(spec={"rules": "a.test"}), gateway()], "spec.rules: expected a list"),
    ],
)
def test_with_nothing_to_compare_it_does_not_pass(objects, said):
    result = invoke("gateway", "compare", "-f", "-", stdin=yaml.safe_dump_all(objects))
    assert (result.exit_code, said in result.stdout) == (1, True)


def logged(target, upstream, status=200):
    return (
        f'192.0.2.1 - alice [01/Jan/2026:00:00:00 +0000] "GET {target} HTTP/2.0" {status} 5 "-" '
        f'"curl/8" 80 0.002 [{upstream}] [] 10.0.0.1:80 5 0.002 {status} 0f'
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requests_rank_the_differences_and_add_to_them(tmp_path, encoding):
    objects = [ingress(path(service=n), name=n, host=f"{n}.test") for n in "ab"]
    objects += [
        ingress(name="c", host="c.test", **LOGIN),
        route(name="c", host="c.test"),
        ingress(path(r"/\d+", OWN, "d"), name="d", host="d.test", use_regex="true"),
        route(rule("/[0-8].*", type=REGEX, backends=[to("d")]), name="d", host="d.test"),
    ]
    lines = [
        *[logged("/cart?token=hunter2", "shop-b-80")] * 3,
        "GET http://a.test/cart",
        *["https://me:hunter2@d.test/9\x1b[2J?token=hunter2"] * 2,
        logged("/a/../b", "shop-b-80"),
        logged("/", "upstream-default-backend", 404),
        "I0101 00:00:00 controller.go:1] Backend successfully reloaded",
    ]
    (file := tmp_path / "access.log").write_text("\r\n".join(lines), encoding)
    report = compared(*objects, flags=["--requests", file])
    ranked = [
        (each["before"]["object"]["name"], each["requests"]) for each in report["differences"]
    ]
    assert ranked[:4] == [("c", 0), ("b", 3), ("d", 2), ("a", 1)]
    text = run(*objects, flags=["--requests", file]).stdout
    assert text.index("ingress/shop/b") < text.index("ingress/shop/a")
    for said in ("from line 9", "double slashes", "No host that was compared"):
        assert said in text
    assert [word for word in ("hunter2", "alice", "\x1b") if word in text] == []


def test_a_logged_request_counts_for_each_host_of_its_backend_and_says_so(tmp_path):
    (file := tmp_path / "log").write_text(logged("/", "shop-web-80"))
    report = compared(ingress(), ingress(name="b", host="b.test"), flags=["--requests", file])
    assert [each["requests"] for each in report["differences"]] == [1, 1]
    assert "counts for each host" in str(report["notChecked"])


def test_a_file_of_other_text_is_refused_unquoted(tmp_path):
    (file := tmp_path / "log").write_text("password=hunter2\n")
    result = run(ingress(), route(), flags=["--requests", file])
    assert (result.exit_code, "hunter2" in result.output) == (2, False)
    assert "default format" in result.output


def test_a_trace_answers_for_the_ingresses_where_no_route_does():
    objects = [
        ingress(path("/a/(.*)", OWN, "old"), rewrite_target="/$1", **LOGIN),
        route(rule("/a/b")),
    ]

    def traced(url, *flags):
        result = run(*objects, command="trace", flags=[url, "-o", "json", *flags])
        return result.exit_code, json.loads(result.stdout)

    _, by_route = traced("http://a.test/a/b")
    assert (by_route["rule"]["kind"], "--ingress" in by_route["notes"][-1]) == ("HTTPRoute", True)
    for asked in (["http://a.test/a/b", "--ingress"], ["http://a.test/A/b"]):
        status, found = traced(*asked)
        assert (status, found["rewrittenPath"], found["protection"]) == (0, "/b", ["login"])
        assert found["backends"][0]["name"] == "old"
        assert found.keys() >= by_route.keys()
    assert traced("http://a.test/A/b", "--gateway", "edge")[0] == 1
    alone = invoke("gateway", "trace", "a.test/b", "-f", "-", stdin=json.dumps(objects[0]))
    assert (alone.exit_code, "404" in alone.stdout) == (1, True)


def test_a_check_says_that_it_leaves_the_ingresses_out():
    assert "1 Ingress. Only the Gateway API" in run(ingress(), route(), command="check").stdout
