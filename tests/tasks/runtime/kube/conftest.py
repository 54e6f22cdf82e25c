import json
import os
import subprocess
from functools import partial

import pytest

from tasks.runtime.kube import Kube
from tasks.runtime.kube.credentials import from_files
from tasks.runtime.settings import KubeSettings


@pytest.fixture(autouse=True)
def _no_proxy_of_the_user(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


class Kubeconfig:
    """One file, used by real kubectl and by our client."""

    def __init__(self, sandbox, path, user=None, cluster=None):
        document = json.loads(sandbox.api.kubeconfig.read_text())
        document["clusters"][0]["cluster"].update(cluster or {})
        document["users"][0]["user"].update(user or {})
        path.write_text(json.dumps(document))
        self.sandbox, self.path = sandbox, path
        self.kube = Kube(partial(from_files, str(path)), KubeSettings())

    def kubectl(self, *args, stdin=""):
        command = [self.sandbox.binaries / "kubectl", f"--kubeconfig={self.path}", *args]
        env = self.sandbox.environment()
        return subprocess.run(command, input=stdin, env=env, capture_output=True, text=True)

    def theirs(self):
        """Who the server takes kubectl for, or None."""
        done = self.kubectl("create", f"--raw={_WHO_AM_I}", "-f-", stdin=json.dumps(_REVIEW))
        return None if done.returncode else json.loads(done.stdout)["status"]["userInfo"]

    def ours(self):
        reply = self.kube.transport.send("ask", "POST", _WHO_AM_I, body=_REVIEW)
        return json.loads(reply.data)["status"]["userInfo"]


_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


@pytest.fixture
def kubeconfig(sandbox, tmp_path):
    """The administrator's, with the given fields of its `user` and `cluster` changed."""
    return partial(Kubeconfig, sandbox, tmp_path / "kubeconfig")
