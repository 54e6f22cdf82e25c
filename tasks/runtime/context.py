"""Everything that a pass, a watch or a command needs, built once per process."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from tasks.runtime.ledger.ledger import Ledger
from tasks.runtime.settings import Settings
from tasks.runtime.store.connection import Store
from tasks.runtime.store.findings import StoredFindings
from tasks.runtime.store.snapshots import Snapshots

if TYPE_CHECKING:
    from tasks.runtime.kube import Kube
    from tasks.runtime.pause import Pause

T = TypeVar("T")


class Runtime:
    """Connects, and imports the Kubernetes client, on first use: a command pays for what it uses.

    A `patient` one waits out a Retry-After, as commands do. The fleet leaves that to the ledger.
    """

    def __init__(self, settings: Settings, *, patient: bool = True) -> None:
        self.settings = settings
        self.store = Store(settings)
        self.ledger = Ledger(self.store, settings.worker.lease)
        self.findings = StoredFindings(self.store)
        self._patient = patient

    @cached_property
    def kube(self) -> Kube:
        from tasks.runtime.kube import Kube, credentials

        settings = self.settings
        load = partial(credentials.from_environment, settings.kubeconfig, settings.context)
        return Kube(load, settings.kube, patient=self._patient)

    @cached_property
    def pause(self) -> Pause:
        from tasks.runtime.pause import Pause

        return Pause(self.kube, self.settings.home_namespace)

    @overload
    def snapshots(self, collection: str) -> Snapshots[Any]: ...
    @overload
    def snapshots(self, collection: str, shape: type[T]) -> Snapshots[T]: ...
    def snapshots(self, collection: str, shape: Any = Any) -> Snapshots[Any]:
        return Snapshots(self.store, collection, shape)
