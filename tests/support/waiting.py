import time

import pytest


def eventually(check, timeout=90.0, every=0.05):
    """The first true result of `check`. The timeout only ends a hang; it measures nothing."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        if time.monotonic() > deadline:
            pytest.fail(f"still {result!r} after {timeout:g} s")
        time.sleep(every)
    return result
