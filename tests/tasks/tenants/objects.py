"""Builders for the tenants tests."""

from pathlib import Path

from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.settings import Policy
from tasks.tenants.tenant import Tenant

BACKEND = {"service": {"name": "web", "port": {"number": 80}}}
ADDRESS = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}


def spec(*hosts, path="/", **more):
    http = {"paths": [{"path": path, "pathType": "Prefix", "backend": BACKEND}]}
    return {"rules": [{"host": h, "http": http} if h else {"http": http} for h in hosts], **more}


def ingress(body=None, **metadata):
    metadata = {"name": "web", "namespace": "default", "uid": "u1", **metadata}
    return {"kind": "Ingress", "metadata": metadata, "spec": body or spec("acme.example")}


def tenant(name="acme", **policy):
    return Tenant(name, "kubetend", Policy(**{"domains": ["acme.example"], **policy}), Path())


def copy_of(original, owner=None, copy=None):
    wanted = MIRRORS[original["kind"].lower()].wanted(
        owner or tenant(), original, copy, "cluster-1"
    )
    return {"kind": original["kind"], **wanted}
