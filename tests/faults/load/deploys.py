"""StatefulSets whose manifests the pipeline may apply, force or replace at any moment."""

import json

from tasks.runtime.values.objects import annotations_of, is_terminating, labels_of, uid_of
from tasks.volumes.annotations import IN_PROGRESS, Want, job_of
from tasks.volumes.claims import requested_bytes
from tasks.volumes.deploys.manifest_sizes import differing_sizes
from tasks.volumes.recreation.rules import PROVISIONAL
from tasks.volumes.requests.target import Target
from tests.faults.load.volumes import GIB, SIZE, Set, deletions
from tests.faults.world import GIT_FIRST_NAMESPACE


class _Synced(Set):
    """A replace takes the job's record away, so it is judged by its claims."""

    def create(self):
        self._asked = 1
        self._commit()
        self.db.await_up()

    def manifest(self):
        return self.db.manifest()

    def _commit(self):
        self.world.pipeline.commit(json.loads(self.manifest()))

    def keep_up(self):
        self._commit()
        super().keep_up()

    def ask_for_more(self):
        self._asked += 1

    def awaited(self, live):
        job = job_of(live)
        return set(self.db.capacities()) != {f"{self._asked}Gi"} or (job and job.phase != "done")

    def violations(self, entries):
        yield from self.wrongs
        for _ in deletions(entries, self.name):
            yield "kept set deleted", self.name

    def check(self):
        live = self.db.live()
        assert (
            self.db.original_uids.items()
            >= {name: uid_of(claim) for name, claim in self.db.claims().items()}.items()
        )
        assert self.db.requests() == [f"{self._asked}Gi"] * 2
        assert PROVISIONAL not in annotations_of(live)
        assert IN_PROGRESS not in labels_of(live)
        for field in self.db.original["spec"].keys() - {"volumeClaimTemplates"}:
            assert live["spec"][field] == self.db.original["spec"][field]


class Kept(_Synced):
    """Its request is an annotation in the manifest, whose template never changes."""

    name = "kept"

    def manifest(self):
        return self.db.manifest(annotations={SIZE: f"{self._asked}Gi"})


class Modified(_Synced):
    """Its request is made as `modify` makes it, and no manifest holds it."""

    name = "typed"
    _unanswered = False

    def ask_for_more(self):
        self._asked, self._unanswered = self._asked + 1, True
        self.ask_again()

    def ask_again(self):
        """Once it has been acknowledged, a request is repeated only for a job that has stopped."""
        target = Target(self.kube, self.world.fleet.settings.volumes, self.db.key)
        target.submit(target.propose({"data": Want(f"{self._asked}Gi")}, {}))
        self._unanswered = False

    def keep_up(self):
        super().keep_up()
        if self._unanswered:
            self.ask_again()


class GitFirst(_Synced):
    """Its manifest's template grows. The claims follow, and then the set is recreated."""

    name, namespace = "git", GIT_FIRST_NAMESPACE

    def manifest(self):
        return self.db.manifest(f"{self._asked}Gi")

    def awaited(self, live):
        template = requested_bytes(live["spec"]["volumeClaimTemplates"][0])
        is_aligned = template == self._asked * GIB and not differing_sizes(live)
        return super().awaited(live) or is_terminating(live) or not is_aligned

    def violations(self, entries):
        yield from self.wrongs
        for entry in deletions(entries, self.name):
            if entry["user"]["username"] == "admin" and "kubectl" in entry["userAgent"]:
                yield "a forced apply deleted a set", self.name
