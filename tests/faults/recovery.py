"""How long the fleet takes to work again after one fault."""

import time

from tests.faults import harm
from tests.faults.load.gateway import Published
from tests.faults.trial import PATIENCE
from tests.support.waiting import eventually


def after(trial, name):
    """Seconds from the end of the fault until a revision published after it is everywhere."""
    _await_new_revision(trial)
    trial.inject(name, trial.random)
    return _await_new_revision(trial)


def after_killed_pass(trial):
    """Seconds from a kill -9 in the middle of a write until that object is written again."""
    _await_new_revision(trial)
    writes = []

    def hang_the_first(method, path):
        if method == "PUT" and path.endswith("/r0/status"):
            writes.append(time.monotonic())
            return "hang" if len(writes) == 1 else None
        return None

    with harm.changed(trial.world.proxy, "decide", hang_the_first):
        eventually(lambda: writes, every=0.005)
        killed = time.monotonic()
        for child in trial.world.children():
            child.kill()
        eventually(lambda: writes[1:])
    return writes[1] - killed


def _await_new_revision(trial):
    load = trial.load(Published)
    started, old = time.monotonic(), load.revision
    waiting = {route["metadata"]["name"] for route in load.routes}

    def everywhere():
        waiting.difference_update(name for name, shown in load.shown() if shown > old)
        return not waiting

    eventually(lambda: harm.tried(everywhere), PATIENCE, every=0.1)
    return time.monotonic() - started
