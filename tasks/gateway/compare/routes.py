"""How the Gateways answer a request, by the tracer's tables."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

from tasks.gateway.check.hosts import patterns_over
from tasks.gateway.check.inventory import Item, Key, key_of
from tasks.gateway.check.model import Analysis, Backend, Listener, Parent, Route, Rule
from tasks.gateway.check.statuses import rejections
from tasks.gateway.check.traffic import trace
from tasks.gateway.check.traffic.matches import REGEX, Match, Request
from tasks.gateway.check.traffic.tables import PROTOCOLS, Table, Tables
from tasks.gateway.compare.answers import (
    CLIENT_CERTIFICATE,
    ENCRYPTED,
    LOGIN,
    NOT_SERVED,
    PASSED_THROUGH,
    Answer,
    Extension,
    Place,
    Target,
    shares_of,
)
from tasks.gateway.compare.policies import Policies
from tasks.gateway.compare.requests import Shape
from tasks.runtime.values.refs import ObjectRef

PORTS = {"http": 80, "https": 443}


class Absence(NamedTuple):
    """Why no route takes a request."""

    why: str
    fix: str
    owner: Item[Any] | None = None  # if the fault is not the Ingress's alone
    is_path: bool = False  # the host's other paths are served
    mistyped: tuple[str, ...] = ()


class Routes:
    def __init__(self, analysis: Analysis, policies: Policies, gateways: list[Parent]) -> None:
        self.analysis = analysis
        self.gateways = gateways
        self.tables = Tables(analysis)
        self.ports = {(g, scheme): _port(g, scheme) for g in gateways for scheme in PORTS}
        self.hosts: dict[str, dict[Parent, dict[Shape, None]]] = {}
        self._policies = policies
        self._rules: dict[Rule, Answer] = {}
        self._answers: dict[tuple[Listener, Rule], Answer] = {}
        self._naming: dict[str, list[Route]] = defaultdict(list)
        self._faults = {
            f.subject: f for f in reversed(analysis.faults.found) if f.severity == "error"
        }
        self._broken: dict[tuple[Parent, int, str], Listener] = {}
        for route in analysis.routes:
            for name in route.item.spec.hostnames or ("",):
                self._naming[name].append(route)
        for gateway in gateways:
            self._index(gateway)

    def _index(self, gateway: Parent) -> None:
        ports = [self.ports[gateway, scheme] for scheme in PORTS]
        tables: dict[Table, None] = {}
        for each in gateway.all_listeners():
            if not each.is_usable:
                self._broken[gateway, each.spec.port, each.spec.hostname] = each
            elif each.spec.port in ports and each.spec.protocol != "UDP":
                tables[self.tables.of[each]] = None
        for table in tables:
            for (_, match), host in table.placed:
                shape = Shape(
                    match.path or "/", match.path_type == REGEX, tuple(sorted(match.needs))
                )
                self.hosts.setdefault(host, {}).setdefault(gateway, {})[shape] = None

    def parameters(self) -> set[str]:
        """The names in a query that some rule looks at."""
        shapes = (shape for on in self.hosts.values() for own in on.values() for shape in own)
        return {need.name for shape in shapes for need in shape.needs if need.part == "query"}

    def serving(self, host: str) -> list[Parent]:
        """The Gateways whose routes name it most exactly. Without such, one that might have."""
        for pattern in patterns_over(host):
            if found := self.hosts.get(pattern):
                return list(found)
        meant = (
            a.parent.gateway for route in self._naming.get(host, ()) for a in route.attachments
        )
        return [next((g for g in meant if (g, "http") in self.ports), self.gateways[0])]

    def unread_parent(self, host: str) -> Key | None:
        """A Gateway that a route for this host names, and that may exist unseen."""
        for route in self._naming.get(host, ()) if host not in self.hosts else ():
            for reference in route.item.spec.parent_refs:
                key = key_of(reference, route.item.key.namespace)
                if key not in self.analysis.parents and self.analysis.inventory.why_unread(key):
                    return key
        return None

    def listener(self, gateway: Parent, request: Request) -> Listener | None:
        port = self.ports[gateway, request.scheme]
        return self.tables.listener_for(gateway, request.scheme, port, request.host)

    def answer(self, gateway: Parent, request: Request) -> Answer:
        listener = self.listener(gateway, request)
        if not listener or not (placed := self.tables.of[listener].winner(request)):
            return NOT_SERVED
        match = placed.match
        if not (base := self._answers.get((listener, match.rule))):
            base = self._answers[listener, match.rule] = self._on_listener(listener, match)
        if base.status == 200 and base.tls != PASSED_THROUGH:
            return Answer(200, base.shares, trace.seen_path(match, request.path), *base[3:])
        if base.status in (200, 404, 500) or not (redirect := match.rule.redirect):
            return base
        return Answer(base.status, (), "", trace.location(redirect, match, request), *base[4:])

    def _on_listener(self, listener: Listener, match: Match) -> Answer:
        if self.analysis.inventory.is_live:
            for rejection in rejections.on_the_way(listener.parent.gateway, listener, match.route):
                return Answer(failure=rejection)
        if not (answer := self._rules.get(match.rule)):
            answer = self._rules[match.rule] = self._of_rule(match.route, match.rule)
        spec, gateway = listener.spec, listener.parent.gateway.item
        if spec.protocol == "TCP" or (spec.tls and spec.tls.mode == "Passthrough"):
            answer = answer._replace(tls=PASSED_THROUGH)
        elif spec.tls and answer.status == 200:
            frontend = gateway.spec.tls.frontend
            tls = next((e.tls for e in frontend.per_port if e.port == spec.port), frontend.default)
            if tls.validation and tls.validation.mode == "AllowValidOnly":
                answer = answer._replace(protection=(*answer.protection, CLIENT_CERTIFICATE))
        if not self._policies:
            return answer
        route = match.route.item.key
        targets = [
            (route, match.rule.spec.name),
            *((backend.key, backend.port_name) for backend in match.rule.backends),
            (listener.parent.item.key, spec.name),
            (gateway.key, spec.name),
            (Key("GatewayClass", "", gateway.spec.gateway_class_name), ""),
            (Key("Namespace", "", route.namespace), ""),
        ]
        attached = (each for target in targets for each in self._policies.on(*target))
        return answer._replace(extensions=tuple(dict.fromkeys((*answer.extensions, *attached))))

    def _of_rule(self, route: Route, rule: Rule) -> Answer:
        place, spec = Place(route.item, str(rule)), rule.spec
        inner = [each for backend in spec.backend_refs for each in backend.filters]
        extensions, doubt, host = [], "", ""
        guards: tuple[str, ...] = ()
        for each in (*spec.filters, *inner):
            if ref := each.extension_ref:
                extensions.append(Extension(f"{ref.kind} {route.item.key.namespace}/{ref.name}"))
                doubt = f"The filter {extensions[-1].name}"
            elif each.type == "ExternalAuth":
                guards = (LOGIN,)
            elif each.url_rewrite:
                host = each.url_rewrite.hostname
            elif changes := each.request_header_modifier:
                host = next((h.value for h in changes.set if h.name.lower() == "host"), host)
        if any(each.url_rewrite or each.request_redirect for each in inner):
            doubt = f"A backend's filter in {route.item.key}"
        if rule.redirect:
            return Answer(rule.redirect.status_code, place=place, doubt=doubt)
        weighted = [each for each in rule.backends if each.weight]
        failures = {id(each): trace.why_failing(self.analysis, each) for each in weighted}
        usable = [each for each in weighted if not failures[id(each)] or _fails_alike(each)]
        weights = [(Target(each.key, each.port or 0), each.weight or 0) for each in usable]
        failure = next(filter(None, failures.values()), "" if usable else "it has no backend.")
        return Answer(
            200 if usable else 500,
            shares_of(weights, sum(each.weight or 0 for each in weighted)),
            host=host,
            tls=ENCRYPTED if usable and all(map(self.analysis.policy_for, usable)) else "",
            protection=guards,
            place=place,
            doubt=doubt,
            extensions=tuple(extensions),
            failure=failure and f"The rule fails: {failure}",
        )

    def shapes(self, gateway: Parent, host: str) -> Iterator[tuple[str, dict[Shape, None]]]:
        for pattern in patterns_over(host):
            if found := self.hosts.get(pattern, {}).get(gateway):
                yield pattern, found

    def absence(self, gateway: Parent, request: Request, ingress: Key) -> Absence:
        host, scheme, name = request.host, request.scheme.upper(), gateway.item.key
        listener, port = self.listener(gateway, request), self.ports[gateway, request.scheme]
        routes = [r for p in patterns_over(host)[:-1] for r in self._naming.get(p, ())[:20]]
        namesake = self.analysis.inventory.get(ingress._replace(kind="HTTPRoute"))
        for pattern in patterns_over(host) if not listener else ():
            if broken := self._broken.get((gateway, port, pattern)):
                fix = "Correct what `kubetend gateway check` says of it."
                return Absence(f"The {broken} cannot serve.", fix, broken.parent.item)
        if not listener and not any(e.spec.protocol == scheme for e in gateway.listeners):
            return Absence(f"{name} has no {scheme} listener.", "Add one.", gateway.item)
        for route in routes:
            fault = self._faults.get(str(ObjectRef(*route.item.key)))
            if fault and not any(each.listeners for each in route.attachments):
                return Absence(f"{route.item.key}: {fault.message}", fault.action, route.item)
        if not listener:
            fix = "Add a listener for the host, and attach a route to it."
            return Absence(f"No {scheme} listener of {name} takes the host.", fix)
        if any(route in listener.routes for route in routes):
            return Absence("No rule matches the path.", "Add a match for it.", is_path=True)
        if routes:
            why = f"{routes[0].item.key} is not attached to {listener}."
            return Absence(why, "Name that listener in its parentRefs.", routes[0].item)
        names = namesake.spec.hostnames if namesake and namesake.spec else ()
        if namesake and (near := get_close_matches(host, names, 1, 0.85)):
            why = f"No route names {host}, but {Place(namesake, '')} names {near[0]}."
            return Absence(why, "Correct that hostname, or add this one.", mistyped=(near[0],))
        return Absence("No route names the host.", "Add an HTTPRoute for it.")


def _fails_alike(backend: Backend) -> bool:
    """A missing Service or port fails on both sides if both name it, which is no difference."""
    problem = backend.problem
    return bool(problem and (problem.reason == "BackendNotFound" or problem.choice))


def _port(gateway: Parent, scheme: str) -> int:
    """traefik's listeners, for one, have its container's ports, and its Service has 80 and 443."""
    specs = [each.spec for each in gateway.all_listeners()]
    if any(each.port == PORTS[scheme] and each.protocol in PROTOCOLS[scheme] for each in specs):
        return PORTS[scheme]
    return min(
        (each.port for each in specs if each.protocol == scheme.upper()), default=PORTS[scheme]
    )
