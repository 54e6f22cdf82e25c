import time

import psutil
import pytest


def eventually(check, timeout=90.0, every=0.05):
    """The first true result of `check`. The timeout only ends a hang; it measures nothing."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        if time.monotonic() > deadline:
            pytest.fail(f"still {result!r} after {timeout:g} s")
        time.sleep(every)
    return result


def all_gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))
