"""Finds the redirects that a client would follow for ever."""

from tasks.gateway import codes
from tasks.gateway.check.model import Analysis, Parent, Rule
from tasks.gateway.check.traffic.matches import Match, Request
from tasks.gateway.check.traffic.tables import Tables
from tasks.gateway.check.traffic.takeovers import examples
from tasks.gateway.check.traffic.trace import location, parse_request
from tasks.runtime.errors import BadInput

_MOST_HOPS = 20  # where browsers give up


def check(analysis: Analysis, tables: Tables) -> None:
    told: set[Rule] = set()
    for gateway, request in examples(tables, redirects=True):
        hops = _endless(tables, gateway, request)
        again = [url for match, url in hops[1:] if match.rule is hops[0][0].rule]
        if again and hops[0][0].rule not in told:
            told.update(match.rule for match, _ in hops)
            (match, url), (_, following) = hops[:2]
            message = f"{match.rule} sends {request} to {url}, and from there to itself again."
            # Between two addresses, the route of a chart that was not rendered may step in.
            is_sure = url == following or not analysis.inventory.makers.charts
            item = match.route.item
            analysis.faults.say(
                codes.REDIRECT_LOOP, item, message, "", None if is_sure else "warning"
            )


def _endless(tables: Tables, gateway: Parent, request: Request) -> list[tuple[Match, str]]:
    """Each hop's match and where it leads, if they never end."""
    hops: list[tuple[Match, str]] = []
    first_host = request.host
    while len(hops) < _MOST_HOPS:
        listener = tables.listener_for(gateway, request.scheme, request.port, request.host)
        placed = listener and tables.of[listener].winner(request)
        if not listener or not placed or not (redirect := placed.match.rule.redirect):
            return []
        if request.host not in (first_host, placed.pattern, listener.spec.hostname):
            return []  # nothing says that this name leads to this Gateway
        hops.append((placed.match, url := location(redirect, placed.match, request)))
        # A load balancer in front sets these afresh.
        kept = [f"{k}: {v}" for k, v in request.headers.items() if "forwarded" not in k]
        method = request.method if redirect.status_code in (307, 308) else "GET"
        try:
            request = parse_request(url, method, kept)
        except BadInput:
            return []
    return hops
