"""Builders for the tenants tests."""

from pathlib import Path

from tasks.tenants import names
from tasks.tenants.controllers import HostClasses
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.settings import Policy
from tasks.tenants.tenant import Tenant
from tests.support.certificates import pair, secret_body

BACKEND = {"service": {"name": "web", "port": {"number": 80}}}
AUTH = "nginx.ingress.kubernetes.io/auth-type"
LOGIN = {AUTH: "basic"}
OFFICE = {"nginx.ingress.kubernetes.io/whitelist-source-range": "192.0.2.0/24"}
EXTENSION = {"type": "ExtensionRef", "extensionRef": {"group": "x.io", "kind": "Y", "name": "z"}}
NGINX, TRAEFIK = "k8s.io/ingress-nginx", "traefik.io/ingress-controller"
ADDRESS = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}


def spec(*hosts, path="/", **more):
    http = {"paths": [{"path": path, "pathType": "Prefix", "backend": BACKEND}]}
    return {"rules": [{"host": h, "http": http} if h else {"http": http} for h in hosts], **more}


def backed_by(service, host):
    body = spec(host)
    backend = {"service": {"name": service, "port": {"number": 80}}}
    body["rules"][0]["http"]["paths"][0]["backend"] = backend
    return body


def ingress(body=None, **metadata):
    metadata = {"name": "web", "namespace": "default", "uid": "u1", **metadata}
    return {"kind": "Ingress", "metadata": metadata, "spec": body or spec("acme.example")}


def tenant(name="acme", host_classes=None, **policy):
    policy = Policy(**{"domains": ["acme.example"], **policy})
    classes = host_classes or HostClasses({"public": NGINX}, "public")
    return Tenant(name, "kubetend", policy, Path(), host_classes=classes)


def copy_of(original, owner=None, copy=None):
    wanted = MIRRORS[original["kind"].lower()].wanted(
        owner or tenant(), original, copy, "cluster-1"
    )
    return {"kind": original["kind"], **wanted}


def service(name="web", **more):
    ports = [{"name": "http", "port": 80, "targetPort": 8080, "protocol": "TCP"}]
    return {"kind": "Service", "metadata": _named(name), "spec": {"ports": ports, **more}}


def endpoints(*addresses, **more):
    return [{"addresses": [a], "conditions": {"ready": True}, **more} for a in addresses]


def endpoint_slice(*addresses, of="web", name=None, **more):
    return {
        "kind": "EndpointSlice",
        "metadata": {**_named(name or f"{of}-1"), "labels": {names.SERVICE_NAME: of}},
        "addressType": "IPv4",
        "ports": [{"name": "http", "port": 8080, "protocol": "TCP"}],
        "endpoints": endpoints(*addresses),
        **more,
    }


def secret(*hosts, name="tls", **options):
    return {"kind": "Secret", "metadata": _named(name), **secret_body(*pair(*hosts, **options))}


def tls(host, name="tls"):
    return spec(host, tls=[{"hosts": [host], "secretName": name}])


def route(*hosts, gateway="infra/edge", name="web", backend=(), **rule):
    """With the defaults that the real CRD fills in, since the sandbox's own sets none."""
    namespace, _, gateway = gateway.partition("/")
    parent = {"group": names.GATEWAYS.group, "kind": "Gateway", "namespace": namespace}
    target = {"group": "", "kind": "Service", "name": "web", "port": 80, "weight": 1}
    matches = [{"path": {"type": "PathPrefix", "value": "/"}}]
    body = {
        "parentRefs": [{**parent, "name": gateway}],
        "rules": [{"matches": matches, "backendRefs": [{**target, **dict(backend)}], **rule}],
    }
    body |= {"hostnames": [*hosts]} if hosts else {}
    return {"kind": "HTTPRoute", "metadata": _named(name), "spec": body}


def _named(name):
    return {"name": name, "namespace": "default", "uid": "u1"}
