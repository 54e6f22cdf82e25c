"""Loads cluster credentials with the Kubernetes package, which is slow to import."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tasks.runtime.config import documents
from tasks.runtime.errors import KubetendError, Unreachable
from tasks.runtime.objects import Object, dig
from tasks.runtime.settings import POD_NAMESPACE_FILE


@dataclass(frozen=True)
class Credentials:
    """A `kubernetes.client.Configuration`, and the namespace that its context names."""

    configuration: Any
    namespace: str = "default"


def from_environment(kubeconfig: str | None, context: str | None) -> Credentials:
    """What kubectl would use: the given file, KUBECONFIG, ~/.kube/config, or the pod."""
    default = Path("~/.kube/config").expanduser()
    paths = kubeconfig or os.environ.get("KUBECONFIG") or (str(default) if default.exists() else "")
    if paths:
        return from_files(paths, context)
    if "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise Unreachable(
            "No cluster is configured. Set KUBECONFIG or pass --kubeconfig; "
            "`kubetend sandbox` starts a local cluster to try things on."
        )
    from kubernetes import client, config

    configuration = client.Configuration()
    try:
        config.load_incluster_config(configuration)
    except config.ConfigException as error:
        raise Unreachable(
            f"The pod's credentials are unusable: {error} Mount its ServiceAccount token."
        ) from error
    return Credentials(configuration, POD_NAMESPACE_FILE.read_text().strip())


def from_files(paths: str, context: str | None = None) -> Credentials:
    """Credentials from trusted files, separated as in KUBECONFIG. The first to set a value wins."""
    files = [Path(path).expanduser() for path in paths.split(os.pathsep) if path]
    merged: Object = {"clusters": [], "contexts": [], "users": []}
    try:
        for file in [file for file in files if file.exists()] or files:
            for document in documents.read_documents(file, limit=16 * documents.MIB):
                _merge_into(merged, document, file.absolute().parent)
    except KubetendError as error:
        raise Unreachable(f"The kubeconfig is unusable. {error}") from error
    except (AttributeError, KeyError, TypeError):
        raise Unreachable(f"{paths} is not a kubeconfig. Check the path.") from None
    return from_document(merged, context, source=paths)


def from_document(kubeconfig: Object, context: str | None = None, *, source: str) -> Credentials:
    """Credentials from a parsed kubeconfig. It may run commands: vet one that is not trusted."""
    from kubernetes import client, config

    configuration = client.Configuration()
    try:
        loader = config.kube_config.KubeConfigLoader(
            kubeconfig, active_context=context, config_base_path=""
        )
        loader.load_and_set(configuration)
    except Exception as error:
        # Only the package's own messages are known to quote no credential.
        cause = error if isinstance(error, config.ConfigException) else type(error).__name__
        raise Unreachable(
            f"The kubeconfig {source} is unusable: {cause}. Check it with `kubectl config view`."
        ) from None
    namespace = dig(loader.current_context, "context", "namespace")
    return Credentials(configuration, namespace or "default")


def _merge_into(merged: Object, document: Object, folder: Path) -> None:
    if document.get("current-context"):
        merged.setdefault("current-context", document["current-context"])
    for kind in ("cluster", "context", "user"):
        taken = {entry["name"] for entry in merged[f"{kind}s"]}
        for entry in document.get(f"{kind}s") or []:
            if entry["name"] not in taken:
                _anchor_paths(entry.get(kind) or {}, folder)
                merged[f"{kind}s"].append(entry)


def _anchor_paths(entry: Object, folder: Path) -> None:
    for key in ("certificate-authority", "client-certificate", "client-key", "tokenFile"):
        if entry.get(key):
            entry[key] = str(folder / entry[key])
    if os.sep in (dig(entry, "exec", "command") or ""):
        entry["exec"]["command"] = str(folder / entry["exec"]["command"])
