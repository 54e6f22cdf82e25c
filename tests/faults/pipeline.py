"""A deploy pipeline, which applies its manifests whatever else is going on."""

import json
import threading
from collections import Counter
from contextlib import suppress

from tasks.runtime.errors import KubetendError
from tasks.runtime.values.objects import STATEFUL_SETS, is_terminating, name_of, namespace_of


class Pipeline:
    def __init__(self, sandbox):
        self._sandbox, self._kube, self._lock = sandbox, sandbox.kube, threading.Lock()
        self._manifests, self._lasting = {}, {}
        # Kubernetes deletes the pods of a set that loses its `orphan` finalizer.
        self.cut_short = Counter()

    def commit(self, manifest, *, lasting=True):
        """kubetend promises that a `lasting` manifest always applies, forced or not."""
        with self._lock:
            self._manifests[name_of(manifest)] = manifest
            if lasting:
                self._lasting[name_of(manifest)] = manifest
            self._apply(manifest)

    def apply(self):
        with self._lock:
            for manifest in self._manifests.values():
                self._apply(manifest)

    def replace(self):
        """As `kubectl replace`, which takes away all that the manifest lacks, finalizers too."""
        with self._lock:
            for manifest in self._lasting.values():
                with suppress(KubetendError):
                    live = self._live(manifest)
                    version = {"resourceVersion": live["metadata"]["resourceVersion"]}
                    self._overwrite(live, manifest | {"metadata": manifest["metadata"] | version})

    def strip_finalizers(self):
        """Of the sets that are being deleted. The next apply brings them back."""
        with self._lock:
            for manifest in self._lasting.values():
                with suppress(KubetendError):
                    if is_terminating(live := self._live(manifest)):
                        stripped = live["metadata"] | {"finalizers": []}
                        self._overwrite(live, live | {"metadata": stripped})

    def force(self):
        """kubectl deletes and creates again whatever it cannot patch."""
        with self._lock, suppress(KubetendError):
            everything = {"apiVersion": "v1", "kind": "List", "items": [*self._lasting.values()]}
            flags = ("--force", "--validate=false", "--openapi-patch=false")
            self._sandbox.kubectl("apply", *flags, "-f-", stdin=json.dumps(everything))

    def _live(self, manifest):
        return self._kube.get(STATEFUL_SETS, namespace_of(manifest), name_of(manifest))

    def _overwrite(self, live, wanted):
        self.cut_short[name_of(live)] += is_terminating(live)
        self._kube.update(STATEFUL_SETS, wanted)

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
