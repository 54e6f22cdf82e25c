"""Statuses that are published, and statuses that are computed. A rival overwrites both."""

import time

from tasks.gateway.kinds import KINDS
from tasks.gateway.tasks import PUBLISH
from tasks.runtime.values.objects import SERVICES, dig, name_of, uid_of
from tests.faults import audit
from tests.faults.load.base import Load
from tests.faults.world import COMPUTED, GATEWAY, NAMESPACE, PUBLISHER

ROUTES = KINDS["HTTPRoute"].resource
RIVAL = "example.org/mesh"


def condition(message):
    return {"type": "Accepted", "status": "True", "reason": "Accepted", "message": message}


def conditions_of(route, controller):
    entries = dig(route, "status", "parents") or []
    return {
        c["type"]: c for e in entries if e["controllerName"] == controller for c in e["conditions"]
    }


def _revision(route):
    return int(dig(conditions_of(route, PUBLISHER), "Accepted", "message") or 0)


class _Routes(Load):
    system = "gateway"

    def create_routes(self, specs):
        labels = {"load": type(self).__name__}
        self.routes = [
            self.kube.create(
                ROUTES,
                {
                    "metadata": {"namespace": NAMESPACE, "name": name, "labels": labels},
                    "spec": spec,
                },
            )
            for name, spec in specs.items()
        ]

    def live_routes(self):
        return self.kube.list(ROUTES, NAMESPACE, labels=f"load={type(self).__name__}")

    def any_route(self):
        return self.kube.get(ROUTES, NAMESPACE, name_of(self.random.choice(self.routes)))

    def write_as_the_rival(self):
        live = self.any_route()
        kept = [p for p in dig(live, "status", "parents") or [] if p["controllerName"] != RIVAL]
        stamped = {**condition(str(time.time())), "lastTransitionTime": "2026-01-01T00:00:00Z"}
        own = {"parentRef": {"name": "mesh"}, "controllerName": RIVAL, "conditions": [stamped]}
        parents = [own, *kept] if self.random.random() < 0.8 else [own]
        self.kube.update(ROUTES, {**live, "status": {"parents": parents}}, subresource="status")


class Published(_Routes):
    every = 0.3
    PUBLISH_EVERY = 1.0
    judged_from = 0  # an entry of the audit log

    def prepare(self):
        self.create_routes({f"r{n}": {"parentRefs": [{"name": "edge"}]} for n in range(6)})
        self.revision, self._published_at, self._changed = 1, 0.0, False

    def keep_up(self):
        if time.monotonic() - self._published_at < self.PUBLISH_EVERY:
            return
        self._published_at = time.monotonic()
        self.revision, self._changed = self.revision + self._changed, False
        parents = [{"parentRef": {"name": "edge"}, "conditions": [condition(str(self.revision))]}]
        identity = {"kind": "HTTPRoute", "namespace": NAMESPACE, "observedGeneration": 1}
        objects = [
            {**identity, "name": name_of(r), "uid": uid_of(r), "parents": parents}
            for r in self.routes
        ]
        document = {"controllerName": PUBLISHER, "revision": self.revision, "complete": True}
        PUBLISH.run(self.world.runtime, {**document, "objects": objects})
        self.done += 1

    def step(self):
        self._changed = True
        self.write_as_the_rival()

    def shown(self):
        """The revision that each route's status shows."""
        return [(name_of(route), _revision(route)) for route in self.live_routes()]

    def violations(self, entries):
        """A status that has been shown is never followed by an older one, whatever Redis holds."""
        versions = sorted(
            (int(route["metadata"]["resourceVersion"]), name_of(route), _revision(route))
            for entry in filter(audit.succeeded, entries[self.judged_from :])
            if entry["objectRef"]["resource"] == ROUTES.plural and entry["verb"] == "update"
            for route in [entry["responseObject"]]
        )
        newest = {}
        for version, name, revision in versions:
            if 0 < revision < newest.get(name, 0):
                yield "status went back", f"{name} from {newest[name]} to {revision} at {version}"
            newest[name] = revision or newest.get(name, 0)

    def lagging(self):
        for name, revision in self.shown():
            if self._changed or revision != self.revision:
                yield f"HTTPRoute {name} at revision {revision}"


class Computed(_Routes):
    """Each route's Service comes and goes, and so does its place on the Gateway."""

    every = 2.0

    def prepare(self):
        controller = {"controllerName": COMPUTED}
        self.kube.create(
            KINDS["GatewayClass"].resource, {"metadata": {"name": "c"}, "spec": controller}
        )
        listener = {"name": "http", "port": 80, "protocol": "HTTP"}
        listener["allowedRoutes"] = {"namespaces": {"from": "All"}}
        spec = {"gatewayClassName": "c", "listeners": [listener]}
        metadata = {"namespace": NAMESPACE, "name": GATEWAY}
        self.kube.create(KINDS["Gateway"].resource, {"metadata": metadata, "spec": spec})
        self.create_routes({f"c{n}": self._spec(f"c{n}") for n in range(4)})

    def _spec(self, name):
        parent = {"name": GATEWAY, "sectionName": self.random.choice(["http", "absent"])}
        return {"parentRefs": [parent], "rules": [{"backendRefs": [{"name": name, "port": 80}]}]}

    def step(self):
        route, action = self.any_route(), self.random.choice(["rival", "edit", "service"])
        if action == "rival":
            self.write_as_the_rival()
        elif action == "edit":
            self.kube.patch(ROUTES, route, {"spec": self._spec(name_of(route))})
        elif service := self.kube.find(SERVICES, NAMESPACE, name_of(route)):
            self.kube.delete(SERVICES, service)
        else:
            metadata = {"namespace": NAMESPACE, "name": name_of(route)}
            self.kube.create(SERVICES, {"metadata": metadata, "spec": {"ports": [{"port": 80}]}})
        self.done += 1

    def lagging(self):
        services = set(map(name_of, self.kube.list(SERVICES, NAMESPACE)))
        for route in self.live_routes():
            is_attached = route["spec"]["parentRefs"][0]["sectionName"] == "http"
            generation = route["metadata"]["generation"]
            true = {
                "Accepted": (str(is_attached), generation),
                "ResolvedRefs": (str(name_of(route) in services), generation),
            }
            shown = conditions_of(route, COMPUTED)
            told = {kind: (c["status"], c["observedGeneration"]) for kind, c in shown.items()}
            if told != true:
                yield f"HTTPRoute {name_of(route)} at {told}"

    def check(self):
        parents = (parent for r in self.kube.list(ROUTES) for parent in r["spec"]["parentRefs"])
        attached = sum(p["name"] == GATEWAY and p.get("sectionName") != "absent" for p in parents)
        gateway = self.kube.get(KINDS["Gateway"].resource, NAMESPACE, GATEWAY)
        assert gateway["status"]["listeners"][0]["attachedRoutes"] == attached
