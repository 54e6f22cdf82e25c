"""How one class of Ingresses answers, by the Ingress specification alone."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tasks.gateway.check.traffic.matches import Request
from tasks.gateway.compare.answers import NOT_SERVED, Answer, Place, Target
from tasks.gateway.compare.ingresses import EXACT, OWN_CHOICE, Ingress, IngressClass, Ingresses
from tasks.gateway.compare.requests import Shape
from tasks.runtime.values.hostnames import wildcard_over

_PATTERN = re.compile(r"[*(\[{$^|+?\\]")


class Controller(ABC):
    """Whatever serves one class."""

    hosts: Mapping[str, object]  # by name or wildcard; "" is every other host

    def __init__(self, ingress_class: IngressClass) -> None:
        self.ingress_class = ingress_class
        self._secured: set[str] = set()

    def has_tls(self, host: str) -> bool:
        return host in self._secured or wildcard_over(host) in self._secured

    def expects_https(self, host: str) -> bool:
        return self.has_tls(host)

    @abstractmethod
    def shapes(self, host: str) -> Iterator[Shape]:
        """What its rules ask of a request for that host."""

    @abstractmethod
    def answer(self, request: Request) -> Answer: ...


class Standard(Controller):
    """The most exact host, then an exact path, then the longest prefix, then a default backend."""

    def __init__(self, ingress_class: IngressClass, known: Ingresses) -> None:
        super().__init__(ingress_class)
        self._known = known
        self.hosts: dict[str, dict[tuple[bool, str], Answer]] = defaultdict(dict)
        self._defaults: dict[str, Answer] = {}
        self._doubts: dict[str, str] = {}
        for ingress in ingress_class.ingresses:
            spec = ingress.spec
            if spec.tls_hosts is not None:
                self._secured.update(spec.tls_hosts or spec.hosts)
            for host in spec.hosts or [""]:
                self.hosts.setdefault(host, {})
                if spec.default_backend:
                    answer = self._forward(ingress, "defaultBackend", spec.default_backend)
                    self._defaults.setdefault(host, answer)
            for host, path, type, backend in spec.paths:
                at = (True, path) if type == EXACT else (False, path.rstrip("/"))
                self.hosts[host].setdefault(at, self._forward(ingress, f"path {path}", backend))
                if type == OWN_CHOICE and _PATTERN.search(path):
                    self._doubts[host] = f"The pattern {path} of {ingress.key}"

    def shapes(self, host: str) -> Iterator[Shape]:
        for name in (host, wildcard_over(host), ""):
            for _, path in self.hosts.get(name, ()):
                yield Shape(_PATTERN.split(path)[0] or "/")

    def answer(self, request: Request) -> Answer:
        names = (request.host, wildcard_over(request.host), "")
        found = self._by_path(names, request.path) or next(
            (self._defaults[name] for name in names if name in self._defaults), NOT_SERVED
        )
        doubt = found.doubt or next(filter(None, map(self._doubts.get, names)), "")
        return found._replace(path=request.path if found.shares else "", doubt=doubt)

    def _by_path(self, names: tuple[str, ...], path: str) -> Answer | None:
        for paths in filter(None, map(self.hosts.get, names)):
            found, rest = paths.get((True, path)) or paths.get((False, path)), path
            while rest and not found:
                rest = rest.rpartition("/")[0]
                found = paths.get((False, rest))
            if found:
                return found
        return None

    def _forward(self, ingress: Ingress, part: str, backend: Target) -> Answer:
        shares = ((self._known.resolve(backend, by_target_port=False), 1.0),)
        return Answer(200, shares, place=Place(ingress, part), doubt=doubt_of(ingress))


def doubt_of(ingress: Ingress) -> str:
    name = ingress.spec.options.doubt
    return name and f"The annotation {name} of {ingress.key}"
