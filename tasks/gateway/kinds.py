"""The kinds whose statuses can be published, and the keys that name their objects."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Literal

from tasks.runtime.errors import BadInput
from tasks.runtime.values.dns import DOMAIN, LABEL
from tasks.runtime.values.objects import Object, Resource, name_of, namespace_of
from tasks.runtime.values.refs import ObjectRef

GROUP = "gateway.networking.k8s.io"

CONTROLLER = rf"{DOMAIN}/[A-Za-z0-9/\-._~%!$&'()*+,;=:]+"

MOST_CONDITIONS = 8
MOST_ADDRESSES = 16
LONGEST_MESSAGE = 32_768
MOST_OBJECTS = 100_000  # in one controller's snapshot

Shape = Literal["class", "gateway", "listenerSet", "route", "policy", "conditions"]


@dataclass(frozen=True)
class Entries:
    """A status list that controllers share, each with entries of its own."""

    field: str
    reference: str
    limit: int


PARENTS = Entries("parents", "parentRef", 32)
ANCESTORS = Entries("ancestors", "ancestorRef", 16)


@dataclass(frozen=True)
class Kind:
    resource: Resource
    shape: Shape

    @property
    def name(self) -> str:
        return self.resource.kind

    @property
    def entries(self) -> Entries | None:
        return {"route": PARENTS, "policy": ANCESTORS}.get(self.shape)


def _row(name: str, plural: str, shape: Shape, group: str = GROUP) -> tuple[str, Kind]:
    return name, Kind(Resource(group, None, plural, name, namespaced=shape != "class"), shape)


KINDS = dict(
    [
        _row("GatewayClass", "gatewayclasses", "class"),
        _row("Gateway", "gateways", "gateway"),
        _row("ListenerSet", "listenersets", "listenerSet"),
        _row("HTTPRoute", "httproutes", "route"),
        _row("GRPCRoute", "grpcroutes", "route"),
        _row("TLSRoute", "tlsroutes", "route"),
        _row("TCPRoute", "tcproutes", "route"),
        _row("UDPRoute", "udproutes", "route"),
        _row("BackendTLSPolicy", "backendtlspolicies", "policy"),
        _row("NginxGateway", "nginxgateways", "conditions", "gateway.nginx.org"),
    ]
)
CLASSES, GATEWAYS = KINDS["GatewayClass"], KINDS["Gateway"]
JUDGED = [kind for kind in KINDS.values() if kind.resource.group == GROUP]  # by `check/`
GRANTS = Resource(GROUP, None, "referencegrants", "ReferenceGrant")

_KEY = re.compile(
    rf"(?P<kind>\w+)/((?P<namespace>{LABEL})/)?(?P<name>{DOMAIN})@(?P<controller>{CONTROLLER})"
)


def address(kind: str, namespace: str | None, name: str) -> str:
    """Names an object: `HTTPRoute/shop/web` or `GatewayClass/edge`."""
    return f"{kind}/{namespace}/{name}" if namespace else f"{kind}/{name}"


def address_of(obj: Object) -> str:
    return address(obj["kind"], namespace_of(obj), name_of(obj))


def kind_at(where: str) -> Kind:
    return KINDS[where.partition("/")[0]]


def key_for(where: str, controller: str) -> str:
    return f"{where}@{controller}"


def ref_at(where: str) -> ObjectRef:
    kind, _, path = where.partition("/")
    return ObjectRef(kind, *path.rpartition("/")[::2])


def controller_ref(controller: str) -> ObjectRef:
    """A slash would make the name's domain read as a namespace."""
    return ObjectRef("controller", "", controller.replace("/", ":"))


def parse_key(key: str) -> tuple[ObjectRef, str]:
    match = _KEY.fullmatch(key)
    kind = match and KINDS.get(match["kind"])
    if not match or not kind or kind.resource.namespaced != bool(match["namespace"]):
        raise BadInput(f"{key!r} is not a key. Write one like HTTPRoute/shop/web@example.com/edge.")
    return ObjectRef(kind.name, match["namespace"] or "", match["name"]), match["controller"]


def typed_address(value: str) -> Object:
    try:
        ipaddress.ip_address(value)
    except ValueError:
        return {"type": "Hostname", "value": value}
    return {"type": "IPAddress", "value": value}
