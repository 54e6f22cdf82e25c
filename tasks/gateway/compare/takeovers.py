"""Finds the routes of a change that would take requests from an Ingress."""

from collections.abc import Iterator, Sequence

from tasks.gateway import codes
from tasks.gateway.check.inventory import Inventory
from tasks.gateway.check.model import Analysis
from tasks.gateway.check.statuses.analysis import analyse
from tasks.gateway.compare.comparison import Comparison
from tasks.gateway.compare.controller import Controller
from tasks.gateway.compare.policies import Policies
from tasks.gateway.compare.routes import Routes
from tasks.gateway.compare.rules import url_of
from tasks.runtime.findings.finding import Finding
from tasks.runtime.values.refs import ObjectRef


def check(
    controllers: Sequence[Controller], cluster: Inventory, after: Analysis
) -> Iterator[Finding]:
    """A request that a route has already is not taken from the Ingress again."""
    if not (controllers and after.gateways):
        return
    before = analyse(cluster)
    old, new = (Routes(each, Policies(), each.gateways) for each in (before, after))
    comparison, told = Comparison(controllers, new), set()
    for host in comparison.hosts():
        for sides in comparison.sides(host):
            controller, earlier = sides.controller, before.parents.get(sides.gateway.item.key)
            for request in comparison.requests(sides, host) if controller else ():
                taker = new.answer(sides.gateway, request).place
                if not (controller and taker and taker.item.file):
                    continue
                was = controller.answer(request)
                if was.status == 404 or not was.place or (was.place.item, taker.item) in told:
                    continue
                if earlier and old.answer(earlier, request).place:
                    continue
                told.add((was.place.item, taker.item))
                yield codes.TAKEOVER.about(
                    ObjectRef(*taker.item.key),
                    f"{taker.part} would take requests from {was.place}, such as "
                    f"{request.method} {url_of(request)}, wherever they reach "
                    f"{sides.gateway.item.key}.",
                    "If that is meant, `kubetend gateway compare` shows what changes for them. "
                    "If not, narrow its hostnames or matches.",
                    file=taker.item.file,
                    line=taker.item.line,
                    details={"reason": None, "implementationSpecific": False},
                )
