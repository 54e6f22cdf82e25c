"""What an Ingress answers. Beside nginx itself, the facts are from the controller's source, its
`test/e2e`, and the `e2e` of traefik/ingress-nginx-migration."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks.gateway.check.traffic import regexes
from tasks.gateway.compare import annotations
from tasks.gateway.compare.annotations import NGINX
from tasks.gateway.compare.requests import examples
from tests.tasks.gateway.compare.manifests import (
    ask,
    backend,
    controller,
    ingress,
    made,
    path,
    service,
)

OWN = "ImplementationSpecific"
LOST = "404, not served"


def web(seen, name="web"):
    return f"Service shop/{name}:80 as {seen}"


ANSWERS = {
    "a prefix takes whole segments": (
        [ingress(path("/cart"))],
        {"/cart": web("/cart"), "/cart/1": web("/cart/1"), "/carts": LOST, "/Cart": LOST},
    ),
    "so does ImplementationSpecific": ([ingress(path("/cart", OWN))], {"/carts": LOST}),
    "exact goes before prefix, and the older before the newer": (
        [
            ingress(path("/cart", service="old")),
            ingress(path("/cart", "Exact", "exact"), path("/cart", service="new"), name="b"),
        ],
        {"/cart": web("/cart", "exact"), "/cart/1": web("/cart/1", "old")},
    ),
    "a missing last slash is redirected": (
        [ingress(path("/cart/"))],
        {"/cart?a=1": "301 to http://a.test/cart/?a=1"},
    ),
    "an expression is open at its end, in any case": (
        [ingress(path(r"/order/\d+", OWN), path(r"/bill/\d{2}$", OWN), use_regex="true")],
        {"/ORDER/7x": web("/ORDER/7x"), "/order/x": LOST, "/bill/123": LOST},
    ),
    "one rewrite makes expressions of the whole host": (
        [ingress(path("/cart", "Exact")), ingress(path("/old"), name="b", rewrite_target="/new")],
        {"/CARTS": web("/CARTS"), "/old/1": web("/new")},
    ),
    "the longer text wins, not the closer match": (
        [ingress(path("/v/abc"), path("/v/[a-z]+", OWN, "any"), use_regex="true")],
        {"/v/abc": web("/v/abc", "any")},
    ),
    "groups": (
        [ingress(path("/shop(/|$)(.*)", OWN), rewrite_target="/$2")],
        {"/shop": web("/"), "/shop/a/b": web("/a/b"), "/shops": LOST},
    ),
    "a URL as the target redirects, also what no path takes": (
        [ingress(path("/old/(.*)", OWN), rewrite_target="https://new.test/$1")],
        {"/old/a": "302 to https://new.test/a", "/else": "302 to https://new.test/"},
    ),
    "TLS redirects, and drops a last slash": (
        [ingress(path(), path("/.well-known/acme-challenge/t"), tls=True)],
        {
            "/a/": "308 to https://a.test/a",
            "/.well-known/acme-challenge/t": web("/.well-known/acme-challenge/t"),
        },
    ),
    "or keeps it": (
        [ingress(force_ssl_redirect="true", preserve_trailing_slash="true")],
        {"/": "308 to https://a.test/"},
    ),
    "ssl-redirect needs TLS": ([ingress(ssl_redirect="true")], {"/": web("/")}),
    "app-root": (
        [ingress(app_root="/home")],
        {"/?a=1": "302 to http://a.test/home", "/a": web("/a")},
    ),
    "temporal goes before permanent": (
        [ingress(permanent_redirect="https://p.test", temporal_redirect="https://t.test")],
        {"/a": "302 to https://t.test"},
    ),
    "a redirect's code": (
        [ingress(permanent_redirect="https://p.test", permanent_redirect_code="308")],
        {"/a": "308 to https://p.test"},
    ),
    "www and aliases": (
        [ingress(from_to_www_redirect="true", server_alias="b.test, c.test")],
        {"//www.a.test/a": "308 to http://a.test:80/a", "//c.test/": web("/"), "//d.test/": LOST},
    ),
    "a wildcard is one label": (
        [ingress(host="*.a.test")],
        {"//b.a.test/": web("/"), "//c.b.a.test/": LOST, "/": LOST},
    ),
    "a default backend beside rules covers only their hosts": (
        [ingress(path("/a"), spec={"defaultBackend": backend("rest")})],
        {"/b": web("/b", "rest"), "//b.test/b": LOST},
    ),
    "and without rules, all other hosts": (
        [ingress(path("/a")), ingress(name="b", spec={"rules": [], "defaultBackend": backend()})],
        {"/b": LOST, "//b.test/b": web("/b")},
    ),
    "a port by its name or its target": (
        [ingress(path("/a", port="www"), path("/b", port=8080)), service(targetPort=8080)],
        {"/a": "Service shop/web:www as /a", "/b": web("/b")},
    ),
    "a range that admits all protects nothing": (
        [ingress(whitelist_source_range="0.0.0.0/0", auth_url="https://sso.test")],
        {"/": f"{web('/')}, behind a login"},
    ),
    "a client certificate is asked for by the whole host": (
        [ingress(), ingress(path("/b"), name="b", auth_tls_secret="shop/ca")],
        {"https://a.test/": f"{web('/')}, behind a client certificate"},
    ),
    "passthrough ignores paths": (
        [ingress(path(), path("/b", service="b"), ssl_passthrough="true")],
        {"https://a.test/b": "Service shop/web:80 with its TLS passed through"},
    ),
    "another controller follows the specification": (
        [ingress(path("/cart/"), path("/one", "Exact"), of="traefik", tls=True)],
        {"/cart": web("/cart"), "/carts": LOST, "/one/": LOST},
    ),
    "whatever its annotations, if its IngressClass says so": (
        [
            ingress(rewrite_target="/new"),
            made("IngressClass", "nginx", controller="nginx.org/ingress-controller"),
        ],
        {"/a": web("/a")},
    ),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_answers(name):
    objects, wanted = ANSWERS[name]
    served = controller(*objects)

    def url(text):
        return text if "://" in text else f"http:{text if text[:2] == '//' else '//a.test' + text}"

    assert {text: str(ask(served, url(text))) for text in wanted} == wanted


@pytest.mark.parametrize(
    ("rule", "headers", "share"),
    [
        ({}, [], 0.25),
        ({"canary_weight_total": "1000"}, [], 0.025),
        ({}, ["X-Try: always", "Cookie: try=never"], 1),
        ({}, ["X-Try: never", "Cookie: try=always"], 0),
        ({}, ["X-Try: maybe", "Cookie: a=b; try=always"], 1),
        ({"canary_by_header_value": "yes"}, ["X-Try: yes"], 1),
        ({"canary_by_header_value": "yes"}, ["X-Try: always"], 0.25),
        ({"canary_by_header_pattern": "^b.t"}, ["X-Try: beta"], 1),
        (
            {"canary_by_header_pattern": "^b.t", "canary_by_header_value": "a"},
            ["X-Try: beta"],
            0.25,
        ),
    ],
)
def test_a_canary_goes_by_header_then_cookie_then_weight(rule, headers, share):
    usual = {"canary_weight": "25", "canary_by_header": "X-Try", "canary_by_cookie": "try"}
    canary = ingress(path(service="next"), name="next", canary="true", **usual | rule)
    shares = ask(controller(ingress(), canary), "http://a.test/", *headers).shares
    assert sum(part for to, part in shares if to.key.name == "next") == share


def test_a_canary_alone_serves_nothing():
    assert ask(controller(ingress(canary="true", canary_weight="50")), "a.test").status == 404


@pytest.mark.parametrize(
    ("name", "value", "is_listed", "is_doubt"),
    [
        (NGINX + "use-regex", "true", False, False),
        (NGINX + "proxy-buffer-size", "8k", False, False),
        ("cert-manager.io/cluster-issuer", "a", False, False),
        (NGINX + "enable-cors", "true", True, False),
        (NGINX + "proxy-body-size", "8m", True, False),
        (NGINX + "auth-tls-verify-client", "optional", True, False),
        (NGINX + "backend-protocol", "GRPC", True, False),
        (NGINX + "rewrite-targte", "/", True, False),
        ("example.com/unheard-of", "a", True, False),
        (NGINX + "configuration-snippet", "more_set_headers 'A: b';", True, False),
        (NGINX + "configuration-snippet", "rewrite ^ /a;", True, True),
        (NGINX + "permanent-redirect", "https://b.test$request_uri", True, True),
        (NGINX + "use-regex", "yes", True, True),
    ],
)
def test_an_annotation_is_modelled_harmless_or_listed(name, value, is_listed, is_doubt):
    options = annotations.of_nginx({name: value})
    assert (options.unchecked, options.doubt) == ([name] * is_listed, name * is_doubt)


@pytest.mark.parametrize(
    "pattern",
    ["/a(/|$)(.*)", r"/v\d+/[^/]+", r"(?i)/a\.(js|css)$", "/[[:alpha:]]{3}/?", "/(?P<n>a|b)c*"],
)
def test_a_pattern_s_first_example_fits_it(pattern):
    assert regexes.fits(pattern, examples(pattern)[0])


PATTERNS = st.lists(st.sampled_from([*"ab/A.*?+|()[]^$\\", "(?i)", "{2}", "{0}"]), max_size=8)


@settings(max_examples=300)
@given(PATTERNS.map("".join), st.text("abA/", max_size=4))
def test_the_index_never_hides_a_pattern_that_fits(pattern, text):
    index = regexes.ByStart()
    index.add(pattern, "it")
    for each in (text, *examples(pattern)):
        if regexes.fits(pattern, each):
            assert index.candidates(each) == ["it"]


def test_no_pattern_has_a_huge_example():
    assert max(map(len, examples("(" * 200 + "a" + "{999})" * 200))) <= 1024
