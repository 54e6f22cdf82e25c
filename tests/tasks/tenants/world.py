"""A real host and two real tenants, `a` and `b`, under names that no other test uses."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from threading import Barrier

from tasks.runtime.errors import AlreadyExists, Conflict, KubetendError, NotFound, NotServed
from tasks.runtime.fan_out import run_pass
from tasks.runtime.system import Change, Request
from tasks.runtime.values.objects import (
    EVENTS,
    INGRESSES,
    NAMESPACES,
    Resource,
    annotations_of,
    name_of,
    uid_of,
)
from tasks.tenants import names
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.state import State
from tasks.tenants.tasks import DOWNWARD, PATROL, SYSTEM, UPWARD
from tests.support.edits import edit
from tests.support.systems import stored_findings
from tests.support.waiting import eventually
from tests.tasks.tenants.objects import spec
from workers.rbac import rule

ACCOUNTS = Resource("", "v1", "serviceaccounts", "ServiceAccount")
RBAC = "rbac.authorization.k8s.io"
ROLES = Resource(RBAC, "v1", "clusterroles", "ClusterRole", namespaced=False)
BINDINGS = Resource(RBAC, "v1", "clusterrolebindings", "ClusterRoleBinding", namespaced=False)


class Side:
    """One tenant, with what the host holds for it."""

    def __init__(self, world, name, server, kubeconfig):
        self.world, self.name, self.server, self.kube = world, name, server, server.kube
        self.domain = f"{name}.example"
        self.kubeconfig = server.write_kubeconfig(kubeconfig)

    def settings(self, **policy):
        domains = [self.domain, self.world.shared_domain]
        return {"name": self.name, "kubeconfig": str(self.kubeconfig), "domains": domains, **policy}

    def add(self, name="web", body=None, namespace="default", **metadata):
        with suppress(AlreadyExists):
            self.kube.create(NAMESPACES, {"metadata": {"name": namespace}})
        metadata = {"name": name, "namespace": namespace, **metadata}
        body = body or spec(f"{name}.{self.domain}")
        return self.kube.create(INGRESSES, {"metadata": metadata, "spec": body})

    def put(self, *objects, namespace="default"):
        """Create objects of any kind in the tenant, or replace their content."""
        with suppress(AlreadyExists):
            self.kube.create(NAMESPACES, {"metadata": {"name": namespace}})
        return [put(self.kube, obj, namespace) for obj in objects][-1]

    def original(self, kind, name="web"):
        return self.kube.get(MIRRORS[kind].resource, "default", name)

    def copy_of(self, kind, name="web"):
        return self.world.host.find(MIRRORS[kind].resource, self.place(), name)

    def sync(self, kind, name="web"):
        return self.world.fleet.run(DOWNWARD, str(names.Key(self.name, "default", name, kind)))

    def notice(self, kind="ingress", name="web"):
        return annotations_of(self.original(kind, name)).get(names.REFUSED, "")

    def findings(self):
        found = stored_findings(self.world.fleet, SYSTEM)
        return {(f.code, f.subject.replace(f"/{self.place()}", "")): f for f in found}

    def synced(self, name="web", body=None, **metadata):
        self.add(name, body, **metadata)
        assert self.down(name).verdict == "done"
        return self.copy(name)

    def get(self, name="web"):
        return self.kube.get(INGRESSES, "default", name)

    def edit(self, name="web", **changes):
        return edit(self.kube, INGRESSES, self.get(name), changes)

    def remove(self, name="web", *, watched=False):
        gone = self.get(name)
        self.kube.delete(INGRESSES, gone)
        if watched:
            self.world.state.note_deleted(self.name, [uid_of(gone)])

    def place(self, namespace="default"):
        return names.host_namespace(self.name, namespace)

    def copy(self, name="web", namespace="default"):
        return self.world.host.find(INGRESSES, self.place(namespace), name)

    def copies(self):
        return {name_of(c): uid_of(c) for c in self.world.host.list(INGRESSES, self.place())}

    def bend(self, name="web", **changes):
        part = "status" if "status" in changes else ""
        return edit(self.world.host, INGRESSES, self.copy(name), changes, part)

    def events(self, ingress):
        found = self.kube.list(EVENTS, fields=f"involvedObject.uid={uid_of(ingress)}")
        return {event["reason"]: event["message"] for event in found}

    def key(self, name="web", namespace="default"):
        return f"{self.name}/{namespace}/{name}"

    def down(self, name="web", namespace="default"):
        return self.world.fleet.run(DOWNWARD, self.key(name, namespace))

    def up(self, name="web"):
        return self.world.fleet.run(UPWARD, self.key(name))

    def patrol(self):
        return self.world.fleet.run(PATROL, self.name)

    def result(self):
        return self.world.state.result(self.name)

    def found(self):
        return {(f["name"], f["kind"]) for f in self.result().findings}

    def lead_to(self, server=None, **changes):
        (server or self.server).write_kubeconfig(self.kubeconfig, **changes)


class World:
    def __init__(self, host, servers, make_fleet, folder):
        self.id = f"t{uuid.uuid4().hex[:7]}"
        self.host = host
        self.shared_domain = f"shared.{self.id}.example"
        self.a, self.b = (
            Side(self, self.id + letter, server, folder / letter)
            for letter, server in zip("ab", servers, strict=True)
        )
        self._make_fleet = make_fleet
        self._added = []
        self.configure()

    def configure(self, fleet=(), **section):
        """Replace the fleet by one with other settings, and an empty Redis prefix."""
        clusters = [self.a.settings(), self.b.settings()]
        section = {"installation": self.id, "clusters": clusters, "timeout": 30, **section}
        shared = {"systems": ["tenants"], "namespaces": [], **dict(fleet)}
        self.fleet = self._make_fleet(tenants=section, **shared)
        self.state = State(self.fleet.runtime)
        return self.fleet

    def allow(self, fleet=(), **policy):
        """Give both tenants that policy, and each its own range of pods."""
        clusters = [
            side.settings(**{"endpoint_cidrs": [cidr], "copy_certificates": True, **policy})
            for side, cidr in ((self.a, "10.244.7.0/24"), (self.b, "10.244.8.0/24"))
        ]
        return self.configure(fleet, clusters=clusters, interval="1h")

    def add(self, resource, obj):
        """A cluster-wide host object, which goes when the test ends."""
        self._added.append((resource, self.host.create(resource, obj)))
        return self._added[-1][1]

    def add_class(self, controller, *, default=False):
        """An IngressClass named after this world."""
        marks = {"ingressclass.kubernetes.io/is-default-class": str(default).lower()}
        metadata = {"name": self.id, "annotations": marks}
        body = {"metadata": metadata, "spec": {"controller": controller}}
        made = self.add(names.INGRESS_CLASSES, body)
        probe = {"metadata": {"name": "p", "namespace": "default"}, "spec": spec("p.example")}

        def filled_in():
            return self.host.create(INGRESSES, probe, dry_run=True)["spec"].get("ingressClassName")

        eventually(lambda: not default or filled_in() == self.id)
        return made

    def watches(self):
        return list(SYSTEM.watches(self.fleet.runtime))

    def notify(self, watch, kind, obj):
        watch.handle(self.fleet.runtime, [Change(kind, obj)])
        return self.fleet.drain()

    def close(self):
        for resource, obj in self._added:
            with suppress(NotFound, Conflict):
                self.host.delete(resource, obj)
        for kube, mirror in product((self.a.kube, self.b.kube, self.host), MIRRORS.values()):
            with suppress(NotServed):
                for obj in list(kube.list(mirror.resource)):
                    if kube is self.host and self.id not in obj["metadata"]["namespace"]:
                        continue
                    with suppress(NotFound):
                        kube.delete(mirror.resource, obj)


def put(kube, obj, namespace):
    resource = MIRRORS[obj["kind"].lower()].resource
    metadata = {**obj["metadata"], "namespace": namespace, "uid": None}
    if present := kube.find(resource, namespace, name_of(obj)):
        del metadata["uid"]
        return edit(kube, resource, present, {**obj, "metadata": metadata})
    return kube.create(resource, {**obj, "metadata": metadata})


def record_requests(monkeypatch, kube, before=lambda _method, _path: None):
    """Notes a client's requests, which still reach the real server. `before` may hold one up."""
    sent, send = [], kube.transport.send

    def spy(action, method, path, **options):
        if "dryRun" not in (options.get("query") or {}):
            before(method, path)
            sent.append((method, path))
        return send(action, method, path, **options)

    monkeypatch.setattr(kube.transport, "send", spy)
    return sent


def writes(sent):
    return [request for request in sent if request[0] != "GET"]


def token_with(kube, name, rules):
    account = kube.create(ACCOUNTS, {"metadata": {"name": name, "namespace": "default"}})
    kube.create(ROLES, {"metadata": {"name": name}, "rules": rules})
    subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    kube.create(BINDINGS, {"metadata": {"name": name}, "subjects": [subject], "roleRef": role})
    return kube.post(ACCOUNTS, account, "token", {"spec": {}})["status"]["token"]


def rules_of(permissions):
    return [rule(permission) for permission in permissions]


def unguarded(runtime, key, failures=0):
    """A pass with no claim in Redis, as after a pause or a flush."""
    try:
        return run_pass(runtime, DOWNWARD, Request(key, failures)).verdict
    except KubetendError:
        return "failed"


def at_once(world, *keys):
    barrier = Barrier(len(keys))

    def run(key):
        barrier.wait()
        return unguarded(world.fleet.runtime, key)

    with ThreadPoolExecutor(len(keys)) as pool:
        return list(pool.map(run, keys))
