"""Everything that a pass, a watch or a command needs, built once per process."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, overload

from tasks.runtime.identity import Identity
from tasks.runtime.ledger.ledger import Ledger
from tasks.runtime.pin import Pin
from tasks.runtime.settings import Settings
from tasks.runtime.store.cluster import claim
from tasks.runtime.store.connection import Store, StoreError
from tasks.runtime.store.findings import StoredFindings
from tasks.runtime.store.snapshots import Snapshots

if TYPE_CHECKING:
    from tasks.runtime.kube import Kube
    from tasks.runtime.pause import Pause

T = TypeVar("T")


class Runtime:
    """Connects, and imports the Kubernetes client, on first use: a command pays for what it uses.

    A `patient` one waits out a Retry-After, as commands do. The fleet leaves that to the ledger.
    A `member` of the fleet sends no request before it has seen that the fleet's cluster answers.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        patient: bool = True,
        pin: Pin | None = None,
        member: bool = False,
    ) -> None:
        self.settings = settings
        self.pin = pin or Pin(settings)
        self.store = Store(settings)
        self.ledger = Ledger(self.store, settings.worker.lease)
        self.findings = StoredFindings(self.store)
        self._patient = patient
        self._member = member

    def with_settings(self, settings: Settings) -> Runtime:
        """Another runtime for the same cluster."""
        return Runtime(settings, pin=self.pin)

    @cached_property
    def kube(self) -> Kube:
        from tasks.runtime.kube import Kube

        admit = self._admit if self._member else None
        return Kube(self.pin.credentials, self.settings.kube, patient=self._patient, admit=admit)

    def _admit(self, seen: Identity) -> None:
        self.pin.hold(seen)
        with suppress(StoreError):
            claim(self.store, self.pin.identity)

    @cached_property
    def pause(self) -> Pause:
        from tasks.runtime.pause import Pause

        return Pause(
            self.kube, self.settings.home_namespace, obey_all=self.settings.obey_all_pauses
        )

    @overload
    def snapshots(self, collection: str) -> Snapshots[Any]: ...
    @overload
    def snapshots(self, collection: str, shape: type[T]) -> Snapshots[T]: ...
    def snapshots(self, collection: str, shape: Any = Any) -> Snapshots[Any]:
        return Snapshots(self.store, collection, shape)
