"""HTTPRoutes that name a host Gateway which the tenant may use."""

from collections.abc import Callable, Collection, Iterator
from copy import deepcopy

from tasks.runtime.values import dns
from tasks.runtime.values.objects import Object, dig, namespace_of
from tasks.tenants import claims, controllers, names, rules
from tasks.tenants.claims import CATCH_ALL
from tasks.tenants.metadata import KeyRules
from tasks.tenants.mirrors.contract import Need, Site, Uses
from tasks.tenants.paths import Match, Path, Restrictions
from tasks.tenants.rules import Refusal, not_allowed
from tasks.tenants.tenant import Tenant

# Any other filter, such as ExtensionRef or ExternalAuth, is refused. None is ever dropped.
_FILTERS = (
    "CORS",
    "RequestHeaderModifier",
    "RequestMirror",
    "RequestRedirect",
    "ResponseHeaderModifier",
    "URLRewrite",
)
_MATCHES: dict[str, Match] = {"Exact": "exact", "PathPrefix": "prefix"}
_ACCEPTED = ("Accepted", "True")
_WITHHELD = "The host's operator can see the details."


class HTTPRouteMirror(Site):
    """`claims` also reads the host's GRPCRoutes and TLSRoutes, which have the same fields."""

    resource = names.HTTP_ROUTES
    setting = "gateways"

    def is_wanted(
        self, tenant: Tenant, original: Object, copy: Object | None, needed: Callable[[Need], bool]
    ) -> bool:
        """Only the tenant detaches a route. A Gateway that leaves the policy is a refusal."""
        attached = gateways_of(copy) if copy else set()
        return bool(gateways_of(original) & {*tenant.policy.gateways, *attached})

    def hosts(self, spec: Object) -> set[str]:
        return {claims.at_any_depth(host) for host in spec.get("hostnames") or ()}

    def uses(self, spec: Object) -> Uses:
        services = (each for each in _references(spec) if _is_service(each))
        return Uses([(each.get("name", ""), each.get("port", 0)) for each in services], [])

    def paths(self, obj: Object, restrictions: Restrictions = frozenset()) -> list[Path]:
        hosts = sorted(self.hosts(obj["spec"])) or [CATCH_ALL]
        return [
            _path(host, match, restrictions | _foreign_filters(rule))
            for rule in (obj["spec"].get("rules") or () if _parents(obj) else ())
            for match in _matches(rule)
            for host in hosts
        ]

    def keys(self, tenant: Tenant, original: Object, copy: Object | None) -> KeyRules:
        return tenant.keys_behind(controllers.GATEWAY)

    def status_up(self, tenant: Tenant, original: Object, copy: Object | None) -> Object | None:
        """The entries about the tenant's own Gateways stay."""
        namespace, present = namespace_of(original), dig(original, "status", "parents") or []
        ours = {*tenant.policy.gateways, *(gateways_of(copy) if copy else ())}
        parents = [each for each in present if _gateway(each["parentRef"], namespace) not in ours]
        if copy:
            parents += self._entries(tenant, original, copy)
        if len(parents) == len(present) and all(entry in present for entry in parents):
            return None
        return {"parents": parents}

    def is_more_open(self, tenant: Tenant, original: Object, copy: Object) -> bool:
        asked = {_attachment(each, namespace_of(original)) for each in _parents(original)}
        return (
            any(_attachment(each, "") not in asked for each in _parents(copy))
            or any(map(_foreign_filters, original["spec"].get("rules") or ()))
            or not _open_paths(copy).isdisjoint(_all_paths(original) - _open_paths(original))
            or super().is_more_open(tenant, original, copy)
        )

    def _entries(self, tenant: Tenant, original: Object, copy: Object) -> Iterator[Object]:
        """The copy's status, with the original's references and generation."""
        spelled = {_attachment(each, namespace_of(original)): each for each in _parents(original)}
        generation = original["metadata"].get("generation", 1)
        in_step = self.has_content(self._content(tenant, original, copy), copy)
        for entry in dig(copy, "status", "parents") or ():
            if not (parent := spelled.get(_attachment(entry["parentRef"], namespace_of(copy)))):
                continue
            conditions = []
            for each in entry.get("conditions") or ():
                seen = in_step and each.get("observedGeneration") == copy["metadata"]["generation"]
                told = {**each, "observedGeneration": generation if seen else generation - 1}
                if each["type"] != "ResolvedRefs" and (each["type"], each["status"]) != _ACCEPTED:
                    told["message"] = _WITHHELD  # it may name another owner's route
                conditions.append(told)
            yield {**entry, "parentRef": parent, "conditions": conditions}

    def _spec_refusal(self, tenant: Tenant, original: Object) -> Refusal | None:
        spec, allowed = original["spec"], tenant.policy.gateways
        if gateways_of(original).isdisjoint(allowed):
            advice = f"Use one of: {', '.join(allowed)}"
            return not_allowed("Gateway", "The route's Gateway", advice, "gateways")
        for each in _filters(spec):
            if _is_foreign(each):
                return Refusal(
                    "FilterNotAllowed",
                    f"A filter of type {each.get('type')} cannot be copied to the host, and the "
                    f"route is not served without it. Use only these: {', '.join(_FILTERS)}.",
                )
        for each in _references(spec):
            at_home = each.get("namespace") in (None, namespace_of(original))
            if not (_is_service(each) and at_home and dns.is_label(each.get("name", ""))):
                return Refusal(
                    "ReferenceNotAllowed",
                    f"The backend {each.get('name')} is no Service in the route's own namespace. "
                    "Move it there, or move the route.",
                )
        if not spec.get("hostnames"):
            return Refusal(
                "HostlessRuleNotAllowed",
                "A route with no host names would take all of its listener's. Set spec.hostnames.",
            )
        matches = [rule.get("matches") for rule in spec.get("rules") or ()]
        return (
            rules.hosts_refusal(tenant, spec["hostnames"])
            or rules.match_refusal(str(matches))
            or rules.paths_refusal(tenant, _path_texts(spec))
        )

    def _content(self, tenant: Tenant, original: Object, copy: Object) -> Object:
        spec, namespace = original["spec"], namespace_of(original)
        parents = [
            {**each, "namespace": each.get("namespace") or namespace}
            for each in _parents(original)
            if _gateway(each, namespace) in tenant.policy.gateways
        ]
        wanted = {part: spec[part] for part in ("hostnames", "rules") if part in spec}
        if any("namespace" in each for each in _references(wanted)):
            wanted = deepcopy(wanted)
            for each in _references(wanted):
                each.pop("namespace", None)  # on the host, it has another name
        return {"spec": {**wanted, "parentRefs": parents}}

    def _spec_without(self, copy: Object, paths: Collection[Path]) -> Object:
        """A match holds for all of a route's host names, so it goes for all of them."""
        spec, gone = copy["spec"], {(path.path, path.match) for path in paths}
        kept = [
            {**rule, "matches": matches}
            for rule in spec["rules"]
            if (matches := [match for match in _matches(rule) if _place(match) not in gone])
        ]
        # With no rules, a route would be given one that matches everything.
        return {**spec, "rules": kept} if kept else {**spec, "parentRefs": []}

    def _idle_spec(self, spec: Object, host: str) -> Object:
        return {"hostnames": [host]}


def gateways_of(route: Object) -> set[str]:
    """Each as `namespace/name`."""
    return {_gateway(each, namespace_of(route)) for each in _parents(route)} - {""}


def listener_hosts(route: Object, gateways: dict[str, Object]) -> Iterator[str]:
    """The exact names that a route with none of its own takes from its listeners."""
    for parent in _parents(route):
        gateway = gateways.get(_gateway(parent, namespace_of(route)))
        for listener in dig(gateway, "spec", "listeners") or ():
            host = listener.get("hostname") or "*"
            if parent.get("sectionName") in (None, listener.get("name")) and "*" not in host:
                yield host


def _parents(route: Object) -> list[Object]:
    return dig(route, "spec", "parentRefs") or []


def _gateway(parent: Object, namespace: str) -> str:
    group, kind = parent.get("group", names.GATEWAYS.group), parent.get("kind", "Gateway")
    if (group, kind) != (names.GATEWAYS.group, "Gateway"):
        return ""
    return f"{parent.get('namespace') or namespace}/{parent.get('name')}"


def _attachment(parent: Object, namespace: str) -> tuple[str, str | None, int | None]:
    return _gateway(parent, namespace), parent.get("sectionName"), parent.get("port")


def _filters(spec: Object) -> Iterator[Object]:
    for rule in spec.get("rules") or ():
        for holder in (rule, *(rule.get("backendRefs") or ())):
            yield from holder.get("filters") or ()


def _is_foreign(each: Object) -> bool:
    return each.get("type") not in _FILTERS or bool(each.keys() & {"extensionRef", "externalAuth"})


def _foreign_filters(rule: Object) -> Restrictions:
    """What such a filter does is unknown, so it counts as a login."""
    found = filter(_is_foreign, _filters({"rules": [rule]}))
    return frozenset(("filter", str(each)) for each in found)


def _matches(rule: Object) -> list[Object]:
    return rule.get("matches") or [{}]


def _place(match: Object) -> tuple[str, Match]:
    path = match.get("path") or {}
    return path.get("value", "/"), _MATCHES.get(path.get("type", "PathPrefix"), "pattern")


def _path(host: str, match: Object, restrictions: Restrictions) -> Path:
    return Path(host, *_place(match), restrictions)


def _all_paths(route: Object) -> set[tuple[str, Match]]:
    return {_place(match) for rule in route["spec"].get("rules") or () for match in _matches(rule)}


def _open_paths(route: Object) -> set[tuple[str, Match]]:
    """Those that reach a backend whatever the request's method, headers and query are."""
    forwarding = (rule for rule in route["spec"].get("rules") or () if rule.get("backendRefs"))
    return {_place(m) for rule in forwarding for m in _matches(rule) if m.keys() <= {"path"}}


def _path_texts(spec: Object) -> Iterator[str]:
    yield from (text for text, _ in sorted(_all_paths({"spec": spec})))
    for each in _filters(spec):
        for kind in ("urlRewrite", "requestRedirect"):
            yield from map(str, (dig(each, kind, "path") or {}).values())


def _references(spec: Object) -> Iterator[Object]:
    for rule in spec.get("rules") or ():
        yield from rule.get("backendRefs") or ()
    for each in _filters(spec):
        if mirrored := dig(each, "requestMirror", "backendRef"):
            yield mirrored


def _is_service(reference: Object) -> bool:
    return not reference.get("group") and reference.get("kind", "Service") == "Service"
