"""`kubetend check -f .` in repositories, with the real kustomize."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from tests.support.fleet import invoke

API = "gateway.networking.k8s.io/v1"


def made(version, kind, name, namespace=None, **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def route(name="web", backend="web", port=80, parent="edge", **spec):
    rules = [{"backendRefs": [{"name": backend, "port": port}]}]
    parents = [{"name": parent, "namespace": "infra"}]
    spec = {"hostnames": [f"{name}.test"], **spec}
    return made(API, "HTTPRoute", name, parentRefs=parents, rules=rules, **spec)


def flux(name, path, **spec):
    source = {"kind": "GitRepository", "name": "flux-system"}
    version = "kustomize.toolkit.fluxcd.io/v1"
    return made(version, "Kustomization", name, "flux-system", path=path, sourceRef=source, **spec)


ANYONE = {"allowedRoutes": {"namespaces": {"from": "All"}}}
LISTENERS = [{"name": "http", "port": 80, "protocol": "HTTP", **ANYONE}]
GATEWAY = made(API, "Gateway", "edge", "infra", gatewayClassName="edge", listeners=LISTENERS)
SERVICE = made("v1", "Service", "web", ports=[{"port": 80}])


@pytest.fixture
def check(kubectl, tmp_path, monkeypatch):
    """Writes files, and gives the report. A list is one file's documents."""
    monkeypatch.chdir(tmp_path)

    def run(files, *flags, output="json"):
        for name, content in {"gateway.yaml": GATEWAY, **files}.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            documents = content if isinstance(content, list) else [content]
            Path(name).write_text(content if isinstance(content, str) else yaml.dump_all(documents))
        result = invoke("check", "gateway", "-f", ".", "-o", output, *flags)
        assert result.exit_code in (0, 1), result.stderr
        return result.stdout if output == "github" else json.loads(result.stdout)

    return run


def found(report):
    return [(f["code"], f["subject"], f"{f['file']}:{f['line']}") for f in report["findings"]]


def gaps(report):
    return "\n".join(f"{gap['what']}. {gap['why']}" for gap in report["notChecked"])


def test_an_overlay_is_rendered_and_its_base_is_not_counted_twice(check):
    patch = {key: route()[key] for key in ("apiVersion", "kind", "metadata")}
    overlay = {"resources": ["../base"], "patches": [{"path": "host.yaml"}], "namespace": "shop"}
    report = check(
        {
            "base/kustomization.yaml": {"resources": ["all.yaml"]},
            "base/all.yaml": [SERVICE, route(port=81)],
            "base/unlisted.yaml": route("unlisted", parent="gone"),
            "prod/kustomization.yaml": overlay,
            "prod/host.yaml": patch | {"spec": {"hostnames": ["shop.test"]}},
        }
    )
    assert found(report) == [("unresolved", "httproute/shop/web", "base/all.yaml:9")]
    assert "1 file (base/unlisted.yaml). No kustomization" in gaps(report)


@pytest.mark.parametrize("broken", ["prod", "staging"])
def test_overlays_for_different_clusters_are_each_checked(check, broken):
    files = {
        "base/kustomization.yaml": {"resources": ["all.yaml"]},
        "base/all.yaml": [SERVICE, route()],
    }
    for name in ("prod", "staging"):
        port = 81 if name == broken else 80
        change = [{"op": "replace", "path": "/spec/ports/0/port", "value": port}]
        patches = [{"target": {"kind": "Service"}, "patch": json.dumps(change)}]
        files[f"{name}/kustomization.yaml"] = {"resources": ["../base"], "patches": patches}
    assert [code for code, *_ in found(check(files))] == ["unresolved"]


def test_flux_gives_the_path_the_namespace_and_the_variables(check):
    values = {"substitute": {"APP": "web"}, "substituteFrom": [{"kind": "Secret", "name": "s"}]}
    report = check(
        {
            "cluster/sync.yaml": flux("flux-system", "./cluster"),
            "cluster/apps.yaml": flux("web", "./web", targetNamespace="shop", postBuild=values),
            "web/a.yaml": [route(backend="${APP}", port=81), SERVICE],
            "web/b.yaml": route("secret", hostnames=["${DOMAIN}"]),
        }
    )
    assert found(report) == [("unresolved", "httproute/shop/web", "web/a.yaml:1")]
    assert "no port 81" in report["findings"][0]["message"]
    assert "(httproute/shop/secret). It has an unresolved variable" in gaps(report)


def test_a_broken_kustomization_is_one_finding_and_is_never_read_as_plain_files(check):
    report = check(
        {
            "db/kustomization.yaml": {"resources": ["all.yaml", "gone.yaml"]},
            "db/all.yaml": [SERVICE, route("unread", parent="gone")],
            "route.yaml": [route(), made("v1", "Service", "other")],
        }
    )
    assert [code for code, *_ in found(report)] == ["broken-kustomization"]
    assert "gone.yaml" in report["findings"][0]["message"]


def test_without_kustomize_nothing_in_its_folder_is_checked(check, monkeypatch):
    monkeypatch.setenv("PATH", "")
    report = check(
        {"a/kustomization.yaml": {"resources": ["r.yaml"]}, "a/r.yaml": route(parent="x")}
    )
    assert (found(report), "Neither kustomize nor kubectl" in gaps(report)) == ([], True)


def test_nothing_is_fetched_and_the_rest_is_rendered(check):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.yaml"
        charts = [{"name": "grafana", "repo": url}]
        plugin = made("example.com/v1", "Generator", "secrets")
        own = {"resources": [url, "r.yaml"], "helmCharts": charts, "generators": ["g.yaml"]}
        builtin = {"apiVersion": "builtin", "kind": "PatchTransformer", "path": url}
        report = check(
            {
                "a/kustomization.yaml": {**own, "namespace": "shop"},
                "a/r.yaml": [SERVICE, route(backend="grafana"), route("typo", backend="wep")],
                "a/g.yaml": plugin,
                "b/kustomization.yaml": {"patches": [{"path": url}]},
                "c/kustomization.yaml": {"transformers": ["t.yaml"]},
                "c/t.yaml": builtin | {"metadata": {"name": "t"}},
            }
        )
        server.shutdown()
    assert asked == []
    assert [subject for _, subject, _ in found(report)] == ["httproute/shop/typo"]
    assert "1 chart (a)" in gaps(report)


OTHERS = [
    "token: !env_var TOKEN",
    "x: !!python/name:a.b",
    "metadata: {id: a}\nspec: {}",
    "kind: DaemonSet\nreplicas: 1\nreplicas: 2",
    "items:\n- {kind: a}",
    "error: true",
    "a: [",
    "apiVersion: v1alpha1\nkind: HostnameConfig",
    "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ .name }}",
]


def test_files_that_are_no_objects_are_skipped_and_counted(check):
    report = check({f"{n}.yaml": text for n, text in enumerate(OTHERS)})
    assert (found(report), "8 files" in gaps(report)) == ([], True)
    assert "(8.yaml). It is a template" in gaps(report)


@pytest.mark.parametrize(
    ("code", "content"),
    [
        ("broken-file", "apiVersion: v1\nkind: Service\nmetadata:\n\tname: a"),
        ("broken-file", {"stray": SERVICE}),
        ("broken-file", "apiVersion: v1\nmetadata: {name: a}"),
        ("rejected-manifest", "kind: ConfigMap\nmetadata: {name: a}"),
        ("rejected-manifest", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {a: Y}"),
        ("rejected-manifest", made("extensions/v1beta1", "Ingress", "a")),
    ],
)
def test_a_broken_object_is_a_finding_and_the_rest_is_checked(check, code, content):
    report = check({"a.yaml": content, "r.yaml": route(parent="edgy")})
    assert [code for code, *_ in found(report)] == [code, "no-parent"]


@pytest.mark.parametrize(
    "maker",
    [
        made("helm.toolkit.fluxcd.io/v2", "HelmRelease", "stack"),
        made("grafana.integreatly.org/v1beta1", "Grafana", "grafana"),
    ],
)
def test_what_something_else_may_make_is_not_missing(check, maker):
    files = {"a.yaml": [SERVICE, route(backend="grafana-service")]}
    assert len(found(check(files))) == 1
    report = check({**files, "b.yaml": maker})
    assert (found(report), "Service default/grafana-service" in gaps(report)) == ([], True)


def test_one_cause_is_one_finding(check):
    routes = [route(name, parent="edgy") for name in "abcd"]
    routes[0]["metadata"]["annotations"] = {"kubetend.io/silence": "no-parent"}
    (finding,) = check({"r.yaml": routes})["findings"]
    assert finding["subject"] == "httproute/default/b"
    assert "The same breaks 2 others" in finding["message"]


def test_findings_can_be_excluded_or_silenced(check):
    a, b, c, d = (route(name, parent=name * 5) for name in "abcd")
    b["metadata"]["annotations"] = {"kubetend.io/silence": "shadowed, no-parent"}
    silences = {"silences": [{"code": "no-parent", "subjects": ["httproute/*/c"]}]}
    files = {"docs/a.yaml": a, "r.yaml": [b, c, d], ".kubetend.yaml": silences}
    report = check(files, "--exclude", "docs")
    assert [subject for _, subject, _ in found(report)] == ["httproute/default/d"]
    Path(".kubetend.yaml").write_text("redis_url: redis://elsewhere")
    assert invoke("check", "-f", ".").exit_code == 2


def test_ci_formats_have_the_place_and_keep_text_as_text(check):
    files = {"a, b:%.yaml": [SERVICE, route(parent="[x](y){0}%0A\n::error::")]}
    (run,) = check(files, output="sarif")["runs"]
    (result,) = run["results"]
    place = result["locations"][0]["physicalLocation"]
    assert place == {"artifactLocation": {"uri": "a%2C%20b%3A%25.yaml"}, "region": {"startLine": 9}}
    assert r"\[x\](y){{0}}" in result["message"]["text"]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == [result["ruleId"]]
    first, *others = check(files, output="github").splitlines()
    assert first.startswith("::error file=a%2C b%3A%25.yaml,line=9,title=gateway/no-parent::")
    assert r"%250A\n::error::" in first
    assert all(line.startswith("::notice ") for line in others)


def test_the_pre_commit_hook_runs(check):
    (hook,) = yaml.safe_load((Path(__file__).parents[4] / ".pre-commit-hooks.yaml").read_text())
    check({"r.yaml": route(parent="edgy")})
    result = invoke(*hook["entry"].split()[1:])
    assert (result.exit_code, "no-parent" in result.stdout) == (1, True)
