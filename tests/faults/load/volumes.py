"""StatefulSets, each of which is changed again as soon as its last job has ended."""

import json
import time

from tasks.runtime.values.objects import CLAIMS, NODES, STATEFUL_SETS, annotations_of, uid_of
from tasks.runtime.values.quantity import parse_bytes
from tasks.volumes.annotations import EVICT_LEADERS, job_of, wants_in
from tasks.volumes.claims import capacity_bytes, requested_bytes
from tasks.volumes.requests.target import Target
from tests.faults.load.base import Load
from tests.faults.load.slots import place_of
from tests.faults.world import NAMESPACE
from tests.tasks.volumes.database import RECREATE, Database
from workers.sandbox import samples, stats

GIB = 2**30
SIZE = "size.kubetend.io/data"


def deletions(entries, name):
    for entry in entries:
        target = entry["objectRef"]
        is_ours = (target["resource"], target.get("name")) == (STATEFUL_SETS.plural, name)
        if is_ours and entry["verb"] == "delete":
            yield entry


class Set(Load):
    system = "volumes"
    name: str
    namespace = NAMESPACE
    # Why a job may stop. Its owner then asks again, as the finding tells them to.
    excuses = ("ValidatingAdmissionPolicy", "quota")

    def prepare(self):
        self.db = Database(self.kube, None, self.namespace, self.name)
        self.create()

    def create(self):
        self.db.create()

    def ask_again(self):
        target = Target(self.kube, self.world.fleet.settings.volumes, self.db.key)
        target.submit(target.propose({}, {}))

    def awaited(self, live):
        """The request that is not yet met."""
        asked = wants_in(annotations_of(live))
        job = job_of(live)
        is_met = job and job.phase == "done" and wants_in(job.request) == asked
        return asked.get("data") if not is_met else None

    def keep_up(self):
        self._live = live = self.db.live()
        if (job := live and job_of(live)) and job.phase == "stopped":
            if not any(excuse in job.message for excuse in self.excuses):
                self.wrongs.append(("job stopped", f"{self.name}: {job.message}"))
            self.ask_again()

    def step(self):
        if self._live and not self.awaited(self._live):
            self.ask_for_more()
            self.done += 1

    def size(self):
        return max(map(parse_bytes, self.db.requests())) // GIB

    def lagging(self):
        live = self.db.live()
        if not live or self.awaited(live) or self.db.records():
            claims = self.db.capacities(), self.db.attributes()
            place = place_of(self.kube, self.namespace, self.name)
            yield f"job {self.done} of StatefulSet {self.name}, {place}, with claims of {claims}"

    def check(self):
        self.db.assert_whole()
        template = self.db.template()
        assert set(self.db.capacities()) == {template["resources"]["requests"]["storage"]}
        assert set(self.db.attributes()) == {template.get("volumeAttributesClassName")}


class Grown(Set):
    """Recreated for each new size."""

    name = "grow"

    def ask_for_more(self):
        self.db.annotate({SIZE: f"{self.size() + 1}Gi", **RECREATE})


class Retuned(Set):
    """Recreated for each new attributes class, after each pod has given up its leaders."""

    name = "tune"

    def keep_up(self):
        self.db.answer_evictions()
        super().keep_up()

    def ask_for_more(self):
        other = "silver" if self.db.attributes()[0] == "gold" else "gold"
        asked = {"attributes-class.kubetend.io/data": other, EVICT_LEADERS: "true"}
        self.db.annotate(asked | RECREATE)


class Deployed(Set):
    """Recreated beside a pipeline, which may create it first, from its old manifest."""

    name = "piped"
    excuses = (*Set.excuses, "created again with other templates")

    def create(self):
        self._asked = self._template = 1
        self._commit({})
        self.db.await_up()

    def _commit(self, annotations):
        manifest = json.loads(self.db.manifest(f"{self._template}Gi", annotations))
        self.world.pipeline.commit(manifest, lasting=False)

    def keep_up(self):
        super().keep_up()
        if self._live and self.done:
            # A job's result tells the owner to put the new size in the manifest.
            self._template = requested_bytes(self._live["spec"]["volumeClaimTemplates"][0]) // GIB
            self._commit({SIZE: f"{self._asked}Gi", **RECREATE})

    def awaited(self, live):
        is_synced = annotations_of(live).get(SIZE, "1Gi") == f"{self._asked}Gi"
        return super().awaited(live) or not is_synced

    def ask_for_more(self):
        self._asked += 1


class Filling(Set):
    """One replica fills to just past the trigger, so each filling must add exactly one step."""

    name = "fills"
    _USED_SHARE = 0.8005 * 0.97 * 0.98  # the stand-in's file system is smaller than its disk
    kubelet_lag = 4

    def create(self):
        self.kube.create(NODES, stats.node("node", "192.0.2.1"))
        template = samples.stateful_set(NAMESPACE, self.name)["spec"]["template"]
        template["spec"]["nodeName"] = "node"
        options = {"max-size.kubetend.io/data": "1500Gi", "grow-by.kubetend.io/data": "1Gi"}
        self.db.create(metadata={"annotations": options}, replicas=2, template=template)
        self._grown_at = None

    def _claim(self):
        return self.kube.get(CLAIMS, NAMESPACE, f"data-{self.name}-0")

    def expected_size(self):
        used = int(annotations_of(self._claim()).get(stats.USED, 0))
        return round(used / self._USED_SHARE / GIB) + 1

    def awaited(self, live):
        job, size = job_of(live), self.expected_size() * GIB
        is_short = any(capacity_bytes(claim) < size for claim in self.db.claims().values())
        return is_short or bool(job and job.phase != "done")

    def keep_up(self):
        """The kubelet goes on reporting the old size for a while, which tempts a second growth."""
        super().keep_up()
        if (size := self.size()) > (expected := self.expected_size()):
            self.wrongs.append(("grew twice", f"{self.name} has {size}Gi, not {expected}Gi"))
        self._is_lagging = stats.REPORTED_SIZE in annotations_of(self._claim())
        if self._is_lagging and self._live and not self.awaited(self._live):
            self._grown_at = self._grown_at or time.monotonic()
            if time.monotonic() - self._grown_at > self.kubelet_lag:
                self.db.annotate({stats.REPORTED_SIZE: None}, CLAIMS, f"data-{self.name}-0")

    def step(self):
        if not self._is_lagging:
            super().step()

    def ask_for_more(self):
        size, self._grown_at = self.size(), None
        used = {stats.USED: str(int(self._USED_SHARE * size * GIB))}
        self.db.annotate({**used, stats.REPORTED_SIZE: f"{size}Gi"}, CLAIMS, f"data-{self.name}-0")

    def violations(self, entries):
        yield from self.wrongs
        for _ in deletions(entries, self.name):
            yield "kept set deleted", self.name

    def check(self):
        self.db.assert_whole()
        assert uid_of(self.db.live()) == uid_of(self.db.original)
        assert set(self.db.capacities()) == {f"{self.expected_size()}Gi"}
