"""What a change does to other routes' requests, found by trying one request for each match."""

from collections.abc import Iterator
from urllib.parse import urlencode

from tasks.gateway import codes
from tasks.gateway.check.model import Analysis, Parent
from tasks.gateway.check.traffic.matches import Request
from tasks.gateway.check.traffic.tables import Tables


def check(before: Analysis, after: Analysis, new: Tables) -> None:
    old, told = Tables(before), set()
    for parent, request in (*examples(old), *examples(new)):
        gateway = parent.item.key
        if gateway not in before.parents or gateway not in after.parents:
            continue
        if not (was := old.winner(before.parents[gateway], request)):
            continue
        loser = after.inventory.get(was.match.route.item.key)
        now = new.winner(after.parents[gateway], request)
        taker = now.match.route.item if now else None
        # Whoever changes a route means to change its requests.
        if loser is None or loser.file or taker is loser or (loser, taker) in told:
            continue
        told.add((loser, taker))
        if now and taker:
            after.faults.say(
                codes.TAKEOVER,
                taker,
                f"{now.match.rule} would take requests from {was.match.owner}, such as {request}.",
                "If that is not meant, narrow its hostnames or matches.",
            )
        else:
            after.faults.say(
                codes.TRAFFIC_LOST,
                loser,
                f"{was.match.rule} would lose requests to no other route, such as {request}.",
                f"Keep a listener of {gateway} for them, and attach the route to it.",
            )


def examples(tables: Tables, *, redirects: bool = False) -> Iterator[tuple[Parent, Request]]:
    """A request for each match, or for each that redirects."""
    for listener, table in tables.of.items():
        for (_, match), host in table.placed:
            if match.has_regex or (redirects and not match.rule.redirect):
                continue
            given: dict[str, dict[str, str]] = {"method": {}, "header": {}, "query": {}}
            for need in sorted(match.needs):
                given[need.part][need.name] = need.value
            request = Request(
                listener.spec.protocol.lower(),
                listener.spec.port,
                host.replace("*", "any") or "any.example",
                match.path or "/",
                given["method"].get("", "GET"),
                given["header"],
                given["query"],
                urlencode(given["query"]),
            )
            yield listener.parent.gateway, request
