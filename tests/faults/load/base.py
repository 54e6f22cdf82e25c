"""What all users of the fleet have in common."""

import random
import threading
from contextlib import suppress

from tasks.runtime.errors import KubetendError
from tasks.runtime.store.connection import StoreError


class Load:
    """Users at work on one feature of `system`, who judge it by the real objects alone."""

    system: str
    every = 1.0
    asks = True  # for more work

    def __init__(self, world, seed):
        self.world, self.kube, self.random = world, world.kube, random.Random(seed)
        self.done = 0  # pieces of work, to show that the faults left the fleet some
        self.wrongs = []
        self.prepare()

    def prepare(self):
        """Creates its objects."""

    def step(self):
        """One user's action."""

    def keep_up(self):
        """What goes on after the users have gone home."""

    def lagging(self):
        """What is not yet as it should be. A text stays the same while the fleet does nothing."""
        return ()

    def violations(self, entries):
        """Pairs of a check's name and what broke it. `entries` is the host's audit log."""
        return self.wrongs

    def check(self):
        """Asserts what must hold at rest."""

    def run(self, busy: threading.Event, stop: threading.Event, slowness=1):
        while not stop.wait(self.every * slowness):
            with suppress(KubetendError, StoreError):
                self.keep_up()
                if busy.is_set() and self.asks:
                    self.step()
