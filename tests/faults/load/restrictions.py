"""A tenant that restricts and opens the two paths of one host, `/` and `/admin`."""

import time

from tasks.runtime.values.objects import INGRESSES, annotations_of, name_of
from tests.faults.load.base import Load
from tests.faults.world import CLASS, DOMAIN, HOST_NAMESPACE
from tests.tasks.tenants import objects
from tests.tasks.tenants.objects import LOGIN, OFFICE
from tests.tasks.tenants.world import put

ROOT, ADMIN = "door-root", "door-admin"
PATHS = {ROOT: "/", ADMIN: "/admin"}
# The host copies an address range, and refuses a login.
_MARKS = {"open": {}, "office": OFFICE, "login": LOGIN}
_CHOICES = {ROOT: ("open", "open", "open", "login", None), ADMIN: (*_MARKS, "login", None)}


def _restricted(asked):
    """The sites whose path a stranger must not get."""
    ways = {ROOT: asked[ROOT], ADMIN: asked[ADMIN] or asked[ROOT]}
    return {name for name, way in ways.items() if way in ("office", "login")}


def _open(served):
    """Those whose path a stranger gets. What no Ingress has goes to the next shorter path."""
    ways = {ROOT: served[ROOT], ADMIN: served[ADMIN] or served[ROOT]}
    return {name for name, way in ways.items() if way == "open"}


class Restricted(Load):
    """Closing a path takes the fleet a moment. Once it is closed, it must stay so until asked."""

    system = "tenants"
    every = 0.25

    def prepare(self):
        self.asked, self._unwritten = dict.fromkeys(PATHS), None
        self._closed, self._asked_at, self.is_settled = set(), 0.0, False
        self.longest_open = 0.0

    def served(self):
        """How the host serves each path, by one list."""
        ways = dict.fromkeys(PATHS)
        for copy in self.kube.list(INGRESSES, HOST_NAMESPACE):
            has_paths = any("http" in rule for rule in copy["spec"].get("rules", ()))
            if name_of(copy) in PATHS and has_paths:
                is_guarded = OFFICE.items() <= annotations_of(copy).items()
                ways[name_of(copy)] = "office" if is_guarded else "open"
        return ways

    def _expected(self):
        ways = {name: None if way == "login" else way for name, way in self.asked.items()}
        return ways | {ROOT: None} if self.asked[ADMIN] == "login" else ways

    def ask(self, name, way):
        self.asked, self._unwritten, self.is_settled = self.asked | {name: way}, name, False
        self._closed &= _restricted(self.asked)

    def _write(self, name):
        tenant = self.world.tenant.kube
        if way := self.asked[name]:
            spec = objects.spec(f"door.{DOMAIN}", path=PATHS[name], ingressClassName=CLASS)
            found = tenant.find(INGRESSES, "default", name)
            marks = (dict.fromkeys(OFFICE | LOGIN) if found else {}) | _MARKS[way]
            put(tenant, objects.ingress(spec, name=name, annotations=marks), "default")
        elif found := tenant.find(INGRESSES, "default", name):
            tenant.delete(INGRESSES, found)

    def keep_up(self):
        if self._unwritten:
            self._write(self._unwritten)
            self._unwritten, self._asked_at = None, time.monotonic()
        served, restricted = self.served(), _restricted(self.asked)
        if exposed := restricted & _open(served):
            self.longest_open = max(self.longest_open, time.monotonic() - self._asked_at)
        for name in exposed & self._closed:
            self.wrongs.append(("site opened", f"{name}: asked {self.asked}, served {served}"))
        self._closed = restricted - exposed
        self.is_settled = served == self._expected()

    def step(self):
        if self.is_settled:
            name = self.random.choice([*PATHS])
            ways = [way for way in _CHOICES[name] if way != self.asked[name]]
            self.ask(name, self.random.choice(ways))
            self.done += 1

    def lagging(self):
        if self._unwritten or self.served() != self._expected():
            yield f"restriction {self.done}: {self.asked}"
