"""Tenants' kubeconfigs. Only a file that the settings name is trusted."""

import base64
from dataclasses import replace
from pathlib import Path

from tasks.runtime.config import documents
from tasks.runtime.errors import Refused
from tasks.runtime.kube import Kube, credentials
from tasks.runtime.kube.credentials import Credentials
from tasks.runtime.values.objects import SECRETS, Object
from tasks.tenants.tenant import InAnnotation, InSecret, Source

_USUAL_KEYS = ("kubeconfig", "value", "config")
_SCHEMES = ("https://", "http://")
_RUNS_OR_READS = {
    "exec",
    "auth-provider",
    "tokenFile",
    "client-certificate",
    "client-key",
    "certificate-authority",
}
# The tenant's own server grants these or not. Without them we would have more rights than it chose.
_IMPERSONATION = ("as", "as-groups", "as-uid", "as-user-extra")
# Nothing else reaches the loader, whatever a later version of it may learn to do.
_PASSED_ON = {
    "cluster": (
        "server",
        "certificate-authority-data",
        "insecure-skip-tls-verify",
        "tls-server-name",
        "proxy-url",
    ),
    "context": ("cluster", "user"),
    "user": (
        "token",
        "client-certificate-data",
        "client-key-data",
        "username",
        "password",
        *_IMPERSONATION,
    ),
}


def read(host: Kube, source: Source) -> bytes:
    if isinstance(source, Path):
        return documents.read_bytes(source, limit=16 * documents.MIB)
    encoded = source.encoded if isinstance(source, InAnnotation) else _from_secret(host, source)
    try:
        return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise Refused(f"The kubeconfig {source} is not base64. Encode it again.") from None


def load(host: Kube, source: Source, context: str | None) -> Credentials:
    if isinstance(source, Path):
        loaded = credentials.from_files(str(source), context)
    else:
        document = vetted(read(host, source), f"The kubeconfig {source}")
        loaded = credentials.from_document(document, context, source=str(source))
        if loaded.proxy_url and not loaded.proxy_url.startswith(_SCHEMES):
            raise Refused(
                f"The kubeconfig {source} has a `proxy-url` that is not HTTP. Correct it."
            )
        loaded = replace(loaded, compress=False)  # a small reply could unpack to any size
    if not loaded.server.startswith(_SCHEMES):
        raise Refused(f"The kubeconfig {source} has no server URL. Give one with https://.")
    return loaded


def vetted(data: bytes, what: str) -> Object:
    """The kubeconfig, if using it can neither run a command nor read a local file."""
    try:
        [document] = documents.parse(documents.decode(data, what), what)
        safe = {"current-context": document.get("current-context")}
        for kind in _PASSED_ON:
            safe[f"{kind}s"] = [
                {"name": entry["name"], kind: _vetted_entry(kind, entry.get(kind) or {}, what)}
                for entry in document.get(f"{kind}s") or []
            ]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Refused(
            f"{what} is not one kubeconfig. Store what `kubectl config view --minify --flatten` "
            "prints."
        ) from None
    return safe


def _vetted_entry(kind: str, entry: Object, what: str) -> Object:
    if unsafe := sorted(key for key in _RUNS_OR_READS if entry.get(key)):
        raise Refused(
            f"{what} uses `{unsafe[0]}`, which could run a command or read a file on a worker. "
            "Give it a token, or certificates as inline data."
        )
    return {key: entry[key] for key in _PASSED_ON[kind] if entry.get(key)}


def _from_secret(host: Kube, source: InSecret) -> str:
    secret = host.find(SECRETS, source.namespace, source.name)
    if secret is None:
        raise Refused(f"There is no kubeconfig {source}: the Secret does not exist. Create it.")
    data: dict[str, str] = secret.get("data") or {}
    keys = [source.key] if source.key else list(data) if len(data) == 1 else _USUAL_KEYS
    for key in keys:
        if key in data:
            return data[key]
    raise Refused(f"There is no kubeconfig {source}: it lacks the key {keys[0]!r}. Add that key.")
