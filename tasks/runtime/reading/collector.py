"""Keeps Python's garbage collector out of work that holds a whole cluster in memory."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """It would scan the growing heap again and again, and then count all of it as long-lived.

    Paused, it runs once afterwards, and frees the cycles of this pass before the next one starts.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
