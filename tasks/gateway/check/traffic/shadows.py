"""Finds the rules that no request can reach."""

from tasks.gateway import codes
from tasks.gateway.check.faults import Faults, Problem
from tasks.gateway.check.model import Listener, Route, Rule
from tasks.gateway.check.traffic.matches import CRITERIA
from tasks.gateway.check.traffic.tables import Placed, Tables


def check(tables: Tables, faults: Faults) -> None:
    reachable: set[Rule] = set()
    shadowed: dict[Rule, tuple[Route, Problem]] = {}
    for listener, table in tables.of.items():
        for placed, host in table.placed:
            rule = placed.match.rule
            if rule in reachable:
                continue
            if problem := _shadow(tables, listener, placed, host):
                shadowed.setdefault(rule, (placed.match.route, problem))
            else:
                reachable.add(rule)
    for rule, (route, problem) in shadowed.items():
        if rule not in reachable:
            faults.add(codes.SHADOWED, route.item, problem.at(f"{rule} can never match"), "warning")


def advantage(winner: Placed, loser: Placed) -> str:
    places = zip(CRITERIA, winner.rank, loser.rank, strict=True)
    return next((name for name, one, other in places if one != other), "the earlier match")


def _shadow(tables: Tables, listener: Listener, placed: Placed, host: str) -> Problem | None:
    spec, match = listener.spec, placed.match
    if host != spec.hostname:
        taker = tables.listener_for(listener.parent.gateway, spec.protocol.lower(), spec.port, host)
        if taker is not listener:
            message = f"requests for {host} go to {taker}."
            return Problem("", message, "Attach the route to that listener.", choice=True)
    best = tables.of[listener].first_covering(host, match.path_type, match.path, match.needs)
    if best is None or best.match.rule is match.rule or best.rank >= placed.rank:
        return None
    return Problem(
        "",
        f"{best.match.owner} takes all its requests ({match}) by {advantage(best, placed)}.",
        "Remove one of the two, or make this one more specific.",
        # Many implementations rank by what the listener leaves of a hostname.
        choice=best.pattern != placed.pattern,
    )
