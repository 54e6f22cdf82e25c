"""What happened in a namespace, as the API server's own watch tells it."""

import threading

from tasks.runtime.values.objects import name_of
from tests.support.waiting import eventually
from workers.leader.watcher import Watcher


class History:
    def __init__(self, kube, resource, namespace):
        self.changes = []
        self._kube, self._resource, self._namespace = kube, resource, namespace
        listed = threading.Event()

        def record(changes):
            self.changes.extend(changes)
            listed.set()

        self._watcher = Watcher(kube, resource, record, namespace=namespace)
        self._watcher.start()
        assert listed.wait(60)

    def close(self):
        """Stop, once the watch has caught up with what exists now."""

        def caught_up():
            seen = {c.object["metadata"]["resourceVersion"] for c in list(self.changes)}
            live = self._kube.list(self._resource, self._namespace)
            return all(obj["metadata"]["resourceVersion"] in seen for obj in live)

        eventually(caught_up)
        self._watcher.stop()
        return self

    def states(self):
        """The whole collection, by name, after each change."""
        current = {}
        for change in self.changes:
            current[name_of(change.object)] = change.object
            if change.type == "DELETED":
                del current[name_of(change.object)]
            yield dict(current)

    def deleted(self):
        return [name_of(change.object) for change in self.changes if change.type == "DELETED"]
