"""A whole comparison: each difference as a finding, and all that was not checked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tasks.gateway import codes
from tasks.gateway.check.inventory import Item
from tasks.gateway.check.traffic.matches import Request
from tasks.gateway.compare import traffic
from tasks.gateway.compare.answers import Answer
from tasks.gateway.compare.comparison import Comparison, Difference
from tasks.gateway.compare.controller import Controller
from tasks.gateway.compare.ingresses import OWN_CHOICE, Ingresses
from tasks.gateway.compare.routes import PORTS, Routes
from tasks.gateway.compare.traffic import Traffic
from tasks.runtime.findings.finding import Finding, worst_first
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.values.objects import Object
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural, shorten

_FEW = 5
_NEVER_CHECKED = (
    NotChecked(
        "gateway",
        "Headers and certificates",
        "Only the Host header is compared.",
        "`kubetend gateway check` judges a Gateway's certificates.",
    ),
    NotChecked("gateway", "Other requests", "These are samples, answered by models of both sides."),
)


@dataclass(frozen=True, kw_only=True)
class CompareReport(Report):
    """A difference is a finding, so a silence takes it from both lists."""

    def ranked(self) -> list[Finding]:
        """Lost protection first, and then by traffic, where it is known."""
        return sorted(
            worst_first(self.findings),
            key=lambda f: (f.severity != "critical", -(f.details.get("requests") or 0)),
        )

    def fields(self) -> Object:
        return {
            "differences": [
                {**each.details, "severity": each.severity, "fix": each.action}
                for each in self.ranked()
                if "what" in each.details
            ]
        }


def compare(
    known: Ingresses,
    controllers: Sequence[Controller],
    routes: Routes,
    given: Traffic | None,
    namespace: str | None,
) -> CompareReport:
    """With a namespace, only its objects are counted, since only its differences are shown."""
    inventory = routes.analysis.inventory
    invalid = [
        codes.INVALID.about(
            ObjectRef(*item.key),
            text,
            "Correct it: it was left out.",
            file=item.file,
            line=item.line,
        )
        for item, text in (*known.malformed.values(), *inventory.malformed)
        if item.spec is None
    ]
    if not (controllers and routes.gateways):
        lacking = "Gateway" if controllers else "Ingress"
        action = "" if inventory.is_live else "Give it with -f, or add --live."
        gap = NotChecked("gateway", "Every request", f"There is no {lacking} to compare.", action)
        return CompareReport(findings=invalid, not_checked=[gap])
    comparison = Comparison(controllers, routes)
    ingresses = [each for c in controllers for each in c.ingress_class.ingresses]
    # With one class chosen, the hosts of the others are not news.
    others = {h for e in known.items.values() for h in e.spec.hosts} - {
        h for e in ingresses for h in e.spec.hosts
    }
    for host in comparison.hosts():
        for sides in comparison.sides(host):
            for request in (
                comparison.requests(sides, host) if sides.controller or host not in others else ()
            ):
                comparison.judge(sides, request)
    counts = [plural(derived := comparison.compared, "derived request")]
    if given:
        counts.append(f"{traffic.count(comparison, given):,} of {given.source}")
    old, new = (
        [each for each in items if namespace in (None, each.key.namespace)]
        for items in (ingresses, [each.item for each in routes.analysis.routes])
    )
    checked = [
        _tally(comparison, old, "Ingress", "Ingresses"),
        _tally(comparison, new, "route", "routes"),
        *counts,
    ]
    for what, why in _assumptions(known, controllers, routes):
        comparison.skip(what, why)
    return CompareReport(
        findings=[*invalid, *(_finding(each, bool(given)) for each in comparison.found.values())],
        not_checked=[
            *(
                NotChecked("gateway", _listed([*what]), why)
                for why, what in comparison.skipped.items()
            ),
            *_annotations(controllers),
            *_NEVER_CHECKED,
        ],
        checked=checked if derived and (old or new) else [],
    )


def _tally(comparison: Comparison, items: Sequence[Item[Any]], one: str, several: str) -> str:
    """Counts those that answered a request, and names the others as not checked."""
    reached = comparison.reached()
    missed = [each for each in items if each not in reached]
    for each in missed:
        comparison.skip(str(each.key), "No request that was compared reaches it.")
    return f"{len(items) - len(missed):,} of " * bool(missed) + plural(len(items), one, several)


def url_of(request: Request) -> str:
    query = request.query and f"?{request.query}"
    return shorten(f"{request.scheme}://{request.host}{request.path}{query}", 2000)


def _finding(difference: Difference, has_traffic: bool) -> Finding:
    change, request, before, after = (
        difference.change,
        difference.request,
        difference.before,
        difference.after,
    )
    items = [each.place.item for each in (before, after) if each.place]
    item = change.owner or items[0]
    headers = "".join(f" -H '{name}: {value}'" for name, value in request.headers.items())
    parts = [
        f"{request.method} {url_of(request)}{headers}",
        f"before: {_told(before)}",
        f"after: {_told(after)}",
        change.why,
    ]
    if len(difference.ingresses) > 1:
        names = [each.key.path for each in difference.ingresses]
        parts.append(f"It concerns the Ingresses {_listed(names, _FEW)}.")
    if has_traffic:
        parts.append(f"Traffic: {plural(difference.traffic, 'request')}.")
    details = {
        "url": url_of(request),
        "method": request.method,
        "headers": dict(request.headers),
        "what": change.code.name.removesuffix("-differs"),
        "before": before.as_json(),
        "after": after.as_json(),
        "requests": difference.traffic if has_traffic else None,
    }
    return change.code.about(
        ObjectRef(*item.key),
        f"{'; '.join(parts[:3])}. {' '.join(filter(None, parts[3:]))}".rstrip(),
        change.fix,
        severity=change.severity,
        affects=tuple(sorted({each.key.namespace for each in (*items, *difference.ingresses)})),
        file=item.file,
        line=item.line,
        lines=tuple(filter(None, parts)),
        details=details,
    )


def _told(answer: Answer) -> str:
    text = shorten(str(answer), 500)
    return f"{text}, by {answer.place}" if answer.place and answer.status != 404 else text


def _assumptions(
    known: Ingresses, controllers: Sequence[Controller], routes: Routes
) -> Iterator[tuple[str, str]]:
    for name, is_nginx, is_assumed, ingresses in (each.ingress_class for each in controllers):
        if is_nginx:
            why = "Its defaults are assumed, so a global login or source range is not seen."
            yield "The ConfigMap and flags of ingress-nginx", why
            why = "ingress-nginx allows 1 MB, and 60 s between reads. A Gateway has its own."
            yield "Limits on bodies and time", why
        if is_assumed and name != "nginx":
            model = "ingress-nginx" if is_nginx else "the Ingress specification"
            what = f"The controller of class {name}" if name else "Ingresses without a class"
            yield what, f"No IngressClass that was read says whose it is, so {model} was followed."
        for ingress in ingresses:
            spec = ingress.spec
            for backend in filter(None, (spec.default_backend, *(p.backend for p in spec.paths))):
                if (
                    isinstance(backend.port, str)
                    and known.resolve(backend, by_target_port=is_nginx) is backend
                ):
                    yield f"The port of {backend}", "No Service that was read gives its number."
            if not is_nginx and any(p.type == OWN_CHOICE for p in spec.paths):
                yield f"The paths of {ingress.key}", f"{OWN_CHOICE} was taken as Prefix."
            if spec.options.canary and spec.default_backend:
                yield f"The defaultBackend of {ingress.key}", "Only a canary's paths are modelled."
    for item, place in (*known.replaced, *routes.analysis.inventory.replaced):
        if place != f"{item.file}:{item.line}":
            yield f"{item.key} at {place}", "A later manifest of the same name replaces it."
    for (gateway, scheme), port in routes.ports.items():
        if port != PORTS[scheme]:
            yield (
                f"Port {port} of {gateway.item.key}",
                f"Port {PORTS[scheme]} is taken to lead to it.",
            )
    if any(shape.is_regex for on in routes.hosts.values() for own in on.values() for shape in own):
        why = "They were run as RE2 on the whole path, and ranked between Exact and PathPrefix."
        yield "Your implementation's regular expressions", why


def _annotations(controllers: Sequence[Controller]) -> Iterator[NotChecked]:
    users = defaultdict(list)
    for ingress in (each for c in controllers for each in c.ingress_class.ingresses):
        for name in ingress.spec.options.unchecked:
            users[name].append(ingress.key.path)
    for name, paths in sorted(users.items()):
        what = f"The annotation {shorten(name, 320)}, on {_listed(sorted(paths), _FEW)}"
        yield NotChecked("gateway", what, "Its effect is not modelled.")


def _listed(names: Sequence[str], most: int | None = None) -> str:
    rest = names[most:] if most else ()
    return ", ".join(names[:most]) + (f" and {plural(len(rest), 'other')}" if rest else "")
