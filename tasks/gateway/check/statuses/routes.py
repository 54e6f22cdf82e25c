"""Attaches routes to listeners, or says which step left none."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tasks.gateway import codes
from tasks.gateway.check import specs
from tasks.gateway.check.faults import Problem
from tasks.gateway.check.hosts import HostIndex
from tasks.gateway.check.inventory import Item, Key, key_of
from tasks.gateway.check.model import Attachment, Listener, Parent, Route
from tasks.gateway.check.references import References
from tasks.gateway.check.statuses import route_rules
from tasks.gateway.check.statuses.gateways import report_missing_parent
from tasks.gateway.check.statuses.listeners import terminates
from tasks.runtime.values.hostnames import intersection
from tasks.runtime.values.text import did_you_mean, shorten

_RIVALS = {"HTTPRoute": "GRPCRoute", "GRPCRoute": "HTTPRoute"}


def judge_routes(parents: Mapping[Key, Parent], references: References) -> list[Route]:
    attacher = _Attacher(parents, references)
    return [attacher.judge(item) for item in references.inventory.oldest_first(*specs.ROUTE_KINDS)]


def hosts_on(listener: Listener, route: Route) -> dict[str, str]:
    """Each of the route's hostnames that the listener serves, with what is left of it there."""
    if route.item.key.kind in ("TCPRoute", "UDPRoute"):
        return {"": ""}
    names = route.item.spec.hostnames or ("",)
    if not (own := listener.spec.hostname):
        return {name: name for name in names}
    return {name: left for name in names if (left := intersection(own, name)) is not None}


class _Attacher:
    """Takes routes oldest first."""

    def __init__(self, parents: Mapping[Key, Parent], references: References) -> None:
        self._parents = parents
        self._references = references
        self._faults = references.faults
        self._exclusions: dict[tuple[Listener, str], str] = {}
        self._hosts: dict[tuple[Listener, str], HostIndex[Route]] = defaultdict(HostIndex)
        self._has_rivals = all(references.inventory.items[kind] for kind in _RIVALS)

    def judge(self, item: Item[specs.RouteSpec]) -> Route:
        rules = [
            route_rules.judge(item.key, index, spec, self._references)
            for index, spec in enumerate(item.spec.rules)
        ]
        route = Route(item, rules)
        for reference in item.spec.parent_refs:
            key = key_of(reference, item.key.namespace)
            if not (parent := self._parents.get(key)):
                report_missing_parent(item, key, self._references)
            elif isinstance(found := self._narrow(route, reference, parent), Problem):
                route.attachments.append(Attachment(reference, parent, [], found))
                parent.rejected.append((route, found))
            else:
                route.attachments.append(Attachment(reference, parent, found, None))
                self._attach(route, found)
        self._report_parents(route)
        self._report_rules(route)
        return route

    def _attach(self, route: Route, listeners: Sequence[Listener]) -> None:
        for listener in listeners:
            listener.routes[route] = None
            if self._has_rivals:
                for host in hosts_on(listener, route).values():
                    self._hosts[listener, route.item.key.kind].add(host, route)

    def _narrow(
        self, route: Route, reference: specs.ParentRef, parent: Parent
    ) -> list[Listener] | Problem:
        name = parent.item.key
        if parent.refusal and not parent.listeners:
            return Problem("NoMatchingParent", f"{name} is rejected.", "Correct it.", choice=True)
        named = [
            each
            for each in parent.listeners
            if reference.section_name in ("", each.spec.name)
            and reference.port in (None, each.spec.port)
        ]
        if not named:
            return self._no_such_listener(route, reference, parent)
        if not (allowed := [each for each in named if not self._exclusion(each, route)]):
            why = "; ".join(f"{e.spec.name} {self._exclusion(e, route)}" for e in named[:3])
            key = route.item.key
            return Problem(
                "NotAllowedByListeners",
                f"No listener of {name} allows it: {why}.",
                self._better(route, parent)
                or f"Admit {key.kind}s from {key.namespace} in a listener's allowedRoutes.",
                choice=any(_may_carry(each, key.kind) for each in named),
            )
        if not (
            matching := [
                each for each in allowed if not each.spec.hostname or hosts_on(each, route)
            ]
        ):
            served = _listed([each.spec.hostname for each in allowed])
            return Problem(
                "NoMatchingListenerHostname",
                f"{name} serves {served} here, not {_listed(route.item.spec.hostnames)}.",
                self._better(route, parent) or "Correct the hostnames, or add a listener for them.",
            )
        if route.rules and all(rule.dropped for rule in route.rules):
            return route.rules[0].dropped or matching
        return self._unrivalled(route, matching) if self._has_rivals else matching

    def _unrivalled(self, route: Route, listeners: list[Listener]) -> list[Listener] | Problem:
        """An HTTPRoute and a GRPCRoute cannot share a hostname on one listener."""
        kind, lost = _RIVALS.get(route.item.key.kind, ""), {}
        for listener in listeners:
            for host in hosts_on(listener, route).values():
                if rival := self._hosts[listener, kind].intersecting(host):
                    lost[listener] = Problem(
                        "HostnameConflict",
                        f"The older {rival.item.key} has its hostname on {listener}.",
                        "Give gRPC a hostname of its own, or use HTTPRoutes for both.",
                        choice=True,
                    )
        if len(lost) == len(listeners):
            return lost[listeners[0]]
        for problem in lost.values():
            self._faults.add(codes.HOSTNAME_DROPPED, route.item, problem)
        return [each for each in listeners if each not in lost]

    def _exclusion(self, listener: Listener, route: Route) -> str:
        kind, namespace, _ = route.item.key
        if kind not in listener.kinds:
            return f"takes {' and '.join(listener.kinds) or 'no kind of route'}"
        if (listener, namespace) not in self._exclusions:
            rule, home = listener.spec.allowed_routes.namespaces, listener.parent.item.key.namespace
            why = self._references.excludes(rule, "Same", home, namespace)
            self._exclusions[listener, namespace] = why
        return self._exclusions[listener, namespace]

    def _no_such_listener(self, route: Route, ref: specs.ParentRef, parent: Parent) -> Problem:
        wanted = f" named {ref.section_name!r}" if ref.section_name else ""
        wanted += f" on port {ref.port}" if ref.port else ""
        names = [each.spec.name for each in parent.listeners]
        if ref.section_name and ref.section_name not in names:
            hint = did_you_mean(ref.section_name, names)
        else:
            ports = [f"{each.spec.name} on {each.spec.port}" for each in parent.listeners]
            hint = f"It has {_listed(ports)}."
        action = f"{hint} {self._better(route, parent)}".strip()
        return Problem("NoMatchingParent", f"{parent.item.key} has no listener{wanted}.", action)

    def _better(self, route: Route, parent: Parent) -> str:
        for each in parent.listeners if parent.owner is None else parent.owner.listeners:
            if each.is_usable and not self._exclusion(each, route) and hosts_on(each, route):
                return f"The {each} would take it."
        return ""

    def _report_parents(self, route: Route) -> None:
        item, faults = route.item, self._faults
        if not item.spec.parent_refs and not item.spec.use_default_gateways:
            faults.say(codes.NO_PARENT, item, "It has no parentRefs.", "Name a Gateway.", "warning")
        served: set[str] = set()
        for each in route.attachments:
            if each.parent.refusal and not each.parent.listeners and each.parent.item.file:
                continue  # the parent's finding is the cause
            if each.refusal and not any(each.refusal is rule.dropped for rule in route.rules):
                faults.add(codes.NOT_ACCEPTED, item, each.refusal)
            elif each.listeners and not any(listener.is_usable for listener in each.listeners):
                self._report_unserved(item, each.listeners[0])
            if len(item.spec.hostnames) > 1:
                served.update(*(hosts_on(listener, route) for listener in each.listeners))
        if served and (dropped := [name for name in item.spec.hostnames if name not in served]):
            message = f"None of its listeners serves {_listed(dropped)}."
            faults.say(codes.HOSTNAME_DROPPED, item, message, "Add a listener, or drop the name.")

    def _report_unserved(self, item: Item[specs.RouteSpec], listener: Listener) -> None:
        """The parent's own finding is enough, unless this route is a change to a live cluster."""
        parent = listener.parent
        if item.file and not parent.item.file:
            cause = listener.refusal or parent.refusal or next(iter(listener.unresolved), None)
            message = f"It is attached to {listener}, which cannot serve."
            problem = Problem(
                "", message, f"Correct {parent.item.key}.", bool(cause and cause.choice)
            )
            self._faults.add(codes.NOT_SERVED, item, problem)

    def _report_rules(self, route: Route) -> None:
        item, faults = route.item, self._faults
        for rule in route.rules:
            for backend in rule.backends:
                if backend.problem:
                    faults.add(codes.UNRESOLVED, item, backend.problem.at(str(rule)))
            if rule.dropped:
                faults.add(codes.RULE_DROPPED, item, rule.dropped.at(str(rule)))
            elif not any(backend.weight for backend in rule.backends) and not any(
                each.request_redirect or each.extension_ref for each in rule.spec.filters
            ):
                message = f"{rule} has no backend with a weight, so its requests fail."
                faults.say(codes.NO_BACKEND, item, message, "Add a backend or a redirect.")


def _may_carry(listener: Listener, kind: str) -> bool:
    """Whether an implementation may take a kind there that the API does not promise."""
    if listener.refusal and listener.refusal.reason == "UnsupportedProtocol":
        return listener.refusal.choice
    is_listed = any(each.kind == kind for each in listener.spec.allowed_routes.kinds)
    is_open = is_listed or not listener.spec.allowed_routes.kinds
    return (
        kind == "TCPRoute"
        and listener.spec.protocol == "TLS"
        and is_open
        and terminates(listener.spec)
    )


def _listed(names: Sequence[str]) -> str:
    return shorten(", ".join(dict.fromkeys(names)), 300)
