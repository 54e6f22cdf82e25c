"""The specs of Gateway API 1.6, with the defaults that an API server would fill in.

Only types are enforced. An unknown enum value is kept, since it has a status of its own.
"""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt
from pydantic.alias_generators import to_camel

from tasks.gateway.kinds import GROUP

Port = Annotated[StrictInt, Field(ge=1, le=65535)]


class Spec(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, alias_generator=to_camel, defer_build=True
    )


class Reference(Spec):
    group: str = ""
    kind: str
    namespace: str = ""
    name: str


class SecretRef(Reference):
    kind: str = "Secret"


class ParentRef(Reference):
    group: str = GROUP
    kind: str = "Gateway"
    section_name: str = ""
    port: Port | None = None


class ServiceRef(Reference):
    kind: str = "Service"
    port: Port | None = None


class TargetRef(Reference):
    section_name: str = ""


class ClassSpec(Spec):
    controller_name: str
    description: str = ""
    parameters_ref: Reference | None = None


class Expression(Spec):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class Selector(Spec):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Expression, ...] = ()


class Namespaces(Spec):
    source: str = Field("", alias="from")  # its default depends on where it stands
    selector: Selector | None = None


class RouteKind(Spec):
    group: str = GROUP
    kind: str


class Allowed(Spec):
    namespaces: Namespaces = Namespaces()
    kinds: tuple[RouteKind, ...] = ()


class ListenerTls(Spec):
    mode: str = "Terminate"
    certificate_refs: tuple[SecretRef, ...] = ()
    options: dict[str, str] | None = None


class ListenerSpec(Spec):
    name: str
    port: Port
    protocol: str
    hostname: str = ""
    tls: ListenerTls | None = None
    allowed_routes: Allowed = Allowed()


class ClientValidation(Spec):
    ca_certificate_refs: tuple[Reference, ...] = ()
    mode: str = "AllowValidOnly"


class ClientTls(Spec):
    validation: ClientValidation | None = None


class PortTls(Spec):
    port: Port
    tls: ClientTls


class Frontend(Spec):
    default: ClientTls = ClientTls()
    per_port: tuple[PortTls, ...] = ()


class BackendTls(Spec):
    client_certificate_ref: SecretRef | None = None


class GatewayTls(Spec):
    frontend: Frontend = Frontend()
    backend: BackendTls = BackendTls()


class Address(Spec):
    type: str = "IPAddress"
    value: str = ""


class Infrastructure(Spec):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    parameters_ref: Reference | None = None


class GatewaySpec(Spec):
    gateway_class_name: str
    listeners: tuple[ListenerSpec, ...]
    addresses: tuple[Address, ...] = ()
    infrastructure: Infrastructure = Infrastructure()
    allowed_listeners: Allowed = Allowed()
    tls: GatewayTls = GatewayTls()
    default_scope: Any = None


class ListenerSetSpec(Spec):
    parent_ref: ParentRef
    listeners: tuple[ListenerSpec, ...]


class PathModifier(Spec):
    type: str
    replace_full_path: str | None = None
    replace_prefix_match: str | None = None


class Rewrite(Spec):
    hostname: str = ""
    path: PathModifier | None = None


class Redirect(Rewrite):
    scheme: str = ""
    port: Port | None = None
    status_code: StrictInt = 302


class Mirror(Spec):
    backend_ref: ServiceRef
    percent: Annotated[StrictInt, Field(ge=0, le=100)] = 100
    fraction: Any = None


class Header(Spec):
    name: str
    value: str


class HeaderModifier(Spec):
    set: tuple[Header, ...] = ()
    add: tuple[Header, ...] = ()
    remove: tuple[str, ...] = ()


class Cors(Spec):
    allow_origins: tuple[str, ...] = ()
    allow_methods: tuple[str, ...] = ()
    allow_headers: tuple[str, ...] = ()
    expose_headers: tuple[str, ...] = ()
    allow_credentials: StrictBool = False
    max_age: StrictInt = 5


class Filter(Spec):
    type: str
    request_redirect: Redirect | None = None
    url_rewrite: Rewrite | None = None
    request_mirror: Mirror | None = None
    extension_ref: Reference | None = None
    request_header_modifier: HeaderModifier | None = None
    response_header_modifier: HeaderModifier | None = None
    cors: Cors | None = None
    external_auth: Any = None


class BackendRef(ServiceRef):
    weight: Annotated[StrictInt, Field(ge=0, le=1_000_000)] = 1
    filters: tuple[Filter, ...] = ()


class PathMatch(Spec):
    type: str = "PathPrefix"
    value: str = "/"


class ValueMatch(Spec):
    type: str = "Exact"
    name: str
    value: str


class MethodMatch(Spec):
    type: str = "Exact"
    service: str = ""
    method: str = ""


class HttpMatch(Spec):
    path: PathMatch = PathMatch()
    method: str = ""
    headers: tuple[ValueMatch, ...] = ()
    query_params: tuple[ValueMatch, ...] = ()


class GrpcMatch(Spec):
    method: MethodMatch = MethodMatch()
    headers: tuple[ValueMatch, ...] = ()


class Timeouts(Spec):
    request: str | None = None
    backend_request: str | None = None


class Retry(Spec):
    codes: tuple[StrictInt, ...] = ()
    attempts: StrictInt = 0
    backoff: str | None = None


class SessionPersistence(Spec, extra="ignore"):
    absolute_timeout: str | None = None
    idle_timeout: str | None = None


class RuleSpec(Spec):
    name: str = ""
    matches: tuple[HttpMatch, ...] | tuple[GrpcMatch, ...] = ()
    filters: tuple[Filter, ...] = ()
    backend_refs: tuple[BackendRef, ...] = ()
    timeouts: Timeouts = Timeouts()
    retry: Retry = Retry()
    session_persistence: SessionPersistence = SessionPersistence()


class HttpRule(RuleSpec):
    matches: tuple[HttpMatch, ...] = ()


class GrpcRule(RuleSpec):
    matches: tuple[GrpcMatch, ...] = ()


class RouteSpec(Spec):
    parent_refs: tuple[ParentRef, ...] = ()
    hostnames: tuple[str, ...] = ()
    rules: tuple[RuleSpec, ...] = ()
    use_default_gateways: str = ""


class HttpRouteSpec(RouteSpec):
    rules: tuple[HttpRule, ...] = (HttpRule(),)


class GrpcRouteSpec(RouteSpec):
    rules: tuple[GrpcRule, ...] = ()


class ServerValidation(Spec):
    hostname: str
    ca_certificate_refs: tuple[Reference, ...] = ()
    well_known: str = Field("", alias="wellKnownCACertificates")
    subject_alt_names: Any = None


class PolicySpec(Spec):
    target_refs: tuple[TargetRef, ...]
    validation: ServerValidation
    options: dict[str, str] | None = None


class Grantee(Spec):
    group: str
    kind: str
    namespace: str


class Granted(Spec):
    group: str
    kind: str
    name: str = ""


class GrantSpec(Spec):
    grantees: tuple[Grantee, ...] = Field(alias="from")
    to: tuple[Granted, ...]


class ServicePort(Spec, extra="ignore"):
    name: str = ""
    port: Port
    protocol: str = "TCP"
    app_protocol: str = ""


class ServiceSpec(Spec, extra="ignore"):
    type: str = "ClusterIP"
    ports: tuple[ServicePort, ...] = ()


ROUTE_KINDS = ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute")

MODELS: dict[str, type[Spec]] = {
    "GatewayClass": ClassSpec,
    "Gateway": GatewaySpec,
    "ListenerSet": ListenerSetSpec,
    "HTTPRoute": HttpRouteSpec,
    "GRPCRoute": GrpcRouteSpec,
    "TLSRoute": RouteSpec,
    "TCPRoute": RouteSpec,
    "UDPRoute": RouteSpec,
    "BackendTLSPolicy": PolicySpec,
    "ReferenceGrant": GrantSpec,
    "Service": ServiceSpec,
}
