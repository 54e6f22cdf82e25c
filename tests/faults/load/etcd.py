"""An operator who has three members maintained over and over, while clients write to them."""

import json
import os
from datetime import datetime
from itertools import combinations

from tasks.etcd.client import etcd_pb2 as pb
from tasks.etcd.client.errors import NoAnswer
from tasks.etcd.client.grpc import Connection
from tasks.etcd.maintenance import job
from tasks.etcd.maintenance.rules import Run
from tasks.etcd.tasks import MAINTAIN
from tests.faults.load.base import Load
from tests.faults.world import ETCD
from tests.support.waiting import eventually
from tests.tasks.etcd.writing import PLAIN, Writers

_ENDS = ("defragmented", "finished defragmenting directory")  # in 3.4, and later


def defragmentations(member):
    """When each began and ended, by the member's own log. One that a kill cut short is left out."""
    for line in member.process.output().splitlines():
        if '"defragment' in line or _ENDS[1] in line:
            entry = json.loads(line)
            if entry["msg"] == "defragmenting":
                began = datetime.fromisoformat(entry["ts"])
            elif entry["msg"] in _ENDS:
                yield began, datetime.fromisoformat(entry["ts"])


class Maintained(Load):
    system = "etcd"

    def prepare(self):
        self.members = self.world.etcd
        self.writers = self.world.enter_context(Writers(self.members, PLAIN, every=0.5))
        self._is_wanted = False

    def keep_up(self):
        """A run that stopped, or that Redis lost, is asked for again."""
        run = job.latest(self.world.runtime, ETCD)
        if not self._is_wanted or (run and run.state == "running"):
            return
        if run and run.state == "done" and run.id == self._asked:
            self._is_wanted, self.done = False, self.done + 1
        else:
            self._request()

    def step(self):
        if self._is_wanted:
            return
        with Connection(self.random.choice(self.members).url, PLAIN) as member:
            for _ in range(3):
                try:
                    member.call(member.kv.Put, pb.Write(key=b"junk", value=os.urandom(500_000)), 2)
                except NoAnswer:
                    break
        self._request()

    def _request(self):
        run = Run(compact=True)
        self._is_wanted, self._asked = True, run.id
        job.request(self.world.runtime, ETCD, run)
        self.world.runtime.ledger.add(MAINTAIN, [ETCD])

    def lagging(self):
        """A run has a dozen steps, and only one that stands still is waiting."""
        if self._is_wanted:
            run = job.latest(self.world.runtime, ETCD)
            yield f"maintenance {self.done + 1}, step {len(run.log) + 1 if run else 1}"

    def violations(self, entries):
        spans = [(*span, each.name) for each in self.members for span in defragmentations(each)]
        for one, other in combinations(sorted(spans), 2):
            if other[0] < one[1] and one[2] != other[2]:
                yield "two defragmenting", f"{one[2]} and {other[2]} at {other[0]}"
        acknowledged = set(self.writers.acknowledged.copy())
        for member in self.members:
            read = ("get", "steady/", "--prefix", "--keys-only")
            kept = eventually(lambda member=member, read=read: member.etcdctl(*read).stdout)
            if lost := acknowledged - set(kept.split()):
                yield "etcd write lost", f"{member.name} lacks {sorted(lost)}"
