"""Ingresses and routes, as short as a test can write them."""

from tasks.gateway.check.traffic.trace import parse_request
from tasks.gateway.compare.annotations import NGINX
from tasks.gateway.compare.controller import Standard
from tasks.gateway.compare.ingresses import Ingresses
from tasks.gateway.compare.nginx import Nginx

API = "gateway.networking.k8s.io/v1"
HTTP = {"name": "http", "port": 80, "protocol": "HTTP"}
HTTPS = {
    "name": "https",
    "port": 443,
    "protocol": "HTTPS",
    "tls": {"certificateRefs": [{"name": "tls"}]},
}


def made(kind, name, version=API, **spec):
    metadata = {"name": name, "namespace": "shop"}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def backend(service="web", port=80):
    return {"service": {"name": service, "port": {"name" if str(port) == port else "number": port}}}


def path(text="/", type="Prefix", service="web", port=80):
    return {"path": text, "pathType": type, "backend": backend(service, port)}


def ingress(*paths, name="web", host="a.test", tls=False, of="nginx", spec=None, **annotations):
    """An annotation's name has underscores for dashes, and gets nginx's prefix if it has none."""
    rules = [{"host": host, "http": {"paths": [*paths] or [path()]}}]
    own = {"ingressClassName": of, "rules": rules, **({"tls": [{"hosts": [host]}]} if tls else {})}
    obj = made("Ingress", name, "networking.k8s.io/v1", **own | (spec or {}))
    obj["metadata"]["annotations"] = {
        key if "/" in key else NGINX + key.replace("_", "-"): value
        for key, value in annotations.items()
    }
    return obj


def gateway(*listeners, name="edge", **spec):
    listeners = [*listeners] or [HTTP, HTTPS]
    return made("Gateway", name, gatewayClassName="edge", listeners=listeners, **spec)


def to(service="web", **fields):
    return {"name": service, "port": 80, **fields}


def rule(value="/", *filters, type="PathPrefix", backends=None, **match):
    redirects = any("requestRedirect" in each for each in filters)
    return {
        "matches": [{"path": {"type": type, "value": value}, **match}],
        "filters": [*filters],
        "backendRefs": backends or ([] if redirects else [to()]),
    }


def route(*rules, name="web", host="a.test", on=None, parent="edge", kind="HTTPRoute"):
    parents = [{"name": parent, **({"sectionName": on} if on else {})}]
    hostnames = [host] if host else []
    return made(kind, name, parentRefs=parents, hostnames=hostnames, rules=[*rules] or [rule()])


def redirect(status=308, **fields):
    return {"type": "RequestRedirect", "requestRedirect": {"statusCode": status, **fields}}


def rewrite(**fields):
    return {"type": "URLRewrite", "urlRewrite": fields}


def to_https(status=308):
    return route(rule("/", redirect(status, scheme="https")), name="https", host=None, on="http")


def service(name="web", **port):
    return made("Service", name, "v1", ports=[{"port": 80, **port}])


def controller(*objects):
    """Of one class. The first Ingress is the oldest."""
    known = Ingresses()
    for age, obj in enumerate(objects):
        stamp = {"creationTimestamp": f"2026-01-01T00:00:{age:02}Z"}
        known.add(obj | {"metadata": obj["metadata"] | stamp}, "", None, None)
    assert not known.malformed
    (only,) = known.classes()
    return (Nginx if only.is_nginx else Standard)(only, known)


def ask(served, url, *headers):
    return served.answer(parse_request(url, "GET", headers))
