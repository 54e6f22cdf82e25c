import threading
from contextlib import contextmanager

import pytest

from tasks.gateway.kinds import KINDS
from tasks.gateway.publish import observer
from tasks.gateway.tasks import PUBLISH, RECONCILE, RESYNC
from tasks.runtime.store.connection import encode
from tasks.runtime.store.members import Member, Roster
from tasks.runtime.system import EVERYTHING, Change
from tasks.runtime.values.objects import dig, name_of, namespace_of
from tests.support.edits import edit
from tests.tasks.gateway.builders import OURS, THEIRS, document

PARENT = {"parentRefs": [{"name": "edge"}]}
BACKENDS = {**PARENT, "rules": [{"backendRefs": [{"name": "web", "port": 80}]}]}
LISTENERS = [{"name": "http", "port": 80, "protocol": "HTTP"}]
SPECS = {
    "GatewayClass": {"controllerName": OURS},
    "Gateway": {"listeners": LISTENERS},
    "ListenerSet": {"parentRef": {"name": "edge"}, "listeners": LISTENERS},
    "HTTPRoute": PARENT,
    "GRPCRoute": PARENT,
    "TLSRoute": {"hostnames": ["shop.example"], **BACKENDS},
    "TCPRoute": BACKENDS,
    "UDPRoute": BACKENDS,
    "BackendTLSPolicy": {
        "targetRefs": [{"group": "", "kind": "Service", "name": "web"}],
        "validation": {"hostname": "shop.example", "wellKnownCACertificates": "System"},
    },
    "NginxGateway": {"logging": {"level": "info"}},
}


class Cluster:
    """The test's own hands on the API server."""

    def __init__(self, kube, namespace):
        self.kube = kube
        self.namespace = namespace
        self.classes = []

    def create(self, kind="HTTPRoute", name="web", **spec):
        metadata = {"name": name, "namespace": self.namespace}
        if kind == "GatewayClass":
            metadata = {"name": self.namespace}
        if kind == "Gateway":
            spec.setdefault("gatewayClassName", self.namespace)
        body = {"metadata": metadata, "spec": {**SPECS[kind], **spec}}
        created = self.kube.create(KINDS[kind].resource, body)
        if kind == "GatewayClass":
            self.classes.append(created)
        return created

    def read(self, obj):
        return self.kube.get(KINDS[obj["kind"]].resource, namespace_of(obj), name_of(obj))

    def status(self, obj, *path):
        return dig(self.read(obj), "status", *path)

    def message(self, route):
        """That of our first condition on a route, if there is one."""
        ours = [p for p in self.status(route, "parents") or [] if p["controllerName"] == OURS]
        return ours[0]["conditions"][0]["message"] if ours else None

    def overwrite(self, obj, **status):
        resource = KINDS[obj["kind"]].resource
        return edit(self.kube, resource, obj, {"status": status}, "status")

    def edit(self, route):
        """Move a route to its next generation."""
        live = self.read(route)
        spec = {"hostnames": [f"v{live['metadata']['generation']}.example"]}
        return edit(self.kube, KINDS[route["kind"]].resource, live, {"spec": spec})

    def delete(self, obj):
        self.kube.delete(KINDS[obj["kind"]].resource, obj)


class Rig:
    """A fleet in this process. It records its requests, and the test plays the watch."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.runtime = fleet.runtime
        self.requests = []
        self.before = {}  # by method: run once, just before such a request goes out
        transport = self.runtime.kube.transport
        send = transport.send

        def record(action, method, path, **options):
            is_aside = "/configmaps/" in path or (method == "GET" and "/gateways/edge" in path)
            if not is_aside and path.count("/") > 3:  # no pause, parent's owner or discovery
                self.requests.append(method)
                self.before.pop(method, lambda: None)()
            return send(action, method, path, **options)

        transport.send = record
        self.lead()

    def lead(self, active=True):
        store = self.runtime.store
        if active:
            store.redis.set(store.key("leader"), encode({"name": "the test"}))
        else:
            store.redis.delete(store.key("leader"))

    def store(self, *verdicts, **envelope):
        return PUBLISH.run(self.runtime, document(*verdicts, **envelope))

    def drain(self):
        """The last outcome of each object's pass, by the object's name."""
        return {
            key.partition("@")[0].rpartition("/")[2]: outcome
            for (task, key), outcome in self.fleet.drain().items()
            if task == RECONCILE.name
        }

    def publish(self, *verdicts, **envelope):
        self.store(*verdicts, **envelope)
        return self.drain()

    def see(self, *objects, type="MODIFIED"):
        observer.on_objects(RECONCILE, self.runtime, [Change(type, obj) for obj in objects])
        return self.drain()

    def resync(self):
        self.runtime.ledger.add(RESYNC, [EVERYTHING])
        return self.drain()

    @contextmanager
    def working(self):
        """Sweep and run passes in the background, for a command that waits."""
        stop = threading.Event()

        def work():
            while not stop.wait(0.02):
                Roster(self.runtime.store, "worker").announce(Member("the test", 2))
                self.runtime.ledger.sweep([RECONCILE])
                self.drain()

        Roster(self.runtime.store, "worker").announce(Member("the test", 2))
        worker = threading.Thread(target=work)
        worker.start()
        try:
            yield
        finally:
            stop.set()
            worker.join()


@pytest.fixture
def cluster(kube, namespace, install_crds):
    install_crds("gateway-api")
    install_crds("nginx-gateway-fabric")
    hands = Cluster(kube, namespace)
    yield hands
    for gateway_class in hands.classes:
        hands.delete(gateway_class)


@pytest.fixture
def make_rig(make_fleet, cluster):
    def make(gateway=None, **settings):
        section = {"controllers": [OURS, THEIRS], **(gateway or {})}
        return Rig(make_fleet(systems=["gateway"], gateway=section, **settings))

    return make


@pytest.fixture
def rig(make_rig):
    return make_rig()
