"""Finds the cluster and the user as kubectl does. The Kubernetes package ignores too much."""

import base64
import os
import re
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import quote

import orjson

from tasks.runtime.config import documents
from tasks.runtime.errors import BadInput, KubetendError, NoCluster, Unreachable
from tasks.runtime.identity import Identity
from tasks.runtime.kube.logins import AuthProvider, ExecPlugin, Login, LoginSource, TokenFile
from tasks.runtime.settings import POD_NAMESPACE_FILE
from tasks.runtime.values.objects import Object, dig
from tasks.runtime.values.text import did_you_mean

_LIMIT = 16 * documents.MIB


@dataclass(frozen=True, repr=False)
class Credentials:
    server: str
    namespace: str = "default"
    ca: str | None = None  # PEM
    insecure: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    compress: bool = True
    certificate: tuple[str, str] | None = None  # with its key, in PEM
    login: LoginSource = field(default_factory=Login)
    impersonation: tuple[tuple[str, str], ...] = ()  # headers
    context: str = ""  # empty in a pod

    @property
    def identity(self) -> Identity:
        """As far as it can be told without asking the server."""
        ca = sha256("".join(self.ca.split()).encode()).hexdigest() if self.ca else ""
        server = re.sub(r"(^|(?<=//))[^/]*@", "", self.server).rstrip("/")  # without a password
        return Identity(server, self.context, ca)


def from_environment(kubeconfig: str | None, context: str | None) -> Credentials:
    """What kubectl would use: the given file, KUBECONFIG, ~/.kube/config, or the pod."""
    default = Path("~/.kube/config").expanduser()
    paths = kubeconfig or os.environ.get("KUBECONFIG") or (str(default) if default.exists() else "")
    if paths:
        return from_files(paths, context)
    if context:
        raise Unreachable(
            f"There is no kubeconfig, so no context {context!r}. Set KUBECONFIG, or name none."
        )
    if not (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
        raise NoCluster(
            "No cluster is configured. Set KUBECONFIG or pass --kubeconfig; "
            "`kubetend sandbox` starts a local cluster to try things on."
        )
    port = os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    try:
        return Credentials(
            f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            documents.read_text(POD_NAMESPACE_FILE, _LIMIT).strip(),
            ca=documents.read_text(POD_NAMESPACE_FILE.with_name("ca.crt"), _LIMIT),
            login=TokenFile(POD_NAMESPACE_FILE.with_name("token")),
        )
    except BadInput as error:
        raise NoCluster(
            f"The pod's credentials are unusable. {error} Mount its ServiceAccount token."
        ) from error


def from_files(paths: str, context: str | None = None) -> Credentials:
    """Credentials from trusted files, separated as in KUBECONFIG. The first to set a value wins."""
    files = [Path(path).expanduser() for path in paths.split(os.pathsep) if path]
    merged: Object = {"clusters": [], "contexts": [], "users": []}
    try:
        for file in [file for file in files if file.exists()] or files:
            for document in documents.read_documents(file, _LIMIT):
                _merge_into(merged, document, file.absolute().parent)
    except KubetendError as error:
        kind = Unreachable if context or any(file.exists() for file in files) else NoCluster
        raise kind(f"The kubeconfig is unusable. {error}") from error
    except (AttributeError, KeyError, TypeError):
        raise Unreachable(f"{paths} is not a kubeconfig. Check the path.") from None
    return from_document(merged, context, source=paths)


def from_document(kubeconfig: Object, context: str | None = None, *, source: str) -> Credentials:
    """Credentials from a parsed kubeconfig. It may run commands: vet one that is not trusted."""
    kind = Unreachable
    try:
        if name := context or _get(kubeconfig, "current-context"):
            return _credentials(kubeconfig, name)
        kind, cause = NoCluster, "It has no current context: set one, or pass --context."
    except BadInput as error:
        cause = str(error)
    except (AttributeError, KeyError, TypeError, ValueError):
        cause = "An entry has the wrong form."
    raise kind(f"The kubeconfig {source} is unusable. {cause} See it with `kubectl config view`.")


def _credentials(kubeconfig: Object, context_name: str) -> Credentials:
    context = _entry(kubeconfig, "context", context_name)
    cluster = _entry(kubeconfig, "cluster", _get(context, "cluster"))
    server, user_name = _get(cluster, "server"), _get(context, "user")
    # Behind `kubectl proxy` no user is needed. Elsewhere a missing one must not mean "anonymous".
    optional = not user_name or server.startswith("http://")
    user = _entry(kubeconfig, "user", user_name, optional=optional)
    certificate, key = _pem(user, "client-certificate"), _pem(user, "client-key")
    if certificate and not key:
        raise BadInput("Its client certificate has no client-key.")
    pair = (certificate, key) if certificate and key else None
    return Credentials(
        server,
        _get(context, "namespace") or "default",
        ca=_pem(cluster, "certificate-authority"),
        insecure=_get(cluster, "insecure-skip-tls-verify", bool),
        tls_server_name=_get(cluster, "tls-server-name"),
        proxy_url=_get(cluster, "proxy-url"),
        compress=not _get(cluster, "disable-compression", bool),
        certificate=pair,
        login=_login(user, cluster, has_certificate=bool(pair)),
        impersonation=_impersonation(user),
        context=context_name,
    )


def _login(user: Object, cluster: Object, *, has_certificate: bool) -> LoginSource:
    token = _get(user, "token").strip()
    if path := _get(user, "tokenFile"):
        return TokenFile(Path(path), token)
    if token:
        return Login(f"Bearer {token}")
    if name := _get(user, "username"):
        pair = f"{name}:{_get(user, 'password')}"
        return Login(f"Basic {base64.b64encode(pair.encode()).decode()}")
    if provider := _get(user, "auth-provider", dict):
        return AuthProvider(provider)
    if (plugin := _get(user, "exec", dict)) and not has_certificate:
        return _plugin(plugin, cluster)
    return Login()


def _plugin(plugin: Object, cluster: Object) -> ExecPlugin:
    if not _get(plugin, "command") or not _get(plugin, "apiVersion"):
        raise BadInput("Its exec plugin needs a command and an apiVersion.")
    return ExecPlugin(
        command=(plugin["command"], *map(str, _get(plugin, "args", list))),
        env=tuple((_get(each, "name"), _get(each, "value")) for each in _get(plugin, "env", list)),
        api_version=plugin["apiVersion"],
        interactive_mode=_get(plugin, "interactiveMode"),
        install_hint=_get(plugin, "installHint"),
        server=_get(cluster, "server"),
        cluster_info=_cluster_info(cluster) if _get(plugin, "provideClusterInfo", bool) else None,
    )


def _cluster_info(cluster: Object) -> bytes:
    told = (
        "server",
        "tls-server-name",
        "insecure-skip-tls-verify",
        "proxy-url",
        "disable-compression",
    )
    info = {key: cluster[key] for key in told if cluster.get(key)}
    if ca := _pem(cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(ca.encode()).decode()
    extensions = {each["name"]: each.get("extension") for each in _get(cluster, "extensions", list)}
    return orjson.dumps({**info, "config": extensions.get("client.authentication.k8s.io/exec")})


def _impersonation(user: Object) -> tuple[tuple[str, str], ...]:
    headers = [("Impersonate-Group", str(group)) for group in _get(user, "as-groups", list)]
    if uid := _get(user, "as-uid"):
        headers.append(("Impersonate-Uid", uid))
    for key in (extras := _get(user, "as-user-extra", dict)):
        name = f"Impersonate-Extra-{quote(key, safe='')}"
        headers += [(name, str(value)) for value in _get(extras, key, list)]
    if name := _get(user, "as"):
        return (("Impersonate-User", name), *headers)
    if headers:
        raise BadInput("It has as-groups, as-uid or as-user-extra without `as`: name the user.")
    return ()


def _get(entry: Object, key: str, kind: type = str) -> Any:
    """A field, or its type's empty value. `insecure-skip-tls-verify: "false"` must not be true."""
    if (value := entry.get(key)) is None:
        return kind()
    if not isinstance(value, kind):
        expected = {str: "text", bool: "true or false", list: "a list", dict: "a mapping"}[kind]
        raise BadInput(f"Its {key!r} must be {expected}.")
    return value


def _entry(kubeconfig: Object, kind: str, name: str, *, optional: bool = False) -> Object:
    entries = {str(each["name"]): each for each in _get(kubeconfig, f"{kind}s", list)}
    if name not in entries and not optional:
        raise BadInput(f"It has no {kind} {name!r}. {did_you_mean(name, entries)}")
    return dict(_get(entries.get(name, {}), kind, dict))


def _pem(entry: Object, key: str) -> str | None:
    if encoded := _get(entry, f"{key}-data"):
        try:
            return documents.decode(base64.b64decode(encoded), key)
        except (ValueError, BadInput):
            raise BadInput(f"Its {key}-data is not PEM in base64.") from None
    return documents.read_text(path, _LIMIT) if (path := _get(entry, key)) else None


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
