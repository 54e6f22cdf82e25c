"""A route's rules: which are invalid, and where their backends lead."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tasks.gateway.check import specs
from tasks.gateway.check.faults import Problem
from tasks.gateway.check.inventory import Key, key_of
from tasks.gateway.check.model import Backend, Rule
from tasks.gateway.check.references import References
from tasks.runtime.values.text import did_you_mean

_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH")
_MATCH_TYPES = ("Exact", "RegularExpression")
_PATH_TYPES = ("PathPrefix", *_MATCH_TYPES)
_GRPC_FILTERS = {
    "RequestHeaderModifier": "request_header_modifier",
    "ResponseHeaderModifier": "response_header_modifier",
    "RequestMirror": "request_mirror",
    "ExtensionRef": "extension_ref",
}
_HTTP_FILTERS = {
    **_GRPC_FILTERS,
    "RequestRedirect": "request_redirect",
    "URLRewrite": "url_rewrite",
    "CORS": "cors",
    "ExternalAuth": "external_auth",
}
_PATH = re.compile(r"/(?:[-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9a-fA-F]{2})*")
_AMBIGUOUS_PATH = re.compile(r"//|/\.\.?(/|$)|%2[fF]")
_HTTP_PROTOCOLS = re.compile(
    r"kubernetes\.io/(h2c|wss?)|https?|http2|h2c?|grpc(s|-web)?|wss?|tcp|tls", re.IGNORECASE
)


def judge(route: Key, index: int, spec: specs.RuleSpec, references: References) -> Rule:
    backends = [_backend(route, ref, ref.weight, references) for ref in spec.backend_refs]
    for filters in (spec.filters, *(ref.filters for ref in spec.backend_refs)):
        for each in filters:
            if each.request_mirror:
                backends.append(_backend(route, each.request_mirror.backend_ref, None, references))
            elif each.extension_ref:
                key = key_of(each.extension_ref, route.namespace)
                references.faults.skip(key, "Only the implementation knows its own filters.")
    return Rule(index, spec, backends, next(_flaws(route.kind, spec), None))


def _backend(
    route: Key, reference: specs.ServiceRef, weight: int | None, references: References
) -> Backend:
    key = key_of(reference, route.namespace)
    backend = Backend(key, reference.port, weight)
    if key.kind != "Service":
        backend.problem = _other_kind(route, key, references)
    elif forbidden := references.forbidden(route, key):
        backend.problem = forbidden
    elif not reference.port:
        backend.problem = Problem("BackendNotFound", f"{key} is given no port.", "Add `port`.")
    elif isinstance(found := references.find(key, "BackendNotFound"), Problem):
        backend.problem = found
    elif found:
        _find_port(backend, route.kind, found.spec, references)
    else:
        backend.unchecked = True
    return backend


def _other_kind(route: Key, key: Key, references: References) -> Problem | None:
    """A custom kind that exists is taken to be one that the implementation knows."""
    inventory, is_custom = references.inventory, "." in key.kind
    if is_custom and (inventory.get(key) or inventory.why_unread(key)):
        references.faults.skip(key, "Only the implementation knows its own kinds of backend.")
        return references.forbidden(route, key)
    what = "neither a Service nor an object that exists" if is_custom else "not a Service"
    return Problem("InvalidKind", f"{key} is {what}.", "Refer to a Service.", is_custom)


def _find_port(
    backend: Backend, kind: str, service: specs.ServiceSpec, references: References
) -> None:
    if service.type == "ExternalName":
        references.faults.skip(backend.key, "Many implementations refuse the type ExternalName.")
        return
    transport = "UDP" if kind == "UDPRoute" else "TCP"
    ports = [port for port in service.ports if port.port == backend.port]
    if not ports:
        offered = ", ".join(str(port.port) for port in service.ports) or "it has none"
        message = f"{backend.key} has no port {backend.port}."
        action = f"Use a `port` of the Service, not a `targetPort`: {offered}."
        backend.problem = Problem("BackendNotFound", message, action)
        return
    port = next((each for each in ports if each.protocol == transport), ports[0])
    backend.port_name = port.name
    is_http = kind in ("HTTPRoute", "GRPCRoute")
    if port.protocol != transport:
        message = f"{backend} is {port.protocol} only, and a {kind} needs {transport}."
        backend.problem = Problem("UnsupportedProtocol", message, f"Add a {transport} port to it.")
    elif is_http and port.app_protocol and not _HTTP_PROTOCOLS.fullmatch(port.app_protocol):
        backend.problem = Problem(
            "UnsupportedProtocol",
            f"{backend} speaks {port.app_protocol}, which is not HTTP.",
            "Use another port, or correct its protocol and appProtocol.",
            choice=True,
        )


def _flaws(kind: str, spec: specs.RuleSpec) -> Iterator[Problem]:
    for match in spec.matches:
        for header in match.headers:
            yield from _one_of("a header match's type", header.type, _MATCH_TYPES)
        if isinstance(match, specs.GrpcMatch):
            yield from _one_of("a method match's type", match.method.type, _MATCH_TYPES)
        else:
            yield from _http_match(match)
    for filters in (spec.filters, *(ref.filters for ref in spec.backend_refs)):
        if filters:
            yield from _filters(kind, filters, spec)
    if spec.backend_refs and any(each.request_redirect for each in spec.filters):
        yield Problem("IncompatibleFilters", "it redirects, and has backendRefs.", "Keep one.")


def _http_match(match: specs.HttpMatch) -> Iterator[Problem]:
    path = match.path
    yield from _one_of("a path's type", path.type, _PATH_TYPES)
    if path.type != "RegularExpression" and (
        not _PATH.fullmatch(path.value) or _AMBIGUOUS_PATH.search(path.value)
    ):
        yield Problem(
            "UnsupportedValue",
            f"{path.value!r} is not a plain absolute path.",
            "Begin it with a slash and leave out //, /./, /../ and %2F, or use RegularExpression.",
        )
    if match.method:
        yield from _one_of("a method", match.method, _METHODS)
    for parameter in match.query_params:
        yield from _one_of("a query match's type", parameter.type, _MATCH_TYPES)


def _filters(kind: str, filters: Sequence[specs.Filter], rule: specs.RuleSpec) -> Iterator[Problem]:
    known = _HTTP_FILTERS if kind == "HTTPRoute" else _GRPC_FILTERS
    for each in filters:
        yield from _one_of("a filter's type", each.type, list(known))
        if each.type in known and getattr(each, known[each.type]) is None:
            yield Problem("UnsupportedValue", f"its {each.type} filter is empty.", "Fill it in.")
        if redirect := each.request_redirect:
            yield from _one_of("a redirect's scheme", redirect.scheme or "http", ("http", "https"))
            yield from _one_of("a redirect's code", redirect.status_code, (301, 302, 303, 307, 308))
        if (change := each.request_redirect or each.url_rewrite) and change.path:
            yield from _path_modifier(change.path, rule)
    types = [each.type for each in filters if each.type not in ("RequestMirror", "ExtensionRef")]
    if len(set(types)) < len(types):
        yield Problem("IncompatibleFilters", "it repeats a filter.", "Merge the two.")
    if "RequestRedirect" in types and "URLRewrite" in types:
        yield Problem("IncompatibleFilters", "it both redirects and rewrites.", "Keep one.")


def _path_modifier(path: specs.PathModifier, rule: specs.RuleSpec) -> Iterator[Problem]:
    values = {
        "ReplaceFullPath": path.replace_full_path,
        "ReplacePrefixMatch": path.replace_prefix_match,
    }
    yield from _one_of("a new path's type", path.type, list(values))
    if values.get(path.type, "") is None:
        yield Problem("UnsupportedValue", f"its {path.type} has no value.", "Give the new path.")
    matched = [m.path.type for m in rule.matches if isinstance(m, specs.HttpMatch)]
    if path.type == "ReplacePrefixMatch" and matched not in ([], ["PathPrefix"]):
        message = "ReplacePrefixMatch needs exactly one match, of the type PathPrefix."
        yield Problem("UnsupportedValue", message, "Give each prefix a rule of its own.")


def _one_of(what: str, value: Any, known: Sequence[Any]) -> Iterator[Problem]:
    if value not in known:
        hint = did_you_mean(str(value), map(str, known))
        yield Problem("UnsupportedValue", f"{what} is {value!r}.", hint)
