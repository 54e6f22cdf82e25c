"""Moments at which a child may die. Each forks, so run it as `dying_children.py POOL MOMENT`."""

import os
import sys
import time
from pathlib import Path

from celery.concurrency import get_implementation
from kombu.asynchronous import Hub


def kill(child):
    os.kill(child.pid, 9)
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)


def reconnect(pool, hub):
    """What Celery's consumer does with its pool when it loses Redis."""
    hub.reset()
    pool.flush()
    pool.register_with_event_loop(hub)


def before_the_first_connection(pool, hub, child):
    kill(child)
    pool.register_with_event_loop(hub)
    assert pool.did_start_ok(), "Could not start worker processes"


def before_a_first_connection_that_fails(pool, hub, child):
    kill(child)
    reconnect(pool, hub)


def together_with_another(pool, hub, child):
    """The first event replaces both, so the second one reaches a successor that lives."""
    pool.register_with_event_loop(hub)
    pool._event_process_exit(hub, child)
    reconnect(pool, hub)


def in_a_task(pool, hub, child):
    """The numbers of its pipes are given out again, so none may still be read for its results."""
    pool.register_with_event_loop(hub)
    job = pool.apply_async(time.sleep, (60,))
    while not job.accepted():
        hub.run_once()
    SPARE.close()  # as a connection would, which shifts the numbers of the next pipes
    kill(child)
    pool.maintain_pool()
    assert child not in pool._fileno_to_outq.values(), "a closed pipe is still read"


if __name__ == "__main__":
    SPARE = Path(os.devnull).open()  # noqa: SIM115
    hub, pool = Hub(), get_implementation(sys.argv[1]).Pool(1, threads=False)
    globals()[sys.argv[2]](pool, hub, pool._pool[0])
    answer = pool.apply_async(abs, (-7,))
    while not answer.ready():
        hub.run_once()
    print("answered", answer.get(), flush=True)
