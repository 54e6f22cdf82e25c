"""A tenant that edits, adds and deletes its sites, and a host on which their copies drift."""

from datetime import UTC, datetime

from tasks.runtime.values.objects import ENDPOINT_SLICES, INGRESSES, SECRETS, SERVICES, dig, name_of
from tests.faults import audit
from tests.faults.load.base import Load
from tests.faults.load.gateway import ROUTES, conditions_of
from tests.faults.world import CLASS, COMPUTED, DOMAIN, GATEWAY, HOST_NAMESPACE, NAMESPACE
from tests.tasks.tenants import objects
from tests.tasks.tenants.world import put

OUTSIDE = "10.244.8.8"  # not in the tenant's `endpoint_cidrs`
UNUSED = "unused"  # a Service and a Secret that no site refers to


class _Tenant(Load):
    system = "tenants"
    prefix: str  # of its objects' names
    count: int

    def prepare(self):
        self.tenant = self.world.tenant.kube
        self._may_go = {}  # name -> when the tenant began to delete it
        self.sites, self._made = [], 0
        for _ in range(self.count):
            self._add()

    def _add(self):
        self._made += 1
        self.sites.append(f"{self.prefix}{self._made}")
        self._unfinished = self.sites[-1], self.write
        self.keep_up()

    def keep_up(self):
        """A change of several objects is taken up again when the tenant's server is back."""
        if self._unfinished:
            name, finish = self._unfinished
            finish(name)
            self._unfinished = None

    def step(self):
        name = self.random.choice(self.sites)
        if len(self.sites) > self.count:
            self.sites.remove(name)
            self._may_go[name] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            self._unfinished = name, self._remove
            self.keep_up()
        elif self.random.random() < 0.2:
            self._add()
        else:
            self.change(name)
        self.done += 1

    def _remove(self, name):
        for resource in self.contents:
            if found := self.tenant.find(resource, "default", name):
                self.tenant.delete(resource, found)

    def lagging(self):
        if self._unfinished:
            yield f"the tenant's own change of {self._unfinished[0]}"
        for resource, content in self.contents.items():
            theirs, ours = (
                {
                    name_of(o): content(o, is_copy)
                    for o in found
                    if name_of(o).startswith(self.prefix)
                }
                for is_copy, found in (
                    (False, self.tenant.list(resource, "default")),
                    (True, self.kube.list(resource, HOST_NAMESPACE)),
                )
            )
            for name in theirs.keys() | ours.keys():
                if theirs.get(name) != ours.get(name):
                    yield f"{resource.kind} {name}"

    def violations(self, entries):
        for entry in filter(audit.succeeded, filter(audit.by_fleet, entries)):
            name = entry["objectRef"].get("name", "")
            is_copy = entry["objectRef"].get("namespace") == HOST_NAMESPACE
            is_early = entry["stageTimestamp"] < self._may_go.get(name, "never")
            if entry["verb"] == "delete" and is_copy and name.startswith(self.prefix) and is_early:
                yield "copy deleted", audit.describe(entry)


class Ingresses(_Tenant):
    """Ingresses alone, whose address comes back from the host."""

    prefix, count = "site", 6

    def prepare(self):
        self.contents = {INGRESSES: lambda ingress, _: (ingress["spec"], ingress["status"])}
        super().prepare()

    def _spec(self, name):
        path = f"/{self.random.randint(1, 9999)}"
        return objects.spec(f"{name}.{DOMAIN}", path=path, ingressClassName=CLASS)

    def write(self, name):
        ingress = {"kind": "Ingress", "metadata": {"name": name}, "spec": self._spec(name)}
        put(self.tenant, ingress, "default")

    def change(self, name):
        action = self.random.choice(["edit", "drift", "address"])
        if action == "edit":
            self.write(name)
        elif copy := self.kube.find(INGRESSES, HOST_NAMESPACE, name):
            if action == "drift":
                self.kube.patch(INGRESSES, copy, {"spec": self._spec(name)})
            else:
                address = {"ingress": [{"ip": f"192.0.2.{self.random.randint(1, 254)}"}]}
                status = {"status": {"loadBalancer": address}}
                self.kube.patch(INGRESSES, copy, status, subresource="status")


def _addresses(endpoint_slice, is_copy):
    found = [each["addresses"][0] for each in endpoint_slice["endpoints"] or ()]
    return [address for address in found if is_copy or address != OUTSIDE]


def _route(route, is_copy):
    """A copy must be accepted, by the fleet's computation, and its original must say so."""
    accepted = conditions_of(route, COMPUTED).get("Accepted", {})
    is_current = accepted.get("observedGeneration") == route["metadata"]["generation"]
    return route["spec"]["rules"], (is_current and accepted["status"] == "True") or is_copy * "no"


class Sites(_Tenant):
    """Each has an Ingress with a key, an HTTPRoute, and a Service with its endpoints."""

    prefix, count = "shop", 3
    every = 1.5

    def prepare(self):
        self.contents = {
            INGRESSES: lambda ingress, _: ingress["spec"],
            ROUTES: _route,
            SERVICES: lambda service, _: dig(service, "spec", "ports"),
            ENDPOINT_SLICES: _addresses,
            SECRETS: lambda secret, _: secret["data"],
        }
        for unused in (objects.service(UNUSED), objects.secret(DOMAIN, name=UNUSED)):
            put(self.world.tenant.kube, unused, "default")
        super().prepare()

    def _objects(self, name):
        host, number = f"{name}.{DOMAIN}", self.random.randint(1, 254)
        service = objects.service(name)
        service["spec"]["ports"][0]["targetPort"] = 8000 + number
        ingress = objects.backed_by(name, host) | {"tls": [{"hosts": [host], "secretName": name}]}
        ingress["ingressClassName"] = CLASS
        backend = {"name": name, "weight": number}
        return [
            service,
            objects.endpoint_slice(f"10.244.7.{number}", OUTSIDE, of=name, name=name),
            objects.secret(host, name=name),
            {"kind": "Ingress", "metadata": {"name": name}, "spec": ingress},
            objects.route(
                f"api.{host}", gateway=f"{NAMESPACE}/{GATEWAY}", name=name, backend=backend
            ),
        ]

    def write(self, name):
        for each in self._objects(name):
            put(self.tenant, each, "default")

    def change(self, name):
        if self.random.random() < 0.7:
            put(self.tenant, self.random.choice(self._objects(name)), "default")
            return
        # Only a backend that nothing depends on: a lost Service takes its slices with it.
        resource = self.random.choice([ENDPOINT_SLICES, SECRETS])
        if copy := self.kube.find(resource, HOST_NAMESPACE, name):
            self.kube.delete(resource, copy)

    def violations(self, entries):
        yield from super().violations(entries)
        for entry in filter(audit.by_fleet, entries):
            if entry["objectRef"].get("name") == UNUSED:
                yield "unused object copied", audit.describe(entry)
            if entry["objectRef"]["resource"] == ENDPOINT_SLICES.plural and OUTSIDE in str(entry):
                yield "foreign address copied", audit.describe(entry)
        logs = (process.output().encode() for process in self.world.members)
        if self.world.redis.relay.overheard or any(map(audit.holds_a_key, logs)):
            yield "key leaked", "a private key reached Redis or a log"
