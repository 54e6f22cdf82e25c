"""A real host and two real tenants, `a` and `b`, under names that no other test uses."""

import uuid
from contextlib import suppress

from tasks.runtime.errors import AlreadyExists, NotFound
from tasks.runtime.objects import EVENTS, INGRESSES, NAMESPACES, Resource, name_of, uid_of
from tasks.runtime.system import Change
from tasks.tenants import names
from tasks.tenants.state import State
from tasks.tenants.tasks import DOWNWARD, PATROL, SYSTEM, UPWARD
from tests.tasks.tenants.objects import spec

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

    def synced(self, name="web", body=None, **metadata):
        self.add(name, body, **metadata)
        assert self.down(name).verdict == "done"
        return self.copy(name)

    def get(self, name="web"):
        return self.kube.get(INGRESSES, "default", name)

    def edit(self, name="web", **changes):
        return self.kube.patch(INGRESSES, self.get(name), changes)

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
        return self.world.host.patch(INGRESSES, self.copy(name), changes, subresource=part)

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
        self.configure()

    def configure(self, fleet=(), **section):
        """Replace the fleet by one with other settings, and an empty Redis prefix."""
        clusters = [self.a.settings(), self.b.settings()]
        section = {"installation": self.id, "clusters": clusters, "timeout": 30, **section}
        shared = {"systems": ["tenants"], "namespaces": [], **dict(fleet)}
        self.fleet = self._make_fleet(tenants=section, **shared)
        self.state = State(self.fleet.runtime)
        return self.fleet

    def watches(self):
        return list(SYSTEM.watches(self.fleet.runtime))

    def notify(self, watch, kind, obj):
        watch.handle(self.fleet.runtime, [Change(kind, obj)])
        return self.fleet.drain()

    def close(self):
        for kube in (self.a.kube, self.b.kube, self.host):
            for obj in list(kube.list(INGRESSES)):
                if kube is not self.host or self.id in obj["metadata"]["namespace"]:
                    with suppress(NotFound):
                        kube.delete(INGRESSES, obj)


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
