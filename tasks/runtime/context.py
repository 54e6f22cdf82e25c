"""Everything that a pass, a watch or a command needs, built once per process."""

from functools import partial
from typing import Any, TypeVar, overload

from tasks.runtime.kube import Kube, credentials
from tasks.runtime.ledger.ledger import Ledger, Send
from tasks.runtime.pause import Pause
from tasks.runtime.settings import Settings
from tasks.runtime.store.connection import Store
from tasks.runtime.store.findings import StoredFindings
from tasks.runtime.store.snapshots import Snapshots

T = TypeVar("T")


class Runtime:
    """Opens no connection until one is used, so a command pays only for what it touches."""

    def __init__(self, settings: Settings, send: Send | None = None) -> None:
        self.settings = settings
        load = partial(credentials.from_environment, settings.kubeconfig, settings.context)
        self.kube = Kube(load, settings.kube, patient=send is None)  # only commands have no `send`
        self.store = Store(settings)
        self.ledger = Ledger(self.store, settings.worker.lease, send)
        self.findings = StoredFindings(self.store)
        self.pause = Pause(self.kube, settings.home_namespace)

    @overload
    def snapshots(self, collection: str) -> Snapshots[Any]: ...
    @overload
    def snapshots(self, collection: str, shape: type[T]) -> Snapshots[T]: ...
    def snapshots(self, collection: str, shape: Any = Any) -> Snapshots[Any]:
        return Snapshots(self.store, collection, shape)
