import time


class Clock:
    """What `clock.now()` returns in this process. It stands still until the test moves it."""

    def __init__(self):
        self._now = time.time()

    def now(self):
        return self._now

    def advance(self, seconds):
        self._now += seconds
