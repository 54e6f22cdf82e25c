"""A StatefulSet under test, and the means to run its job in this process."""

import json
import time
from contextlib import suppress
from unittest import mock

from tasks.runtime.context import Runtime
from tasks.runtime.errors import Conflict, NotFound
from tasks.runtime.fleet.client import Fleet as FleetClient
from tasks.runtime.operation import complete
from tasks.runtime.outcome import wait
from tasks.runtime.reading.reader import Reader
from tasks.runtime.values.objects import (
    CLAIMS,
    EVENTS,
    PODS,
    STATEFUL_SETS,
    annotations_of,
    condition_of,
    dig,
    labels_of,
    name_of,
    uid_of,
)
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.annotations import IN_PROGRESS, job_of
from tasks.volumes.inventory import FOR_USAGE, Inventory
from tasks.volumes.reconciler import reconcile
from tasks.volumes.recreation.backups import read_backups
from tasks.volumes.recreation.rules import PROVISIONAL
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.tidb import layout
from tasks.volumes.usage.groups import find_groups
from tasks.volumes.workloads import evictions
from tests.support.edits import edit, past_conflicts
from tests.support.waiting import eventually
from tests.support.writes import Crash, intercept
from workers.sandbox import samples
from workers.sandbox.csi import HOLD
from workers.sandbox.kubelet import READY

KEEP, RECREATE = ({"kubetend.io/template": way} for way in ("keep", "recreate"))
# These two take the longer path, through a recreation.
GROW = {"size.kubetend.io/data": "2Gi", **RECREATE}
RETUNE = {
    "attributes-class.kubetend.io/data": "gold",
    "kubetend.io/evict-leaders": "true",
    **RECREATE,
}


class Database:
    def __init__(self, kube, fleet, namespace, name="db"):
        self.kube, self.fleet, self.namespace, self.name = kube, fleet, namespace, name
        self.key = ObjectRef("StatefulSet", namespace, name)
        self.answers_evictions = True

    def create(self, *templates, metadata=None, **spec):
        manifest = samples.stateful_set(self.namespace, self.name, *templates, **spec)
        manifest["metadata"].update(metadata or {})
        self.kube.create(STATEFUL_SETS, manifest)
        return self.await_up()

    def await_up(self):
        def is_up():
            live = self.live()
            ready = dig(live, "status", "readyReplicas") or 0
            seen = dig(live, "status", "observedGeneration") == live["metadata"]["generation"]
            bound = all(dig(c, "status", "phase") == "Bound" for c in self.claims().values())
            return seen and bound and ready == live["spec"]["replicas"] == len(self.pods())

        eventually(is_up)
        self.original, self.original_uids = self.live(), self.uids()
        return self

    # Reading

    def live(self):
        return self.kube.find(STATEFUL_SETS, self.namespace, self.name)

    def _own(self, resource):
        found = self.kube.list(resource, self.namespace)
        return {name_of(o): o for o in found if name_of(o).rpartition("-")[0].endswith(self.name)}

    def claims(self):
        return self._own(CLAIMS)

    def pods(self):
        return self._own(PODS)

    def uids(self):
        return {name: uid_of(obj) for name, obj in (self.claims() | self.pods()).items()}

    def capacities(self):
        return [claim["status"]["capacity"]["storage"] for claim in self.claims().values()]

    def requests(self):
        return [c["spec"]["resources"]["requests"]["storage"] for c in self.claims().values()]

    def attributes(self):
        return [c["status"].get("currentVolumeAttributesClassName") for c in self.claims().values()]

    def template(self, name="data"):
        return templates_of(self.live())[name]["spec"]

    def records(self):
        return read_backups(self.kube, self.namespace, self.name)

    def groups(self):
        inventory = Inventory(reader := Reader(self.kube), FOR_USAGE, [self.namespace])
        complete(reader.read())
        return list(find_groups(inventory, self.kube))

    def asked(self):
        marks = {evictions.EVICT_LEADER, layout.EVICT_LEADER}
        return [name for name, pod in self.pods().items() if marks & annotations_of(pod).keys()]

    def events(self, reason=None):
        found = self.kube.list(EVENTS, self.namespace, fields=f"involvedObject.name={self.name}")
        ours = [e for e in found if e["source"]["component"] == "kubetend"]
        return [e for e in ours if reason in (None, e["reason"])]

    # Acting as its owner

    def change(self, resource, name, changes):
        named = {"metadata": {"namespace": self.namespace, "name": name}}
        return edit(self.kube, resource, named, changes)

    def replace(self, sandbox, **manifest):
        past_conflicts(lambda: sandbox.kubectl("replace", "-f-", stdin=self.manifest(**manifest)))
        return self

    def annotate(self, annotations, resource=STATEFUL_SETS, name=None):
        self.change(resource, name or self.name, {"metadata": {"annotations": annotations}})
        return self

    def scale(self, replicas):
        self.change(STATEFUL_SETS, self.name, {"spec": {"replicas": replicas}})
        return self.await_up()

    def command(self, verb, *args):
        return self.fleet.invoke(
            "volumes", verb, "-n", self.namespace, f"{self.key.kind.lower()}/{self.key.name}", *args
        )

    def status(self, kind="statefulSets"):
        """The exit status and the JSON report."""
        result = self.command("status", "-o", "json")
        return result.exit_code, json.loads(result.stdout)[kind][0]

    def ask(self, *args):
        """What `modify` submits, with no fleet to follow."""
        with mock.patch.object(FleetClient, "require_live"):
            result = self.command("modify", "--no-wait", *args)
        assert result.exit_code == 0, result.stderr
        return self

    def manifest(self, size="1Gi", annotations=None, **spec):
        template = samples.claim_template("data", size)
        manifest = samples.stateful_set(
            self.namespace, self.name, template, **{"replicas": 2, **spec}
        )
        manifest["metadata"]["annotations"] = annotations or {}
        return json.dumps(manifest)

    def hold(self, *ordinals, on=True):
        for ordinal in ordinals:
            self.annotate({HOLD: "1" if on else None}, CLAIMS, f"data-{self.name}-{ordinal}")
        return self

    def make_unready(self, ordinal):
        name = f"{self.name}-{ordinal}"
        self.annotate({READY: "false"}, PODS, name)
        eventually(lambda: not condition_of(self.pods()[name], "Ready"))
        return self

    # Acting as the fleet

    def worker(self):
        """A runtime with a client of its own, as another process would have."""
        return Runtime(self.fleet.settings)

    def step(self, worker=None):
        try:
            outcome = reconcile(worker or self.fleet.runtime, self.key)
        except Conflict as conflict:
            return wait(0, str(conflict))
        if self.answers_evictions and outcome.message.startswith("evicting"):
            self.answer_evictions()
        return outcome

    def answer_evictions(self):
        for pod in self.pods().values():
            if asked := annotations_of(pod).get(evictions.EVICT_LEADER):
                with suppress(Conflict, NotFound):
                    answer = {"metadata": {"annotations": {evictions.LEADER_EVICTED: asked}}}
                    self.kube.patch(PODS, pod, answer)

    def run(self, until=lambda outcome: outcome.verdict != "wait", worker=None):
        deadline = time.monotonic() + 120
        while not until(outcome := self.step(worker)):
            assert outcome.verdict == "wait", outcome
            assert time.monotonic() < deadline, outcome
            time.sleep(min(outcome.delay, 0.05))
        return outcome

    def run_to(self, text):
        return self.run(lambda outcome: text in outcome.message)

    def run_to_finding(self, code):
        outcome = self.run(lambda outcome: code in [f.code for f in outcome.findings or ()])
        return next(f for f in outcome.findings if f.code == code)

    def crash_after(self, action):
        def crash(_number, taken):
            if taken.startswith(action):
                raise Crash

        worker = self.worker()
        intercept(worker.kube, after=crash)
        with suppress(Crash):
            outcome = self.run(worker=worker)
            raise AssertionError(f"the job ended {outcome} and never did {action}")

    def crash_after_every_write(self):
        seen = set()

        def crash(_number, action):
            # A repeated Event is dropped by the server, which the next pass would try for ever.
            if action not in seen or not action.startswith("create Event"):
                seen.add(action)
                raise Crash

        worker = self.worker()
        intercept(worker.kube, after=crash)

        def finished():
            with suppress(Crash):
                return self.run(worker=worker)

        return eventually(finished)

    def leave_absent(self):
        """Run the job into the gap between the old StatefulSet and the new one."""
        self.crash_after("delete StatefulSet")
        eventually(lambda: self.live() is None)

    def assert_whole(self, **differences):
        """Finished, with nothing lost and nothing left over."""
        live = self.live()
        assert self.uids() == self.original_uids
        assert job_of(live).phase == "done"
        assert (self.records(), self.asked()) == ([], [])
        assert PROVISIONAL not in annotations_of(live)
        assert IN_PROGRESS not in labels_of(live)
        for field in self.original["spec"].keys() - {"volumeClaimTemplates"}:
            assert live["spec"][field] == differences.get(field, self.original["spec"][field])


def most_pods_in_flight(claim_history):
    def in_flight(claim):
        spec, status = claim["spec"], claim["status"]
        sent = spec["resources"]["requests"], spec.get("volumeAttributesClassName")
        reached = status.get("capacity"), status.get("currentVolumeAttributesClassName")
        return status["phase"] == "Bound" and sent != reached

    return max(
        len({name.rpartition("-")[2] for name, claim in state.items() if in_flight(claim)})
        for state in claim_history.states()
    )
