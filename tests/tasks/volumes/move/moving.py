"""A workload under test whose pods keep writing, and the means to move it in this process."""

from contextlib import suppress
from unittest import mock

from tasks.runtime.errors import NotFound
from tasks.runtime.fleet.client import Fleet as FleetClient
from tasks.runtime.values.objects import CLAIMS, PODS, VOLUMES, dig, labels_of, name_of, uid_of
from tasks.volumes.annotations import MOVES
from tasks.volumes.move.records import find_record
from tasks.volumes.rules import is_ready
from tests.support.history import History
from tests.support.waiting import eventually
from tests.tasks.volumes.database import Database
from tests.tasks.volumes.move.writers import Writers

IMAGE = {"move": {"image": "example.com/kubetend:1"}}


class Moving(Database):
    writers = history = None

    def write(self, sandbox):
        """Begins once every pod has had a write acknowledged."""
        self.history = History(self.kube, PODS, self.namespace)
        self.writers = Writers(sandbox, self.namespace)
        self.old_disks = self.disks()
        return self.await_writes()

    def await_writes(self):
        eventually(lambda: set(map(uid_of, self.pods().values())) <= self.writers.pods)
        return self

    def close(self):
        if self.writers:
            self.writers.stop()
            self.history.close()

    def disks(self):
        return {name: claim["spec"].get("volumeName") for name, claim in self.claims().items()}

    def folder(self, claim="data-db-0"):
        return self.writers.folder_of(self.claims()[claim])

    def volumes(self):
        """By name, those that were ever this namespace's."""
        found = self.kube.list(VOLUMES)
        own = (v for v in found if dig(v, "spec", "claimRef", "namespace") == self.namespace)
        return {name_of(volume): volume for volume in own}

    def states(self):
        """The phase and the reclaim policy of each of those."""
        return {
            name: (volume["status"]["phase"], volume["spec"]["persistentVolumeReclaimPolicy"])
            for name, volume in self.volumes().items()
        }

    def own(self, resource):
        return list(self.kube.list(resource, self.namespace, labels=MOVES))

    def record(self):
        record = find_record(self.kube, self.key)
        return record and record.move

    def stage(self):
        return dig(vars(self.record().turn) if self.record().turn else {}, "stage")

    def try_move(self, *args):
        with mock.patch.object(FleetClient, "require_live"):
            return self.command("move", "--yes", "--no-wait", *args)

    def move(self, *args):
        result = self.try_move(*args)
        assert result.exit_code == 0, result.stderr
        return self

    def refusal(self, *args):
        """Nothing has changed."""
        result = self.try_move(*args)
        assert (result.exit_code, self.record()) == (1, None), result.output
        return result.stderr

    def run_to_stage(self, stage):
        self.run(lambda _: self.stage() == stage)
        return self

    def strip(self, name="db-0"):
        with suppress(NotFound):
            self.change(PODS, name, {"metadata": {"finalizers": None}})

    def most_down(self, replicas):
        def ready(state):
            return sum(is_ready(pod) for pod in state.values() if MOVES not in labels_of(pod))

        self.history.close()
        return max(replicas - ready(state) for state in [*self.history.states()][replicas - 1 :])

    def assert_tidy(self):
        """Every write is there, the pods write on, and nothing of the move's is left running."""
        eventually(lambda: self.pods() and all(map(is_ready, self.pods().values())))
        self.await_writes()
        assert self.writers.lost() == {}
        eventually(lambda: not (self.own(PODS) or self.own(CLAIMS)))
        assert not any(pod["metadata"].get("finalizers") for pod in self.pods().values())

    def assert_moved(self, size):
        self.assert_tidy()
        assert self.record().phase == "done"
        assert set(self.capacities()) == set(self.requests()) == {size}
        kept = dict.fromkeys(self.old_disks.values(), ("Released", "Retain"))
        in_use = dict.fromkeys(self.disks().values(), ("Bound", "Delete"))
        eventually(lambda: self.states() == kept | in_use)
        assert len(in_use | kept) == 2 * len(kept)
        assert {each.volume.name for each in self.record().kept} == set(kept)

    def assert_unmoved(self):
        self.assert_tidy()
        assert self.disks() == self.old_disks
        eventually(
            lambda: self.states() == dict.fromkeys(self.disks().values(), ("Bound", "Delete"))
        )
