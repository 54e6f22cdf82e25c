"""Checks that whenever work is not being done, the findings say so."""

import time
from collections import defaultdict
from contextlib import suppress

from tasks.runtime.errors import KubetendError
from tasks.runtime.fleet import findings
from tasks.runtime.store.connection import StoreError
from tests.faults.load.restrictions import PATHS
from workers.systems import SYSTEMS

# The codes that say that work is held up. The others describe the users' objects, which have
# something wrong with them all the time, and so would excuse anything.
HELD_UP = {
    *(code.name for code in findings.CODES),
    *("statefulset-absent", "recreation-stuck", "job-refused", "job-stopped", "job-stalled"),
    *("job-interrupted", "driver-error", "needs-detach", "needs-restart", "claim-unbound"),
    *("growth-held", "usage-unknown", "no-snapshot", "stopped", "capped", "not-patrolled"),
    *("no-answer", "member-down", "maintenance-stopped", "exposed", "unconfirmed"),
    *("replica-held", "claim-replaced", "deleted-during-recreation"),
}


def alarms(found):
    """Of findings as the command prints them."""
    held_up = (f for f in found if f["code"] in HELD_UP and f["severity"] != "info")
    return [f for f in held_up if not _is_asked_for(f)]


def _is_asked_for(finding):
    """One tenant asks for a login, which the host is right to refuse."""
    return finding["code"] == "refused" and finding["subject"].rpartition("/")[2] in PATHS


class Witness:
    """Work may wait `patience` seconds with no alarm about its system or about the fleet."""

    EVERY = 3.0

    def __init__(self, world, loads):
        self._world, self._loads = world, loads
        self.patience = 60.0
        self._waiting = {}  # load -> what -> since when
        self.longest_silence = 0, ""
        self.wrongs = {}
        self._alarmed_at = defaultdict(float)

    def alarms(self):
        return alarms(map(vars, findings.current(self._world.runtime, SYSTEMS).findings))

    def watch_alarms(self, stop):
        """In a thread of its own, since a look at the work can wait a minute for its server."""
        while not stop.wait(self.EVERY):
            try:
                systems = {alarm["system"] for alarm in self.alarms()}
            except StoreError:
                systems = {findings.FLEET}  # the command says so, and exits 3
            self._alarmed_at |= dict.fromkeys(systems, time.monotonic())

    def watch_work(self, stop):
        while not stop.wait(self.EVERY):
            for load in list(self._loads):
                self._look_at(load)

    def _look_at(self, load):
        before, asked = self._waiting.pop(load, {}), time.monotonic()
        with suppress(KubetendError, StoreError):  # its server is away, so nobody can tell
            self._waiting[load] = {w: before.get(w, time.monotonic()) for w in load.lagging()}
        alarmed = max(self._alarmed_at[load.system], self._alarmed_at[findings.FLEET])
        for what, since in self._waiting.get(load, {}).items():
            silence = asked - max(since, alarmed)
            self.longest_silence = max(self.longest_silence, (round(silence), what))
            if silence > self.patience:
                self.wrongs[what] = "findings silent", f"{what} has waited {silence:.0f} s"
