"""The rules and the two commands, on manifests."""

import json
import time

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks.gateway.check.inventory import Inventory
from tasks.gateway.check.rules import check
from tasks.gateway.check.traffic.trace import follow, parse_request
from tasks.gateway.kinds import GROUP
from tests.support.certificates import pair, secret_body
from tests.support.fleet import invoke

HTTP = {"name": "http", "port": 80, "protocol": "HTTP"}
HTTPS = {
    "name": "https",
    "port": 443,
    "protocol": "HTTPS",
    "tls": {"certificateRefs": [{"name": "tls"}]},
}
GRANT = {
    "from": [{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": "shop"}],
    "to": [{"group": "", "kind": "Service"}],
}


def made(kind, name, namespace="shop", **spec):
    return {"kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def gateway(*listeners, **spec):
    return made(
        "Gateway", "edge", gatewayClassName="edge", listeners=[*listeners] or [HTTP], **spec
    )


def service(name="web", namespace="shop", **port):
    return made("Service", name, namespace, ports=[{"port": 80, **port}])


def rule(path="/", type="PathPrefix", to=None, **match):
    backend = {"name": "web", "port": 80, **(to or {})}
    return {"matches": [{"path": {"type": type, "value": path}, **match}], "backendRefs": [backend]}


def route(*rules, name="a", kind="HTTPRoute", namespace="shop", parent=None, **spec):
    parents = [{"name": "edge", **(parent or {})}]
    rules = [*rules] or [{"backendRefs": [{"name": "web", "port": 80}]}]
    return made(kind, name, namespace, parentRefs=parents, rules=rules, **spec)


def secret(*names, days=90):
    return {**made("Secret", "tls"), **secret_body(*pair(*names, days=days))}


def listener_set(name, *listeners):
    return made("ListenerSet", name, parentRef={"name": "edge"}, listeners=[*listeners])


def policy(name, **validation):
    targets = [{"group": "", "kind": "Service", "name": "web"}]
    validation = {"hostname": "a.test", **(validation or {"wellKnownCACertificates": "System"})}
    return made("BackendTLSPolicy", name, targetRefs=targets, validation=validation)


def checked(*objects):
    inventory = Inventory()
    for obj in (made("GatewayClass", "edge", controllerName="a.test/c"), gateway(), service()):
        inventory.add(obj, "")
    for line, obj in enumerate(objects):
        inventory.add(obj, "", "f.yaml", line)
    return check(inventory, time.time())


SETS = {"allowedListeners": {"namespaces": {"from": "Same"}}}
TEAM = {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"team": "a"}}}}
AWAY = {"namespace": "blog", "parent": {"namespace": "shop"}}
PASS = {"name": "pass", "port": 443, "protocol": "TLS", "tls": {"mode": "Passthrough"}}
WEB_AND_RAW = [{"name": n, "port": 81, "protocol": p} for n, p in (("a", "HTTP"), ("b", "TCP"))]
FAULTS = [
    ("no-parent", "Did you mean 'edge'", [route(parent={"name": "edgy"})]),
    ("no-parent", "set `namespace: shop`", [service("web", "blog"), route(namespace="blog")]),
    ("no-class", "no GatewayClass", [made("Gateway", "b", gatewayClassName="x", listeners=[HTTP])]),
    ("NoMatchingParent", "listener http of Gateway shop/edge would", [route(parent={"port": 81})]),
    ("NotAllowedByListeners", "only namespace shop", [service("web", "blog"), route(**AWAY)]),
    ("NotAllowedByListeners", "team in (a)", [gateway(HTTP | {"allowedRoutes": TEAM}), route()]),
    ("NotAllowedByListeners", "takes HTTPRoute", [route(kind="TCPRoute")]),
    (
        "NoMatchingListenerHostname",
        "not a.test",
        [gateway(HTTP | {"hostname": "*.a.test"}), route(hostnames=["a.test"])],
    ),
    ("BackendNotFound", "Did you mean 'web'", [route(rule(to={"name": "wbe"}))]),
    ("BackendNotFound", "no port 8080", [route(rule(to={"port": 8080}))]),
    ("InvalidKind", "not a Service", [route(rule(to={"kind": "Pod"}))]),
    ("RefNotPermitted", "kind: ReferenceGrant", [route(rule(to={"namespace": "db"}))]),
    (
        "BackendNotFound",
        "db/web",
        [made("ReferenceGrant", "g", "db", **GRANT), route(rule(to={"namespace": "db"}))],
    ),
    ("UnsupportedProtocol", "speaks mysql", [service(appProtocol="mysql"), route()]),
    ("UnsupportedValue", "'PathPrefix'", [route(rule(), rule(type="Prefix"))]),
    ("HostnameConflict", "older HTTPRoute", [route(), route(name="b", kind="GRPCRoute")]),
    (
        "HostnameConflict",
        "same port",
        [gateway(HTTP, HTTP | {"name": "b"}, HTTP | {"name": "c", "port": 81})],
    ),
    ("NotAllowed", "admits no namespace", [listener_set("s", HTTP)]),
    ("InvalidCertificateRef", "no Secret", [gateway(HTTPS)]),
    ("certificate-expiry", "expires at", [gateway(HTTPS), secret("a.test", days=2)]),
    (
        "certificate-names",
        "not b.test",
        [gateway(HTTPS), secret("a.test"), route(hostnames=["b.test"])],
    ),
    ("Conflicted", "shop/p governs", [route(), policy("p"), policy("q")]),
    ("shadowed", "the older route", [route(rule("/a/")), route(rule("/a"), name="b")]),
    (
        "shadowed",
        "an exact hostname",
        [
            gateway(HTTP | {"hostname": "a.test"}),
            route(rule("/x")),
            route(name="b", hostnames=["a.test"]),
        ],
    ),
    ("no-backend", "weight", [route(rule(to={"weight": 0}))]),
    ("invalid", "backendRefs[0].port", [route(rule(to={"port": "80"}))]),
    ("invalid", "is no hostname", [route(hostnames=["Shop.test"])]),
    ("invalid", "mean 'HTTPRoute'", [route(kind="HttpRoute") | {"apiVersion": f"{GROUP}/v1"}]),
    ("invalid", "apiVersion", [route() | {"apiVersion": "gateway.network.k8s.io/v1"}]),
    ("invalid", "no duration", [route(rule() | {"timeouts": {"request": "60"}})]),
    (
        "invalid",
        "longer",
        [route(rule() | {"timeouts": {"request": "1s", "backendRequest": "1m"}})],
    ),
    ("invalid", "served in v1alpha2", [route() | {"apiVersion": f"{GROUP}/v1alpha2"}]),
    ("UnsupportedProtocol", "UDP only", [service(protocol="UDP"), route()]),
    ("ProtocolConflict", "tells them apart", [gateway(HTTPS, PASS), secret("a.test")]),
    ("ProtocolConflict", "Listener a", [gateway(**SETS), listener_set("s", *WEB_AND_RAW)]),
    ("bad-regex", "no regular expression", [route(rule("/api/[a-", "RegularExpression"))]),
    ("unknown-field", "Did you mean 'hostnames'", [route(hostname=["a.test"])]),
]


@pytest.mark.parametrize(("name", "words", "objects"), FAULTS)
def test_a_fault_has_its_cause_its_place_and_its_fix(name, words, objects):
    faults = checked(*objects).findings
    assert {fault.details["reason"] or fault.code for fault in faults} == {name}
    assert words in f"{faults[0].message} {faults[0].action}"
    assert faults[0].file == "f.yaml"


def test_sound_objects_have_no_findings():
    routes = [route(rule("/"), rule("/a"), rule("/a", "Exact"), hostnames=None), policy("p")]
    assert checked(gateway(HTTP, HTTPS), secret("a.test"), *routes).findings == []


def test_of_listener_sets_the_earlier_stands():
    a, b = (HTTP | {"name": name, "hostname": f"{name}.test"} for name in "ab")
    result = checked(
        gateway(**SETS), listener_set("s1", a), listener_set("s2", a, b), listener_set("s3", b)
    )
    found = {o["name"]: o["status"] for o in result.as_json()["objects"] if o["namespace"]}
    reasons = [
        [each["conditions"][0]["reason"] for each in found[n]["listeners"]]
        for n in ("s1", "s2", "s3")
    ]
    assert reasons == [["Accepted"], ["HostnameConflict", "Accepted"], ["HostnameConflict"]]
    assert found["edge"]["attachedListenerSets"] == 2


def redirecting(prefix, **redirect):
    return {
        "matches": [{"path": {"value": prefix}}],
        "filters": [{"type": "RequestRedirect", "requestRedirect": redirect}],
    }


def swap(prefix):
    return {"type": "ReplacePrefixMatch", "replacePrefixMatch": prefix}


@pytest.mark.parametrize(
    ("path", "redirect", "url", "location"),
    [
        ("/a", {}, "/a/b?x=1", "http://h:8080/a/b?x=1"),
        ("/a", {"scheme": "https"}, "/a", "https://h/a"),
        ("/a", {"port": 80, "hostname": "n"}, "/a", "http://n/a"),
        ("/a/", {"path": swap("/x/")}, "/a/b", "http://h:8080/x/b"),
        ("/a", {"path": swap("")}, "/a", "http://h:8080/"),
        ("/", {"path": swap("/x")}, "/b/", "http://h:8080/x/b/"),
    ],
)
def test_a_redirects_location(path, redirect, url, location):
    analysis = checked(
        gateway(HTTP | {"port": 8080}), route(redirecting(path, **redirect))
    ).analysis
    trace = follow(analysis, parse_request(f"http://h:8080{url}", "GET", []))
    assert (trace.status, trace.location) == (302, location)


PATHS = st.sampled_from(["/", "/a", "/a/", "/a/b", "/ab"])
MATCHES = st.tuples(
    PATHS, st.sampled_from(["Exact", "PathPrefix"]), st.booleans(), st.booleans(), st.booleans()
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(MATCHES, min_size=1, max_size=8), PATHS)
def test_the_index_finds_what_the_plain_order_of_precedence_does(matches, path):
    pairs = [{"name": "k", "value": "v"}]
    specs = [
        rule(
            value,
            type,
            **({"method": "GET"} if method else {}),
            headers=pairs * header,
            queryParams=pairs * query,
        )
        for value, type, method, header, query in matches
    ]
    fitting = [
        (type == "Exact", len(value.rstrip("/")), *others, -index)
        for index, (value, type, *others) in enumerate(matches)
        if (path == value if type == "Exact" else f"{path}/".startswith(f"{value.rstrip('/')}/"))
    ]
    result = checked(route(*specs))
    match = follow(result.analysis, parse_request(f"h{path}?k=v", "GET", ["K: v"])).match
    assert (match and match.rule.index) == (-max(fitting)[-1] if fitting else None)
    assert not match or not any(f.message.startswith(f"{match.rule} can") for f in result.findings)


def run(*args, objects):
    return invoke("gateway", *args, "-f", "-", stdin=yaml.safe_dump_all(objects))


def test_check_prints_a_tree_and_leaves_absent_kinds_unchecked():
    result = run("check", objects=[gateway(HTTPS), route()])
    assert result.exit_code == 0
    assert result.stdout.splitlines()[:4] == [
        "Gateway shop/edge, class edge",
        "`- listener https, HTTPS *:443",
        "   `- HTTPRoute shop/a",
        "      `- rules[0] -> Service shop/web:80 [not checked]",
    ]
    result = run("check", "-o", "json", objects=[route(), gateway(), service("other")])
    first = json.loads(result.stdout)["findings"][0]
    assert (result.exit_code, first["reason"], first["line"]) == (1, "BackendNotFound", 1)
    assert "Programmed" not in result.stdout


def test_trace_says_who_wins_and_why_the_others_lose():
    objects = [
        gateway(),
        service(),
        route(
            rule("/"),
            rule("/a"),
            rule("/a", method="PUT"),
            rule("/x", to={"name": "gone"}),
            hostnames=["a.test"],
        ),
    ]
    flags = ("-H", "Host: a.test:81", "-o", "json")
    found = json.loads(run("trace", "http://192.0.2.1/a/b", *flags, objects=objects).stdout)
    assert (found["status"], found["rule"]["index"], found["location"]) == (200, 1, None)
    assert (
        found["backends"][0].items()
        >= {"namespace": "shop", "name": "web", "port": 80, "weight": 1}.items()
    )
    assert [each["reason"] for each in found["runnersUp"]][:2] == [
        "it matches too, but loses to a longer path or service",
        "it needs method PUT",
    ]
    assert "500, no usable" in run("trace", "a.test/x", objects=objects).stdout
    assert run("trace", "b.test", objects=objects).exit_code == 1
    assert run("trace", "ftp://a.test", objects=objects).exit_code == 2
    assert "shop/edge" in run("trace", "a.test", "--gateway", "shop/egde", objects=objects).stderr


def test_a_gateways_fault_concerns_the_namespaces_of_its_routes():
    anyone = {"allowedRoutes": {"namespaces": {"from": "All"}}}
    report = checked(gateway(HTTPS | anyone), service("web", "blog"), route(**AWAY))
    assert "gateway/shop/edge" in {f.subject for f in report.within("blog").findings}
    assert report.within("other").findings == []


def test_files_without_the_gateway_api_are_no_pass():
    result = run("check", objects=[service()])
    assert (result.exit_code, result.stdout) == (1, "Nothing could be checked.\n")


def severities(*objects):
    return [(f.code, f.severity) for f in checked(*objects).findings]


TERMINATED = PASS | {"tls": HTTPS["tls"], "allowedRoutes": {"kinds": [{"kind": "TCPRoute"}]}}


@pytest.mark.parametrize(
    "objects",
    [
        [gateway(HTTP | {"protocol": "HBONE"}), route()],
        [
            route(
                rule(to={"group": "traefik.io", "kind": "TraefikService", "name": "noop@internal"})
            )
        ],
        [route(), route(name="b", kind="GRPCRoute")],
        [route(), policy("p", caCertificateRefs=[{"group": "", "kind": "Secret", "name": "ca"}])],
        [gateway(TERMINATED), secret("a.test"), route(kind="TCPRoute")],
    ],
)
def test_what_is_left_to_the_implementation_is_a_warning(objects):
    assert {severity for _, severity in severities(*objects)} == {"warning"}


@pytest.mark.parametrize(
    ("pattern", "severity", "path", "status"),
    [
        ("/u/[[:alpha:]]+", None, "/u/abc", 200),
        ("^(?i)/api.*", None, "/API/x", 200),
        (r"/\pL+", None, "/a1", 404),
        ("/(?!private/).*", "warning", "/a", 404),
        (r"/(?<n>a)\k<n>\K(?<!b)", "warning", "/aa", 404),
        ("/(?!a", "error", "/b", 404),
        ("*.png", "error", "/a.png", 404),
    ],
)
def test_regular_expressions_are_re2s(pattern, severity, path, status):
    result = checked(route(rule(pattern, "RegularExpression")))
    assert [f.severity for f in result.findings] == [severity] * bool(severity)
    assert follow(result.analysis, parse_request(f"h{path}", "GET", [])).status == status


def moved(path):
    return {"type": "ReplaceFullPath", "replaceFullPath": path}


@pytest.mark.parametrize(
    ("rules", "section", "loops"),
    [
        ([redirecting("/", scheme="https")], "", True),
        ([redirecting("/", scheme="https")], "http", False),
        ([redirecting("/", path=swap("/x"))], "http", True),
        ([redirecting("/", path=moved("/x")), rule("/x")], "http", False),
        ([redirecting("/a", path=moved("/b")), redirecting("/b", path=moved("/a"))], "http", True),
        ([redirecting("/", hostname="elsewhere.test")], "http", False),
    ],
)
def test_a_redirect_that_leads_back_to_itself(rules, section, loops):
    redirect = route(*rules, parent={"sectionName": section})
    found = severities(gateway(HTTP, HTTPS), secret("a.test"), redirect)
    assert found == [("redirect-loop", "error")] * loops


def test_trace_gives_the_rewritten_path():
    filters = [{"type": "URLRewrite", "urlRewrite": {"path": swap("/v2")}}]
    analysis = checked(route(rule("/api") | {"filters": filters})).analysis
    assert (
        follow(analysis, parse_request("h/api/a", "GET", [])).as_json()["rewrittenPath"] == "/v2/a"
    )
