"""Real deploy tools behind one interface. Each call fails the test if the deploy fails."""

import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tasks.runtime.errors import Conflict
from tasks.runtime.values.objects import (
    CONFIG_MAPS,
    NAMESPACES,
    SECRETS,
    Resource,
    annotations_of,
    dig,
)
from tests.support.data import upstream
from tests.support.edits import past_conflicts
from tests.support.waiting import eventually
from workers.local import binaries
from workers.sandbox.netns import NetworkNamespace

APPLICATIONS = Resource("argoproj.io", "v1alpha1", "applications", "Application")
PROJECTS = Resource("argoproj.io", "v1alpha1", "appprojects", "AppProject")
REFRESH = "argocd.argoproj.io/refresh"
TOUCHED = "example.com/touched"
SERVER = "https://kubernetes.default.svc"


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Kubectl:
    def __init__(self, sandbox, namespace, folder, *flags):
        self.sandbox, self.namespace, self.folder, self.flags = sandbox, namespace, folder, flags
        self.history = []

    def deploy(self, *objects):
        self.history.append(objects)
        self._send()

    def again(self):
        self.deploy(*self.history[-1])

    def roll_back(self):
        self.deploy(*self.history[-2])

    def force(self):
        """This one answers a refusal by deleting the object."""
        self.sandbox.kubectl("apply", "--force", "-f-", stdin=as_list(self.history[-1]))

    def is_in_sync(self):
        return True

    def _send(self):
        self.sandbox.kubectl("apply", *self.flags, "-f-", stdin=as_list(self.history[-1]))

    def _write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "all.yaml").write_text("\n---\n".join(map(json.dumps, self.history[-1])))


class Helm(Kubectl):
    def __init__(self, sandbox, namespace, folder, version):
        super().__init__(sandbox, namespace, folder)
        self.version = version
        packages = (binaries.HELM, "sandbox") if version == 4 else (binaries.HELM_3, "helm-3")
        self.program = binaries.install(packages[0], sandbox.settings, packages[1]) / "helm"
        (folder / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")

    def helm(self, *args):
        return run(self.program, *args, "-n", self.namespace, env=self.sandbox.environment())

    def roll_back(self):
        self.history.append(self.history[-2])
        self.helm("rollback", "shop")

    def force(self):
        # Helm replaces each object, which Kubernetes never allows for a claim that is bound.
        if all(obj["kind"] == "StatefulSet" for obj in self.history[-1]):
            flags = ["--force-replace", "--server-side=false"] if self.version == 4 else ["--force"]
            past_conflicts(lambda: self._send(*flags))
        super().force()

    def _send(self, *flags):
        self._write(self.folder / "templates")
        self.helm("upgrade", "--install", "shop", self.folder, *flags)


class ArgoCD(Kubectl):
    """An Application that syncs and heals by itself, from a git repository."""

    def __init__(self, sandbox, namespace, folder, *options):
        super().__init__(sandbox, namespace, folder, *options)
        self.kube, self.touched = sandbox.kube, time.monotonic()
        self._git("init", "--initial-branch=main")

    def force(self):
        operation = {"sync": {"syncStrategy": {"apply": {"force": True}}, "syncOptions": []}}
        self._sync(operation)

    def again(self):
        """A sync by hand, since Argo CD leaves alone what does not differ."""
        super().again()
        self._sync({"sync": {"syncOptions": self.flags}})

    def is_in_sync(self):
        return dig(self._application(), "status", "sync", "status") == "Synced"

    def close(self):
        self.kube.delete(APPLICATIONS, self._application())

    def _send(self):
        self._write(self.folder)
        self._git("add", ".")
        self._git("commit", "--allow-empty", "--message=Deploy")
        revision = self._git("rev-parse", "HEAD").strip()
        if not self._application():
            self._create()

        def has_arrived():
            found = self._application()
            if dig(found, "status", "sync", "revision") != revision:
                # Asked anew, since a refresh that began before the commit clears the request.
                if REFRESH not in annotations_of(found):
                    self._change({"metadata": {"annotations": {REFRESH: "hard"}}})
                return False
            synced = dig(found, "status", "operationState", "syncResult", "revision")
            return self._has_ended(found) if synced == revision else self.is_in_sync()

        eventually(has_arrived, every=0.2)

    def _sync(self, operation):
        operation["initiatedBy"] = {"username": (name := f"test-{len(self.history)}")}
        eventually(lambda: self._change({"operation": operation}, idle=True), every=0.2)

        def has_ended():
            found = self._application()
            state = dig(found, "status", "operationState") or {}
            is_later = dig(state, "operation", "initiatedBy", "username") in (name, None)
            return "operation" not in found and is_later and self._has_ended(found)

        eventually(has_ended, every=0.2)

    def _has_ended(self, application):
        state = application["status"]["operationState"]
        assert state["phase"] in ("Running", "Succeeded"), state["message"]
        assert "failed" not in state.get("message", ""), state["message"]
        return state["phase"] == "Succeeded"

    def _create(self):
        spec = {
            "project": "default",
            "source": {"repoURL": self.folder.as_uri(), "path": ".", "targetRevision": "main"},
            "destination": {"server": SERVER, "namespace": self.namespace},
            "syncPolicy": {"automated": {"selfHeal": True}, "syncOptions": self.flags},
        }
        metadata = {"namespace": "argocd", "name": self.namespace}
        self.kube.create(APPLICATIONS, {"metadata": metadata, "spec": spec})

    def _application(self):
        """Touches it every few seconds, since Argo CD can miss a request until the next change.

        Its controller writes the reply to each of its patches into its cache, even over a newer
        version that holds our request.
        """
        found = self.kube.find(APPLICATIONS, "argocd", self.namespace)
        if found and (now := time.monotonic()) > self.touched + 3:
            with suppress(Conflict):
                marks = {"metadata": {"annotations": {TOUCHED: str(now)}}}
                found, self.touched = self.kube.patch(APPLICATIONS, found, marks), now
        return found

    def _change(self, changes, idle=False):
        def patch():
            found = self._application()
            with suppress(Conflict):
                is_free = not (idle and "operation" in found)
                return is_free and self.kube.patch(APPLICATIONS, found, changes)

        return eventually(patch)

    def _git(self, *args):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
        return run("git", "-c", "commit.gpgsign=false", *identity, *args, cwd=self.folder)


def start_argo_cd(sandbox):
    """Its controller's metrics bind every address, so it gets a network namespace of its own."""
    sandbox.install_crds(upstream("crds", "argo-cd") or Path(__file__).parent / "crds")
    kube, labels = sandbox.kube, {"app.kubernetes.io/part-of": "argocd"}
    kube.create(NAMESPACES, {"metadata": {"name": "argocd"}})

    def create(resource, name, **fields):
        metadata = {"namespace": "argocd", "name": name, "labels": labels}
        kube.create(resource, {"metadata": metadata, **fields})

    create(CONFIG_MAPS, "argocd-cm")
    create(SECRETS, "argocd-secret", stringData={"server.secretkey": "made-up"})
    anywhere = [{"server": "*", "namespace": "*"}]
    create(PROJECTS, "default", spec={"sourceRepos": ["*"], "destinations": anywhere})

    (scratch := sandbox.group.folder / "argo-cd").mkdir()
    network = NetworkNamespace(sandbox.group)
    network.relay(sandbox.api.port)
    redis = [
        sandbox.binaries / "redis-server",
        "--bind",
        "127.0.0.1",
        "--save",
        "",
        "--dir",
        scratch,
    ]
    network.run("argocd-redis", redis, lambda: True)
    program = binaries.install(binaries.ARGO_CD, sandbox.settings) / "argocd"
    env = {
        **dict.fromkeys(("HOME", "TMPDIR", "ARGOCD_PLUGINSOCKFILEPATH"), str(scratch)),
        "KUBECONFIG": str(sandbox.api.kubeconfig),
        "ARGOCD_FAKE_IN_CLUSTER": "true",
        "ARGOCD_GPG_ENABLED": "false",
    }
    for name, flags in {
        "argocd-repo-server": "--address=127.0.0.1 --metrics-address=127.0.0.1 --disable-tls",
        "argocd-application-controller": "-n argocd --repo-server=127.0.0.1:8081 "
        "--repo-server-plaintext",
    }.items():
        argv = [program, "--redis=127.0.0.1:6379", *flags.split()]
        network.run(name, argv, lambda: True, ARGOCD_BINARY_NAME=name, **env)
    return network
