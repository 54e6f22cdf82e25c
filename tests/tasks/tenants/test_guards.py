"""Whatever a tenant writes, and whatever the copy was before, an accepted copy stays in bounds."""

import re
from functools import cache
from ipaddress import ip_address, ip_network

from hypothesis import given, settings
from hypothesis import strategies as st

from tasks.runtime.values import certificates
from tasks.runtime.values.objects import annotations_of, labels_of
from tasks.tenants import names, rules
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.sync.arbitration import Others
from tests.tasks.tenants.objects import (
    copy_of,
    endpoint_slice,
    ingress,
    route,
    secret,
    service,
    tenant,
)

OPEN = {"allow_wildcards": True, "gateways": ["infra/edge"], "copy_certificates": True}
RANGES = ["10.244.7.0/24", "fd00:7::/64"]
ACME = tenant(domains=["acme.example", "shared.example"], endpoint_cidrs=RANGES, **OPEN)
NEIGHBOUR = tenant("acme-eu", domains=["eu.example", "shared.example"], **OPEN)
LOGIN = "nginx.ingress.kubernetes.io/auth-url"

one_of = st.sampled_from
hosts = st.builds(
    "{}{}".format,
    one_of(["", "a.", "b.a.", "*.", "*.a."]),
    one_of(["shared.example"] * 4 + ["acme.example", "eu.example", "notacme.example", "example"]),
)
words = one_of(["web", "shop-web", "shop--web", "eu-shop-web", "kube-system/tls", "api@internal"])
keys = st.dictionaries(
    one_of([names.OWNER, names.CLUSTER, names.RESERVED_HOSTS, names.SERVICE_NAME, LOGIN, "app"]),
    one_of(["acme-eu", "web"]),
    max_size=1,
)
addresses = st.one_of(
    st.ip_addresses(network="10.244.6.0/23").map(str),
    one_of(["10.244.07.1", "::ffff:10.244.7.1", "fd00:7::1", "fd00:7::1%lo", "fd00:8::1", "db"]),
)


def an_ingress(host, backend, certificate):
    path = {"path": "/", "backend": {"service": {"name": backend, "port": {"number": 80}}}}
    body = {"rules": [{"host": host, "http": {"paths": [path]}}]}
    return ingress(body | ({"tls": [{"secretName": certificate}]} if certificate else {}))


def a_route(host, backend, namespace, gateway):
    reference = {"name": backend, **({"namespace": namespace} if namespace else {})}
    return route(host, backend=reference, gateway=gateway)


def placed(obj, namespace, labels, annotations):
    labels = labels | labels_of(obj)
    metadata = {"namespace": namespace, "labels": labels, "annotations": annotations}
    return {**obj, "metadata": obj["metadata"] | metadata}


def anywhere(objects, namespaces=("eu", "default")):
    return st.builds(placed, objects, one_of(namespaces), keys, keys)


sites = st.builds(an_ingress, hosts, words, st.none() | words) | st.builds(
    a_route,
    hosts,
    words,
    one_of([None, None, "eu", "acme-eu-shop"]),
    one_of(["infra/edge", "infra/edge", "infra/inner"]),
)
services = st.builds(
    service,
    type=one_of(["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]),
    externalIPs=st.just(["192.0.2.1"]),
    selector=st.just({"app": "etcd"}),
    clusterIP=st.just("10.96.0.10"),
)
slices = st.builds(
    lambda found, kind: endpoint_slice(*found, addressType=kind),
    st.lists(addresses, max_size=4),
    one_of(["IPv4", "IPv6", "FQDN"]),
)
secrets = st.builds(
    cache(lambda name, common: secret("acme.example", name, common_name=common)),
    hosts | st.just("10.244.7.1"),
    one_of([None, "Acme Inc", "acme.example", "eu.example", "a b,eu.example,x.acme.example"]),
)


def accepted(owner, original, before=None):
    mirror = MIRRORS[original["kind"].lower()]
    return None if mirror.refusal(owner, original) else copy_of(original, owner, before)


def is_acmes(host):
    return bool(re.fullmatch(r"(\*\.)?([a-z]+\.)*(acme|shared)\.example", host))


def answers(site, host):
    """As a controller matches a request, written apart from the code under test."""
    spec, star = site["spec"], "[^.]+" if site["kind"] == "Ingress" else ".+"
    patterns = spec.get("hostnames") or [rule["host"] for rule in spec["rules"]]
    return any(re.fullmatch(re.escape(each).replace(r"\*", star), host) for each in patterns)


def backend_of(site):
    [rule] = site["spec"]["rules"]
    found = rule["backendRefs"][0] if "backendRefs" in rule else rule["http"]["paths"][0]
    name = found.get("name") or found["backend"]["service"]["name"]
    return re.sub("[^a-z]+", "-", f"{site['metadata']['namespace']}-{name}")


@settings(max_examples=500)
@given(anywhere(sites | services | slices | secrets))
def test_an_accepted_copy_reaches_only_what_is_the_tenants(original):
    if not (copy := accepted(ACME, original)):
        return
    kind, namespace = copy["kind"], original["metadata"]["namespace"]
    assert rules.own_origin("kubetend", copy)[:2] == ("acme", namespace)
    assert not rules.reserved_by(copy)
    if kind == "Service":
        assert (copy["spec"].keys(), copy["spec"]["type"]) == ({"type", "ports"}, "ClusterIP")
    elif kind == "EndpointSlice":
        assert copy["addressType"] != "FQDN"
        for [address] in (each["addresses"] for each in copy["endpoints"] or ()):
            assert any(ip_address(address) in ip_network(cidr) for cidr in RANGES)
    elif kind == "Secret":
        found = certificates.in_secret(copy)
        chosen_by = [*found.dns_names, *found.addresses, *",".join(found.common_names).split(",")]
        assert all(is_acmes(name) for name in chosen_by if "." in name)
    else:
        assert LOGIN not in annotations_of(original)
        assert not any(answers(copy, h) for h in ("eu.example", "a.eu.example", "notacme.example"))
        assert all("/" not in each["secretName"] for each in copy["spec"].get("tls", ()))
        assert all(each["name"] == "edge" for each in copy["spec"].get("parentRefs", ()))
        assert all("namespace" not in r for r in copy["spec"]["rules"][0].get("backendRefs", ()))


@settings(max_examples=500)
@given(anywhere(sites), anywhere(sites, ["shop"]))
def test_no_two_owners_answer_one_request_or_share_a_backend(later, first):
    ours, theirs = accepted(ACME, later), accepted(NEIGHBOUR, first)
    if not (ours and theirs):
        return
    others = Others(ACME)
    others.add(theirs)
    if others.refusal(rules.origin_of(ours), MIRRORS[ours["kind"].lower()].claims(ours)):
        return
    requests = [f"{start}shared.example" for start in ("", "a.", "b.", "b.a.", "c.b.a.", "c.b.")]
    assert not any(answers(ours, host) and answers(theirs, host) for host in requests)
    assert backend_of(ours) != backend_of(theirs)


@given(
    one_of([sites, services, slices]).flatmap(lambda kind: st.tuples(*[anywhere(kind, ["eu"])] * 2))
)
def test_a_copy_does_not_depend_on_its_past(versions):
    then, now = versions
    if then["kind"] == now["kind"]:
        assert accepted(ACME, now, accepted(ACME, then)) == accepted(ACME, now)
