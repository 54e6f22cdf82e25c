"""A Service with no endpoints comes and goes, and the routing audit must follow it."""

from tasks.routing.reconciler import last_audit
from tasks.runtime.values.objects import SERVICES
from tests.faults.load.base import Load
from tests.faults.world import NAMESPACE


class Audited(Load):
    system = "routing"
    every = 2.0

    def step(self):
        if any(self.lagging()):
            return
        if service := self.kube.find(SERVICES, NAMESPACE, "flicker"):
            self.kube.delete(SERVICES, service)
        else:
            metadata = {"namespace": NAMESPACE, "name": "flicker"}
            spec = {"ports": [{"port": 80}], "selector": {"app": "nothing"}}
            self.kube.create(SERVICES, {"metadata": metadata, "spec": spec})
        self.done += 1

    def lagging(self):
        audit = last_audit(self.world.runtime)
        is_flagged = audit and any(f.subject.endswith("/flicker") for f in audit.data.findings)
        if is_flagged != bool(self.kube.find(SERVICES, NAMESPACE, "flicker")):
            yield f"the audit of change {self.done}"
