"""The fleet's kubeconfig, which its user also points at another cluster."""

import json
from contextlib import contextmanager

from tests.support.proxy import Proxy


class Kubeconfig:
    """`other` leads to the other cluster, and records every request that strays there."""

    def __init__(self, path, other_api):
        self.path, self.other = path, Proxy(other_api)
        self._own = json.loads(path.read_text())
        elsewhere = other_api.write_kubeconfig(path.with_name("other"), url=self.other.url)
        self._elsewhere = json.loads(elsewhere.read_text())

    def with_another_context(self):
        """As after `kubectl config use-context`."""
        user = {"name": "other", "user": self._elsewhere["users"][0]["user"]}
        cluster = {**self._elsewhere["clusters"][0], "name": "other"}
        context = {"name": "other", "context": {"cluster": "other", "user": "other"}}
        added = {"users": user, "clusters": cluster, "contexts": context}
        both = {part: [*self._own[part], entry] for part, entry in added.items()}
        return self._holding({**self._own, **both, "current-context": "other"})

    def with_another_server(self):
        """As after a tool has written another cluster under the same names."""
        cluster = {**self._elsewhere["clusters"][0], "name": self._own["clusters"][0]["name"]}
        return self._holding(
            {**self._own, "clusters": [cluster], "users": self._elsewhere["users"]}
        )

    @contextmanager
    def _holding(self, document):
        self._write(document)
        try:
            yield
        finally:
            self._write(self._own)

    def _write(self, document):
        new = self.path.with_suffix(".new")
        new.write_text(json.dumps(document))
        new.replace(self.path)
