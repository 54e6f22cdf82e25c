"""How two answers to a request differ, and which cause that has."""

import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from tasks.gateway import codes
from tasks.gateway.check.inventory import Item
from tasks.gateway.check.traffic.matches import Request
from tasks.gateway.compare.answers import (
    CLIENT_CERTIFICATE,
    ENCRYPTED,
    LOGIN,
    PASSED_THROUGH,
    RATE_LIMIT,
    SOURCE_RANGE,
    Answer,
    Shares,
)
from tasks.runtime.findings.finding import Code, Severity

_URL = re.compile(r"(?:(http://[^/?]*?):80|(https://[^/?]*?):443|(\w+://[^/?]*))(?=[/?]|$)/?")
_PROTECT = {
    LOGIN: "Add an ExternalAuth filter, or your implementation's filter or policy for logins.",
    SOURCE_RANGE: "Attach your implementation's filter or policy for client addresses.",
    CLIENT_CERTIFICATE: "Set tls.frontend on the Gateway, and serve the host over HTTPS only.",
    RATE_LIMIT: "Attach your implementation's filter or policy for rate limits.",
}
_ENCRYPT = {
    ENCRYPTED: "Add a BackendTLSPolicy for the Service.",
    PASSED_THROUGH: "Use a TLSRoute, on a TLS listener in Passthrough mode.",
    "": "Have the Gateway end TLS, and speak plain HTTP to the Service.",
}


class Change(NamedTuple):
    code: Code
    cause: Hashable  # what the requests that make one difference share
    why: str
    fix: str
    severity: Severity | None = None
    owner: Item[Any] | None = None  # the subject, if that is not the Ingress


def is_upgrade(request: Request, answer: Answer) -> bool:
    """A redirect to the same URL over HTTPS. ingress-nginx drops a last slash on the way."""
    if not answer.location or request.scheme != "http":
        return False
    wanted = f"https://{request.host}{request.path}"
    return answer.location.partition("?")[0].rstrip("/") == wanted.rstrip("/")


def protection(before: Answer, after: Answer, skip: Callable[[str, str], None]) -> Iterator[Change]:
    """Of a request that a route forwards. `skip` takes what cannot be told, and why."""
    if not (before.place and after.place):
        return
    ingress, route = before.place.item, after.place.item
    for name in before.protection:
        what = f"The {name} of {ingress.key}"
        if name in after.protection:
            skip(what, "The route's side has one too. Whether it admits the same was not compared.")
        elif others := [each.name for each in after.extensions if name in each.may_provide]:
            skip(what, f"{' or '.join(others)} may provide it.")
        else:
            why = f"The {name} is lost: no filter or policy that was read provides one."
            severity: Severity = "error" if name == RATE_LIMIT else "critical"
            yield Change(codes.PROTECTION, (name, ingress, route), why, _PROTECT[name], severity)
    for name in after.protection if before.status == 200 else ():
        if name not in before.protection:
            fix = "If that is not meant, take it off this host and path."
            yield Change(
                codes.PROTECTION, ("new", name, route), f"The {name} is new.", fix, "error"
            )


def of_served(request: Request, before: Answer, after: Answer) -> Change | None:
    """Both sides have a rule for it. Only the first difference counts: the rest follow from it."""
    if not (before.place and after.place):
        return None
    ingress, route = before.place.item, after.place.item
    pair = ingress, route
    if after.status == 500:
        if before.status == 500:
            return None
        return Change(codes.SERVED, after.place, after.failure, "Correct the rule's backends.")
    if before.status == 500:
        return Change(
            codes.SERVED, pair, "The rewritten path was empty.", "Narrow the match.", "warning"
        )
    if before.location or after.location:
        return _redirect(request, before, after, pair)
    if is_rerouted(before, after):
        if canary := before.canary:
            why = f"{canary} picks a backend by header, then by cookie, then by weight."
            fix = "Give the route the same weights, and a match for each header and cookie."
            return Change(codes.BACKEND, (canary.item, route), why, fix)
        fix = "Name the same backend, or add a rule for this path."
        return Change(codes.BACKEND, (*pair, before.shares, after.shares), after.failure, fix)
    if before.tls != after.tls:
        return Change(codes.BACKEND, (*pair, "tls"), "", _ENCRYPT[before.tls])
    if unquote(before.path) != unquote(after.path):
        fix = "Add a URLRewrite filter that gives the same path, or correct the one it has."
        return Change(codes.PATH, pair, "", fix)
    if (before.host or request.host) != (after.host or request.host):
        fix = f"Set the hostname of a URLRewrite filter to {before.host or request.host}."
        return Change(codes.BACKEND, (*pair, "host"), "The backend gets another Host header.", fix)
    return None


def is_rerouted(before: Answer, after: Answer) -> bool:
    """Both forward it, but to other backends or in other shares."""
    return before.status == after.status == 200 and not _is_same_split(before.shares, after.shares)


def _redirect(request: Request, before: Answer, after: Answer, pair: Hashable) -> Change | None:
    if not before.location:
        return Change(
            codes.REDIRECT, (pair, "new"), "", "Remove the redirect, or narrow its matches."
        )
    if _canonical(before.location, request) != _canonical(after.location, request):
        fix = "Add a RequestRedirect filter that leads to the same URL, or correct the one it has."
        return Change(codes.REDIRECT, (pair, "target"), "", fix)
    return status_change(before, after)


def status_change(before: Answer, after: Answer) -> Change | None:
    """Of two redirects to one URL. The route is the subject, since one may serve every host."""
    if before.status == after.status or not after.place:
        return None
    is_unsafe = before.status in (307, 308) and after.status not in (307, 308)
    why = "Only the status differs" + (", which turns a POST into a GET." if is_unsafe else ".")
    fix, route = f"Set the filter's statusCode to {before.status}.", after.place.item
    return Change(codes.REDIRECT, (route, before.status, after.status), why, fix, "warning", route)


def _canonical(url: str, request: Request) -> str:
    """Whether a redirect keeps the request's query is the implementation's choice."""
    url = url.partition("?")[0] if request.query else url
    match = _URL.match(url)
    return f"{''.join(filter(None, match.groups()))}/{url[match.end() :]}" if match else url


def _is_same_split(before: Shares, after: Shares) -> bool:
    """A port's name that could not be looked up is taken to fit. The report says so."""
    return before == after or (
        len(before) == len(after)
        and all(
            (one.key, share) == (other.key, other_share)
            and (isinstance(one.port, str) or one.port == other.port)
            for (one, share), (other, other_share) in zip(before, after, strict=True)
        )
    )
