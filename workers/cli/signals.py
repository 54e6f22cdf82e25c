"""Orderly stops for commands that run until they are told otherwise."""

import signal
import threading
from collections.abc import Sequence

from workers.local.processes import Process

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def stop_event() -> threading.Event:
    """An event that Ctrl-C, SIGTERM or a closed terminal sets."""
    stop = threading.Event()
    for number in _STOP_SIGNALS:
        # From a thread, because the interrupted code may hold the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def supervise(processes: Sequence[Process]) -> None:
    """Return on Ctrl-C or SIGTERM; raise if a process ends first."""
    stop = stop_event()
    while not stop.wait(0.5):
        for process in processes:
            process.check()
