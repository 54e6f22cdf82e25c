"""Keeps a process, and the children that it forks, with the cluster that it began with."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tasks.runtime.errors import WrongCluster
from tasks.runtime.identity import Identity
from tasks.runtime.settings import Settings

if TYPE_CHECKING:
    from tasks.runtime.kube.credentials import Credentials


class Pin:
    """The kubeconfig is read again for new credentials, and may by then have another context."""

    def __init__(self, settings: Settings) -> None:
        self._kubeconfig, self._context = settings.kubeconfig, settings.context
        self.identity: Identity | None = None

    def credentials(self) -> Credentials:
        from tasks.runtime.kube.credentials import from_environment

        loaded = from_environment(self._kubeconfig, self._context)
        if self.identity is None:
            self.identity, self._context = loaded.identity, loaded.context
        elif loaded.identity.server != self.identity.server:
            raise self._moved(loaded.identity)
        return loaded

    def hold(self, seen: Identity) -> None:
        """Raises WrongCluster unless this is still that cluster. One address can lead to two."""
        if self.identity and not self.identity.is_same(seen):
            raise self._moved(seen)
        if seen.uid:
            self.identity = seen

    def _moved(self, seen: Identity) -> WrongCluster:
        return WrongCluster(
            f"This process began with {self.identity}, but its kubeconfig now leads to {seen}. "
            "It does nothing there. Put the kubeconfig back, or start the process again."
        )
