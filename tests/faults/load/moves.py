"""Workloads that keep writing while their data is moved from disk to disk."""

import json

from tasks.runtime.values.objects import NAMESPACES
from tasks.volumes.annotations import Want
from tasks.volumes.keys import VOLUME
from tasks.volumes.move import kept
from tasks.volumes.move.records import find_record, prefix_for
from tasks.volumes.move.state import Move
from tasks.volumes.requests import moves
from tests.faults.load.base import Load
from tests.faults.load.slots import place_of
from tests.faults.load.volumes import deletions
from tests.faults.world import MOVE_NAMESPACES
from tests.support.waiting import eventually
from tests.tasks.volumes.move.moving import Moving
from tests.tasks.volumes.move.test_lone_claims import Uploads
from tests.tasks.volumes.move.writers import Writers


class _Moved(Load):
    """After each move its owner looks for every acknowledged write, and lets the old disks go."""

    system = "volumes"
    namespace: str
    volume: str
    # Why a move may stop. Its owner then asks again, as the finding tells them to.
    excuses = ("ValidatingAdmissionPolicy", "quota", "It was set back")

    def prepare(self):
        self.kube.create(NAMESPACES, {"metadata": {"name": self.namespace}})
        self.db = self.create()
        self.db.writers = Writers(self.world.sandbox, self.namespace, every=0.3)
        self.world.callback(self.db.writers.stop)
        self._size, self._unanswered, self._is_idle = "1Gi", False, False

    def _ask(self):
        asked = Move("pending", {self.volume: Want(self._size)})
        settings = self.world.fleet.settings.volumes
        record, status = moves.propose(self.kube, settings, self.db.key, asked, {})
        if status.state == "pending":
            record.save(self.kube)
        self._unanswered = False

    def keep_up(self):
        self._is_idle, record = False, find_record(self.kube, self.db.key)
        if record and record.move.is_open:
            self._unanswered = False
            return
        if lost := self.db.writers.lost():
            self.wrongs.append(("acknowledged write lost", f"{lost} by move {self.done}"))
        if record and record.move.phase == "stopped":
            if not any(excuse in record.move.message for excuse in self.excuses):
                self.wrongs.append(("move stopped", f"{self.db.key}: {record.move.message}"))
            self._ask()
        elif self._unanswered:
            self._ask()
        elif record:
            kept.release(self.kube, record, kept.to_release(self.kube, record))
        else:
            self._is_idle = set(self.db.requests()) == {self._size}

    def step(self):
        if self._is_idle:
            self._size, self._unanswered = "512Mi" if self._size == "1Gi" else "1Gi", True
            self.done += 1
            self._ask()

    def lagging(self):
        record, sizes = find_record(self.kube, self.db.key), self.db.requests()
        if record or set(sizes) != {self._size}:
            since = record and record.move.since
            place = place_of(self.kube, self.namespace, prefix_for(self.db.key))
            yield f"move {self.done} of {self.db.key}, {place}, with {sizes}, since {since}"

    def check(self):
        self.db.assert_tidy()
        assert set(self.db.capacities()) == {self._size}
        in_use = dict.fromkeys(self.db.disks().values(), ("Bound", "Delete"))
        eventually(lambda: self.db.states() == in_use)


class MovedSet(_Moved):
    """Two replicas, whose manifest the pipeline may apply, force or replace at any moment."""

    namespace, volume = MOVE_NAMESPACES[0], "data"

    def create(self):
        db = Moving(self.kube, None, self.namespace, "moved")
        self.world.pipeline.commit(json.loads(db.manifest()))
        return db.await_up()

    def violations(self, entries):
        yield from self.wrongs
        for _ in deletions(entries, self.db.name):
            yield "kept set deleted", self.db.name


class MovedClaim(_Moved):
    """A lone claim, whose controller replaces a stopped pod at once."""

    namespace, volume = MOVE_NAMESPACES[1], VOLUME

    def create(self):
        return Uploads(self.kube, None, self.namespace, "uploads").create().serve()
