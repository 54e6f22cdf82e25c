"""A deploy pipeline, which applies its manifests whatever else is going on."""

import threading
from contextlib import suppress

from tasks.runtime.errors import KubetendError
from tasks.runtime.objects import name_of, namespace_of


class Pipeline:
    def __init__(self, kube):
        self._kube, self._manifests, self._lock = kube, {}, threading.Lock()

    def commit(self, manifest):
        with self._lock:
            self._manifests[name_of(manifest)] = manifest
            self._apply(manifest)

    def sync(self):
        with self._lock:
            for manifest in self._manifests.values():
                self._apply(manifest)

    def _apply(self, manifest):
        """Server-side. It fails while the manifest's template is not the StatefulSet's."""
        with suppress(KubetendError):
            self._kube.transport.send(
                "apply",
                "PATCH",
                f"/apis/apps/v1/namespaces/{namespace_of(manifest)}/statefulsets/{name_of(manifest)}",
                query={"fieldManager": "pipeline", "force": "true"},
                headers={"Content-Type": "application/apply-patch+yaml"},
                body=manifest,
            )
