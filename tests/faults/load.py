"""Users at work on all five systems, and what the cluster must come to show."""

import random
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

from tasks.gateway.kinds import KINDS
from tasks.gateway.tasks import PUBLISH
from tasks.runtime.errors import KubetendError
from tasks.runtime.objects import INGRESSES, SERVICES, annotations_of, dig, name_of, uid_of
from tasks.runtime.store.connection import StoreError
from tasks.volumes.annotations import as_annotations, job_of, wants_in
from tests.faults.world import CONTROLLER, NAMESPACE, TENANT
from tests.tasks.volumes.database import Database

ROUTES = KINDS["HTTPRoute"].resource
RIVAL = "example.org/mesh"
HOST_NAMESPACE = f"{TENANT}-default"


def condition(message):
    return {"type": "Accepted", "status": "True", "reason": "Accepted", "message": message}


class Load:
    """`step` is one user's action; `lagging` lists what is not yet as it should be."""

    every = 0.5

    def __init__(self, world, seed):
        self.world, self.kube, self.random = world, world.kube, random.Random(seed)
        self.prepare()

    def keep_up(self):
        """What goes on after the users have gone home."""

    def run(self, busy: threading.Event, stop: threading.Event):
        while not stop.wait(self.every):
            with suppress(KubetendError, StoreError):
                self.keep_up()
                if busy.is_set():
                    self.step()


class Volumes(Load):
    def prepare(self):
        self.sets = [
            Database(self.kube, None, NAMESPACE, name).create() for name in ("grow", "tune")
        ]
        self.jobs = 0

    def _is_done(self, db):
        live = db.live()
        if live is None:
            return False
        wanted, job = as_annotations(wants_in(annotations_of(live))), job_of(live)
        return wanted == {} or (job and job.phase == "done" and job.request == wanted)

    def keep_up(self):
        self.sets[1].answer_evictions()

    def step(self):
        grow, tune = self.sets
        if self._is_done(grow):
            self.jobs += 1
            grow.annotate({"size.kubetend.io/data": f"{self.jobs + 1}Gi"})
        if self._is_done(tune):
            self.jobs += 1
            other = "silver" if tune.attributes()[0] == "gold" else "gold"
            tune.annotate(
                {"attributes-class.kubetend.io/data": other, "kubetend.io/evict-leaders": "true"}
            )

    def lagging(self):
        for db in self.sets:
            if not self._is_done(db) or db.records() or db.asked():
                yield f"StatefulSet {db.name}"

    def check(self):
        for db in self.sets:
            db.assert_whole()
            template = db.template()
            assert set(db.capacities()) == {template["resources"]["requests"]["storage"]}
            assert set(db.attributes()) == {template.get("volumeAttributesClassName")}


class Gateway(Load):
    """A publisher, and a second controller that now and then overwrites the first."""

    every = 0.1
    PUBLISH_EVERY = 1.0

    def prepare(self):
        spec = {"parentRefs": [{"name": "edge"}]}
        self.routes = [
            self.kube.create(
                ROUTES, {"metadata": {"namespace": NAMESPACE, "name": f"r{n}"}, "spec": spec}
            )
            for n in range(12)
        ]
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
        document = {"controllerName": CONTROLLER, "revision": self.revision, "complete": True}
        PUBLISH.run(self.world.fleet.runtime, {**document, "objects": objects})

    def step(self):
        self._changed = True
        live = self.kube.get(ROUTES, NAMESPACE, name_of(self.random.choice(self.routes)))
        kept = [p for p in dig(live, "status", "parents") or [] if p["controllerName"] != RIVAL]
        stamped = {**condition(str(time.time())), "lastTransitionTime": "2026-01-01T00:00:00Z"}
        own = {"parentRef": {"name": "mesh"}, "controllerName": RIVAL, "conditions": [stamped]}
        parents = [own, *kept] if self.random.random() < 0.8 else [own]
        self.kube.update(ROUTES, {**live, "status": {"parents": parents}}, subresource="status")

    def shown(self):
        """The revision that each route's status shows."""
        for route in self.kube.list(ROUTES, NAMESPACE):
            ours = [
                p
                for p in dig(route, "status", "parents") or []
                if p["controllerName"] == CONTROLLER
            ]
            yield name_of(route), int(ours[0]["conditions"][0]["message"]) if ours else 0

    def lagging(self):
        for name, revision in self.shown():
            if self._changed or revision != self.revision:
                yield f"HTTPRoute {name} at {revision}, not {self.revision}"


class Tenants(Load):
    """A tenant that edits, adds and deletes Ingresses, and a host that drifts."""

    def prepare(self):
        self.tenant = self.world.tenant.kube
        self.may_go = {}  # name -> when the tenant began to delete it
        self._made = 0
        for _ in range(8):
            self._add()

    def _spec(self, name):
        backend = {"service": {"name": "web", "port": {"number": self.random.randint(1, 9999)}}}
        paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
        return {"rules": [{"host": f"{name}.acme.example", "http": {"paths": paths}}]}

    def _add(self):
        self._made += 1
        metadata = {"namespace": "default", "name": f"site{self._made}"}
        self.tenant.create(INGRESSES, {"metadata": metadata, "spec": self._spec(metadata["name"])})

    def step(self):
        ingress = self.random.choice(list(self.tenant.list(INGRESSES)))
        name, action = name_of(ingress), self.random.choice(["edit", "replace", "drift", "address"])
        if action == "edit":
            self.tenant.patch(INGRESSES, ingress, {"spec": self._spec(name)})
        elif action == "replace":
            self._add()
            self.may_go[name] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            self.tenant.delete(INGRESSES, ingress)
        elif copy := self.kube.find(INGRESSES, HOST_NAMESPACE, name):
            if action == "drift":
                self.kube.patch(INGRESSES, copy, {"spec": self._spec(name)})
            else:
                address = {"ingress": [{"ip": f"192.0.2.{self.random.randint(1, 254)}"}]}
                self.kube.patch(
                    INGRESSES, copy, {"status": {"loadBalancer": address}}, subresource="status"
                )

    def lagging(self):
        theirs, ours = (
            {name_of(i): (i["spec"], i["status"]) for i in found}
            for found in (self.tenant.list(INGRESSES), self.kube.list(INGRESSES, HOST_NAMESPACE))
        )
        for name in theirs.keys() | ours.keys():
            if theirs.get(name) != ours.get(name):
                yield f"Ingress {name}"


class Checks(Load):
    """etcd and routing only report, so their results must be fresh. A Service comes and goes."""

    every = 2.0

    def prepare(self):
        self._quiet_since = time.time()

    def step(self):
        self._quiet_since = time.time()
        if service := self.kube.find(SERVICES, NAMESPACE, "flicker"):
            self.kube.delete(SERVICES, service)
        else:
            metadata = {"namespace": NAMESPACE, "name": "flicker"}
            self.kube.create(SERVICES, {"metadata": metadata, "spec": {"ports": [{"port": 80}]}})

    def lagging(self):
        for system in ("etcd", "routing"):
            results = self.world.fleet.runtime.snapshots(system).all().values()
            if not any(result.at > self._quiet_since + self.every for result in results):
                yield f"the {system} result"
