"""Sends requests through both sides, on paper, and gathers the differences by their cause."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice
from typing import Any, NamedTuple
from urllib.parse import urlencode

from tasks.gateway import codes
from tasks.gateway.check.inventory import Item
from tasks.gateway.check.model import Parent
from tasks.gateway.check.traffic.matches import Request
from tasks.gateway.compare import differences
from tasks.gateway.compare.answers import NOT_SERVED, UNKNOWN, Answer, Place, Quirk
from tasks.gateway.compare.controller import Controller
from tasks.gateway.compare.differences import Change, is_upgrade
from tasks.gateway.compare.requests import Probe, probes
from tasks.gateway.compare.routes import PORTS, Routes
from tasks.runtime.values.hostnames import wildcard_over

_MOST_SHARED = 50  # matches of routes for many hosts, tried on each: this keeps the cost linear
_NOTHING: dict[str, str] = {}


class Sides(NamedTuple):
    controller: Controller | None
    gateway: Parent


@dataclass(eq=False)
class Difference:
    change: Change
    request: Request  # the first that showed it
    before: Answer
    after: Answer
    ingresses: dict[Item[Any], None] = field(default_factory=dict)
    traffic: int = 0


def naming(controllers: Sequence[Controller], host: str) -> list[Controller]:
    """Those whose Ingresses name the host most exactly."""
    for name in (host, wildcard_over(host), ""):
        if found := [each for each in controllers if name in each.hosts]:
            return found
    return []


def request_for(scheme: str, host: str, probe: Probe) -> Request:
    if not probe.needs:
        return Request(scheme, PORTS[scheme], host, probe.path, "GET", _NOTHING, _NOTHING)
    given: dict[str, dict[str, str]] = {"method": {}, "header": {}, "query": {}}
    for need in probe.needs:
        given[need.part][need.name] = need.value
    method, query = given["method"].get("", "GET"), given["query"]
    return Request(
        scheme, PORTS[scheme], host, probe.path, method, given["header"], query, urlencode(query)
    )


class Comparison:
    def __init__(self, controllers: Sequence[Controller], routes: Routes) -> None:
        self.controllers = controllers
        self.routes = routes
        self.found: dict[Hashable, Difference] = {}
        self.skipped: dict[str, dict[str, None]] = {}  # what was not checked, by why
        self.compared = 0
        self._places: set[Place | None] = set()  # that have answered
        self._by_places: dict[tuple[Place | None, Place | None], Change] = {}
        self._by_quirk: dict[Quirk, Change] = {}
        self._mistyped: set[str] = set()

    def skip(self, what: str, why: str) -> None:
        self.skipped.setdefault(why, {})[what] = None

    def reached(self) -> set[Item[Any]]:
        """The Ingresses and routes that have answered a request."""
        return {place.item for place in self._places if place}

    def example_of(self, name: str) -> str:
        """A host that only this name or wildcard describes."""
        if name and not name.startswith("*"):
            return name
        hosts = (f"any{number or ''}{name[1:] or '.example'}" for number in count())
        sides = [self.routes.hosts, *(each.hosts for each in self.controllers)]
        return next(host for host in hosts if not any(host in side for side in sides))

    def hosts(self) -> Iterator[str]:
        """The Ingresses' first, so that a route's mistyped host is known by the time it comes."""
        names = chain(*(each.hosts for each in self.controllers), self.routes.hosts)
        for name in dict.fromkeys(names):
            if name not in self._mistyped:
                yield (host := self.example_of(name))
                if name.startswith("*"):
                    yield f"deeper.{host}"

    def sides(self, host: str) -> list[Sides]:
        controllers, gateways = naming(self.controllers, host), self.routes.serving(host)
        if unread := self.routes.unread_parent(host):
            self.skip(host, f"A route for it names {unread}, which was not read.")
        elif len(controllers) > 1 and len(gateways) > 1:
            choose = "Choose one of each, with --ingress-class and --gateway."
            self.skip(host, f"Several classes and several Gateways serve it. {choose}")
        elif controllers:
            return [Sides(c, g) for c in controllers for g in gateways]
        else:
            return [Sides(None, each) for each in gateways]
        return []

    def requests(self, sides: Sides, host: str) -> Iterator[Request]:
        """What the rules name comes before the edges, since the first request is the example."""
        controller = sides.controller
        shapes = list(controller.shapes(host)) if controller else []
        for pattern, own in self.routes.shapes(sides.gateway, host):
            is_shared = pattern != host and self.example_of(pattern) != host
            if is_shared and len(own) > _MOST_SHARED:
                why = (
                    f"Only the first {_MOST_SHARED} were tried on each host that has its own rules."
                )
                self.skip(f"The matches of routes for {pattern or 'every host'}", why)
            shapes += islice(own, _MOST_SHARED if is_shared else None)
        is_secure = controller and controller.expects_https(host)
        for group in probes(dict.fromkeys(shapes)):
            for scheme in ("https", "http") if is_secure else ("http", "https"):
                for probe in group:
                    yield request_for(scheme, host, probe)

    def judge(self, sides: Sides, request: Request, *, is_given: bool = False) -> list[Difference]:
        """The differences that this request shows."""
        before, after = self._answers(sides, request)
        self.compared += 1
        self._places.update((before.place if before.status != 404 else None, after.place))
        self._places.add(before.canary)
        for each in after.extensions:
            self.skip(each.name, "What a filter or a policy does is the implementation's.")
        if before.is_like(after) and not before.protection:
            return []
        if before.status == after.status and all(is_upgrade(request, e) for e in (before, after)):
            return []
        is_unused = after.status == 404 and request.scheme == "https" and not is_given
        if is_unused and not (sides.controller and sides.controller.expects_https(request.host)):
            if before.status != 404:
                why = "No route serves it, but no Ingress asks for a certificate either."
                self.skip(f"HTTPS for {request.host}", why)
            return []
        shown = []
        for change in self._changes(sides, request, before, after):
            key = change.code, change.cause
            if not (found := self.found.get(key)):
                found = self.found[key] = Difference(change, request, before, after)
            if before.place:
                found.ingresses[before.place.item] = None
            shown.append(found)
        return shown

    def _answers(self, sides: Sides, request: Request) -> tuple[Answer, Answer]:
        before = sides.controller.answer(request) if sides.controller else NOT_SERVED
        return before, self.routes.answer(sides.gateway, request)

    def _changes(
        self, sides: Sides, request: Request, before: Answer, after: Answer
    ) -> Iterator[Change]:
        if before.status == UNKNOWN:
            self.skip(f"Requests for {request.host}", f"{before.doubt} may take them.")
            return
        if after.status == 404 and after.failure:
            if before.status != 404:
                fix = "Correct what the controller has rejected."
                yield Change(codes.SERVED, after.failure, after.failure, fix)
            return
        if is_upgrade(request, before) or is_upgrade(request, after):
            change = self._of_upgrade(sides, request, before, after)
        else:
            change = self._of_answers(sides, request, before, after)
        quirk = before.place.quirk(request.path) if before.place and before.status != 404 else None
        # Through a quirk, a request that now reaches another backend has opened nothing.
        if after.status == 200 and (before.protection or after.protection):
            targets = {to.key for to, _ in before.shares}
            if not quirk or any(to.key in targets for to, _ in after.shares):
                yield from differences.protection(before, after, self.skip)
        if not change:
            return
        is_lost = after.status == 404 and not after.doubt and not before.location
        # A route's filter may rewrite or redirect, but its backendRefs say where the rest goes.
        doubt = before.doubt or ("" if differences.is_rerouted(before, after) else after.doubt)
        if doubt and not is_lost:
            self.skip(f"Requests for {request.host}", f"{doubt} may rewrite or redirect them.")
            return
        places = before.place, after.place
        if not quirk:
            self._by_places.setdefault(places, change)
        elif places in self._by_places and not is_upgrade(request, before):
            change = self._by_places[places]
        elif not (is_upgrade(request, before) or is_upgrade(request, after)):
            first = Change(change.code, quirk, quirk.text, quirk.fix, "warning")
            change = self._by_quirk.setdefault(quirk, first)
        yield change

    def _of_answers(
        self, sides: Sides, request: Request, before: Answer, after: Answer
    ) -> Change | None:
        if before.status == 404:
            return self._newly_served(sides, request, after) if after.status < 400 else None
        if after.status == 404:
            return self._lost(sides, request, before)
        return differences.of_served(request, before, after)

    def _of_upgrade(
        self, sides: Sides, request: Request, before: Answer, after: Answer
    ) -> Change | None:
        """A redirect to HTTPS counts only if that serves it. The HTTPS request shows the rest."""
        secure = replace(request, scheme="https", port=PORTS["https"])
        was, now = self._answers(sides, secure)
        if not is_upgrade(request, after):
            if was.status == 404:
                return self._of_answers(sides, request, NOT_SERVED, after)
            if after.status == now.status == 404 or not before.place:
                return None
            if after.location and after.place:
                why, route = "It no longer leads to the same URL over HTTPS.", after.place.item
                fix = "Leave only `scheme: https` and the statusCode in the RequestRedirect filter."
                return Change(codes.REDIRECT, ("https", after.place), why, fix, owner=route)
            fix = "Attach the route to HTTPS only, and to HTTP one with a RequestRedirect to https."
            why = "The redirect to HTTPS is lost."
            return Change(codes.REDIRECT, ("https", before.place.item), why, fix)
        if was.status == 404 or not after.place:
            return None
        if is_upgrade(request, before):
            return differences.status_change(before, after) if now.status != 404 else None
        if now.status == 404:
            return self._lost(sides, secure, before)
        if before.location:
            return None
        route, fix = after.place.item, "If some client cannot use HTTPS, serve this over HTTP too."
        return Change(
            codes.REDIRECT, ("https", route), "The redirect to HTTPS is new.", fix, "warning", route
        )

    def _lost(self, sides: Sides, request: Request, before: Answer) -> Change | None:
        if not before.place:
            return None
        ingress = before.place.item
        if self.routes.analysis.inventory.is_live and any(
            self.routes.analysis.inventory.coverage.gap(kind, ingress.key.namespace)
            for kind in ("HTTPRoute", "Gateway")
        ):
            self.skip(f"Requests for {request.host}", "What could not be read may serve them.")
            return None
        absence = self.routes.absence(sides.gateway, request, ingress.key)
        self._mistyped.update(absence.mistyped)
        where = absence.owner or (ingress, before.place.part if absence.is_path else "")
        cause = where, absence.owner and absence.why, absence.mistyped
        return Change(codes.SERVED, cause, absence.why, absence.fix, owner=absence.owner)

    def _newly_served(self, sides: Sides, request: Request, after: Answer) -> Change | None:
        host, route = request.host, after.place.item if after.place else None
        if sides.controller and any(
            n in sides.controller.hosts for n in (host, wildcard_over(host))
        ):
            why, fix = "No Ingress has this path.", "narrow the route's matches"
        elif any(wildcard_over(host.partition(".")[2]) in each.hosts for each in self.controllers):
            why = "A route's wildcard covers any depth, and an Ingress's one label."
            fix = "list the hostnames"
        else:
            why, fix = "No Ingress has this host.", "correct the route's hostnames"
        return Change(
            codes.SERVED, (route, why), why, f"If that is not meant, {fix}.", "warning", route
        )
