"""Renews the leases of the messages that this process is running."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from tasks.runtime.ledger.lease import Lease
from tasks.runtime.ledger.ledger import Job, Ledger
from tasks.runtime.store.connection import StoreError


class Renewer:
    """Its thread serves one message after another, since starting one delays the first write."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._held: dict[str, tuple[Job, Lease]] = {}
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    @contextmanager
    def holding(self, job: Job, ticket: str, lease: Lease) -> Iterator[None]:
        try:
            with self._lock:
                self._held[ticket] = job, lease
                if not (self._thread and self._thread.is_alive()):
                    self._thread = threading.Thread(target=self._run, name="lease", daemon=True)
                    self._thread.start()
            yield
        finally:
            with self._lock:
                self._held.pop(ticket, None)

    def _run(self) -> None:
        ledger = self._ledger
        while True:
            time.sleep(ledger.lease / 4)
            with self._lock:
                if not (held := dict(self._held)):
                    self._thread = None
                    return
            for ticket, (job, lease) in held.items():
                asked = time.monotonic()
                with suppress(StoreError):  # the lease then runs out by itself
                    lease.expires = asked + ledger.lease if ledger.renew(job, ticket) else 0.0


@cache
def renewer_for(ledger: Ledger) -> Renewer:
    return Renewer(ledger)
