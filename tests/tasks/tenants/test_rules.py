import base64
import codecs
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.values import dns
from tasks.tenants import claims, metrics, names, rules
from tasks.tenants.claims import ClaimIndex
from tasks.tenants.clusters import kubeconfigs
from tasks.tenants.mirrors.kinds import INGRESS
from tasks.tenants.tenant import InAnnotation
from tests.tasks.tenants.objects import BACKEND, copy_of, ingress, spec, tenant
from workers.systems import read_settings

KEY = "tenant-1-70b001-test"
REDIRECT = "nginx.ingress.kubernetes.io/ssl-redirect"
SNIPPET = "nginx.ingress.kubernetes.io/server-snippet"

labels = st.builds(lambda size, fill: f"a{fill * size}b", st.integers(0, 61), st.sampled_from("a-"))
keys = st.dictionaries(
    st.sampled_from(
        ["a", REDIRECT, SNIPPET, names.UID, names.OWNER, names.COPIED_KEYS, names.TRANSPARENCY]
    ),
    st.sampled_from(["1", "2"]),
)


@pytest.mark.parametrize(
    ("namespace", "ending"),
    [("default", "default"), ("a" * 42, "a" * 42), ("a" * 43, "a" * 36 + "-26e1c")],
)
def test_host_namespaces_are_virtualclusters(namespace, ending):
    assert names.host_namespace(KEY, namespace) == f"{KEY}-{ending}"


@given(labels, labels)
def test_names_are_always_valid(first, second):
    assert dns.is_label(names.host_namespace(first, second))
    owner = names.owner_label(first, second)
    assert dns.is_name(owner)
    assert len(owner) <= 63


@pytest.mark.parametrize("key", ["", "a/b", "a/b/c/d", "a//c", "a/../c", "a/b/C", "a/b/c?x"])
def test_a_malformed_key_is_refused(key):
    with pytest.raises(BadInput, match="TENANT/NAMESPACE/NAME"):
        names.Key.parse(key)


@pytest.mark.parametrize(
    ("body", "policy", "reason"),
    [
        (spec("acme.example", "x.y.acme.example"), {}, None),
        (spec("notacme.example"), {}, "Domain"),
        (spec("acme.example.com"), {}, "Domain"),
        (spec("acme.example"), {"domains": []}, "Domain"),
        (spec("acme.apps.example"), {"domains": ["{tenant}.Apps.example."]}, None),
        (spec("acme.example", tls=[{"hosts": ["bank.example"]}]), {}, "Domain"),
        (spec("acme.example", path="/`) || Host(`bank.example"), {}, "Match"),
        (spec("*.acme.example"), {}, "Wildcard"),
        (spec("acme.example", tls=[{"hosts": ["*.acme.example"]}]), {}, "Wildcard"),
        (spec("*.acme.example"), {"allow_wildcards": True}, None),
        (spec("*.example"), {"allow_wildcards": True}, "Domain"),
        (spec("acme.example", ""), {"allow_default_backend": True}, "HostlessRule"),
        (spec(""), {"allow_hostless_rules": True}, None),
        ({"defaultBackend": BACKEND}, {"allow_hostless_rules": True}, "DefaultBackend"),
        (spec("acme.example", defaultBackend=BACKEND), {}, "DefaultBackend"),
        ({"defaultBackend": BACKEND}, {"allow_default_backend": True}, None),
        (spec("acme.example", ingressClassName="inner"), {}, "Class"),
        (spec("acme.example", ingressClassName="edge"), {"classes": ["edge"]}, None),
    ],
)
def test_policy(body, policy, reason):
    refusal = INGRESS.refusal(tenant(**policy), ingress(body))
    assert (refusal and refusal.reason) == (reason and f"{reason}NotAllowed")


def test_the_legacy_class_annotation_cannot_evade_the_list_of_classes():
    legacy = "kubernetes.io/ingress.class"
    asking = ingress(annotations={legacy: "inner"})
    assert legacy not in copy_of(asking)["metadata"]["annotations"]
    assert INGRESS.refusal(tenant(annotations=[legacy]), asking).reason == "ClassNotAllowed"


@pytest.mark.parametrize(
    ("key", "policy", "copied"),
    [
        (REDIRECT, {}, True),
        (SNIPPET, {}, False),
        ("nginx.org/server-snippets", {}, False),
        ("team", {"extra_annotations": ["team"]}, True),
        (REDIRECT, {"annotations": []}, False),
        ("team", {"annotations": ["*"]}, True),
        (SNIPPET, {"annotations": ["*"]}, False),
        (SNIPPET, {"annotations": ["nginx.ingress.kubernetes.io/*"]}, True),
        (names.RESERVED_HOSTS, {"annotations": ["kubetend.io/*"]}, False),
        (REDIRECT, {"opaque_prefixes": ["nginx."]}, False),
    ],
)
def test_annotations_pass_through_the_allow_list(key, policy, copied):
    copy = copy_of(ingress(annotations={key: "1"}), tenant(**policy))
    assert (key in copy["metadata"]["annotations"]) == copied


def test_an_annotation_that_is_no_longer_allowed_leaves_the_copy():
    original = ingress(annotations={REDIRECT: "true"})
    copy = copy_of(original)
    copy["metadata"]["annotations"][SNIPPET] = "the operator's"
    left = copy_of(original, tenant(annotations=[]), copy)["metadata"]["annotations"]
    assert left.keys() & {REDIRECT, SNIPPET, names.COPIED_KEYS} == {SNIPPET}


@given(keys, keys, keys, keys)
def test_one_update_settles_a_copy_and_no_key_changes_its_owner(own, notes, host, host_notes):
    original = ingress(labels=own, annotations=notes)
    before = ingress(namespace="acme-default", labels=host, annotations=host_notes)
    after = copy_of(original, copy=before)
    assert INGRESS.is_in_step(copy_of(original, copy=after), after)
    assert rules.own_origin("kubetend", after) == names.Key("acme", "default", "web")
    assert rules.is_copy_of(original, after)


def test_a_copy_takes_none_of_the_originals_identity():
    owners = [{"kind": "App", "name": "x"}]
    original = ingress(resourceVersion="7", finalizers=["x/y"], ownerReferences=owners)
    metadata = copy_of(original)["metadata"]
    assert metadata.keys() == {"name", "namespace", "labels", "annotations"}
    assert json.loads(metadata["annotations"][names.OWNER_REFERENCES]) == owners


def test_the_hosts_default_class_is_kept():
    copy = copy_of(ingress())
    copy["spec"] = {**copy["spec"], "ingressClassName": "edge"}
    assert copy_of(ingress(spec("b.acme.example")), copy=copy)["spec"]["ingressClassName"] == "edge"


@pytest.mark.parametrize(
    ("first", "second", "collide"),
    [
        ("a.x.example", "a.x.example", True),
        ("a.x.example", "b.x.example", False),
        ("*.x.example", "a.x.example", True),
        ("*.x.example", "*.x.example", True),
        ("*.x.example", "x.example", False),
        ("*.x.example", "b.a.x.example", False),
        ("*.x.example", "*.a.x.example", False),
        ("**.x.example", "b.a.x.example", True),
        ("**.x.example", "*.x.example", True),
        ("**.x.example", "*.a.x.example", True),
        ("**.x.example", "**.a.x.example", True),
        ("**.x.example", "x.example", False),
        ("**.a.x.example", "*.x.example", False),
        ("*", "*", True),
        ("*", "localhost", False),
    ],
)
def test_collisions_are_mutual_and_foreseen(first, second, collide):
    for held, asked in ((first, second), (second, first)):
        index = ClaimIndex()
        index.add([held], "holder")
        assert bool(index.colliding([asked])) == collide
        if collide and held != "*":
            assert claims.could_collide(tenant(domains=[held.lstrip("*.")]), asked)


def test_differences_name_each_field():
    found = rules.differences("spec", spec("a", "b"), spec("c", **{"x/y": 1}))
    assert [(f["path"], f["actual"]) for f in found] == [
        ("spec.rules[0].host", "c"),
        ("spec.rules[1]", None),
        ("spec[x/y]", 1),
    ]


def kubeconfig(user=(), cluster=()):
    return json.dumps(
        {
            "current-context": "c",
            "clusters": [
                {"name": "c", "cluster": {"server": "https://t.invalid", **dict(cluster)}}
            ],
            "users": [{"name": "u", "user": {"token": "s3cret", **dict(user)}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        }
    )


@pytest.mark.parametrize(
    ("part", "key"),
    [
        *(("user", key) for key in ("exec", "auth-provider", "tokenFile")),
        *(("user", key) for key in ("client-certificate", "client-key")),
        ("cluster", "certificate-authority"),
    ],
)
def test_an_untrusted_kubeconfig_may_not_run_or_read_anything(part, key):
    with pytest.raises(Refused, match=f"uses `{key}`"):
        kubeconfigs.vetted(kubeconfig(**{part: {key: "x"}}).encode(), "It")


@pytest.mark.parametrize("text", ["", "s3cret", "[1]", "users: 3", "users: [s3cret]", "a: [s3cret"])
def test_a_broken_kubeconfig_is_refused_without_being_quoted(text):
    with pytest.raises(Refused) as caught:
        kubeconfigs.vetted(text.encode(), "It")
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("cluster", "complaint"),
    [({"server": ""}, "no server"), ({"server": "t"}, "no server"), ({"proxy-url": "x"}, "proxy")],
)
def test_a_kubeconfig_must_say_where_to_connect(cluster, complaint):
    source = InAnnotation(base64.b64encode(kubeconfig(cluster=cluster).encode()).decode())
    with pytest.raises(Refused, match=complaint):
        kubeconfigs.load(None, source, None)


def test_a_kubeconfig_reads_the_same_however_it_was_saved():
    text = kubeconfig()
    saved = [codecs.BOM_UTF8 + text.encode(), text.encode("utf-16"), f"---\r\n{text}\r\n".encode()]
    for data in saved:
        assert kubeconfigs.vetted(data, "It") == json.loads(text)


@pytest.mark.parametrize(
    ("clusters", "complaint"),
    [
        ([{"name": "a.b", "kubeconfig": "k"}], "no dot"),
        ([{"name": "a"}], "either `kubeconfig` or `secret`"),
        ([{"name": "a", "kubeconfig": "k"}] * 2, "listed 2 times"),
        ([{"name": "a", "kubeconfig": "k", "domains": ["*.a.example"]}], "covers its subdomains"),
        ([{"name": "a", "kubeconfig": "k", "domain": "a.example"}], "Did you mean 'domains'"),
    ],
)
def test_bad_settings_are_explained(clusters, complaint):
    with pytest.raises(BadInput, match=complaint):
        read_settings({"tenants": {"clusters": clusters}})


@pytest.mark.parametrize(
    ("verdict", "failures", "downward", "code"),
    [
        ("done", 20, True, "OK"),
        ("failed", 0, True, "Error"),
        ("failed", 16, False, "ExceedMaxRetryAttempts"),
        ("refused", 0, True, "BadRequest"),
        ("refused", 0, False, "Error"),
    ],
)
def test_metric_codes(verdict, failures, downward, code):
    assert metrics.code_of(verdict, failures, downward=downward) == code
