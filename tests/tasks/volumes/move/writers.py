"""What a database's pods would do to the sandbox's disks: append, and acknowledge."""

import threading
import uuid
from collections import defaultdict
from contextlib import suppress

from tasks.runtime.errors import KubetendError
from tasks.runtime.values.objects import CLAIMS, PODS, dig, labels_of, name_of, uid_of
from tasks.volumes.annotations import MOVES
from tasks.volumes.claims import is_bound
from tasks.volumes.survey import claims_of_pod


class Writers(threading.Thread):
    """A pod keeps the disks that it first saw. A write counts if its pod still ran afterwards."""

    def __init__(self, sandbox, namespace, every=0.05):
        super().__init__(daemon=True)
        self._sandbox, self._kube, self._namespace = sandbox, sandbox.kube, namespace
        self._every, self._stopped = every, threading.Event()
        self._mounts = {}
        self.acknowledged = defaultdict(list)  # by claim
        self.pods = set()  # the UIDs of those that have written
        self.start()

    def run(self):
        written = []
        while not self._stopped.wait(self._every):
            with suppress(KubetendError, OSError):
                running = self._running()
                for uid, claim, line in written:
                    if uid in running:
                        self.acknowledged[claim].append(line)
                        self.pods.add(uid)
                written = []
                for uid, pod in running.items():
                    for claim, folder in self._mounted(pod).items():
                        with (folder / "journal").open("a") as journal:
                            print(line := uuid.uuid4().hex, file=journal)
                        written.append((uid, claim, line))

    def _running(self):
        """A pod that is being deleted writes no more, so no write can follow its end."""
        return {
            uid_of(pod): pod
            for pod in self._kube.list(PODS, self._namespace)
            if dig(pod, "status", "phase") == "Running" and MOVES not in labels_of(pod)
            if not pod["metadata"].get("deletionTimestamp")
        }

    def _mounted(self, pod):
        if uid_of(pod) not in self._mounts:
            claims = [self._kube.find(CLAIMS, self._namespace, n) for n in claims_of_pod(pod)]
            if not all(claim and is_bound(claim) for claim in claims):
                return {}
            self._mounts[uid_of(pod)] = {name_of(c): self.folder_of(c) for c in claims}
        return self._mounts[uid_of(pod)]

    def folder_of(self, claim):
        return self._sandbox.disks.folder_of(claim["spec"]["volumeName"])

    def lost(self):
        """By claim, the acknowledged writes that its present disk lacks."""
        found = {}
        for name, lines in {k: list(v) for k, v in list(self.acknowledged.items())}.items():
            journal = self.folder_of(self._kube.get(CLAIMS, self._namespace, name)) / "journal"
            kept = journal.read_text().split() if journal.exists() else ()
            if missing := set(lines) - set(kept):
                found[name] = len(missing)
        return found

    def stop(self):
        self._stopped.set()
        self.join()
