"""Who we are to an API server: a fixed login, a token file, or what an exec plugin prints."""

import math
import os
import ssl
import subprocess
import threading
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import orjson

from tasks.runtime.config import documents
from tasks.runtime.errors import BadInput, Unreachable
from tasks.runtime.values import clock
from tasks.runtime.values.objects import Object, dig

_REREAD_AFTER = 60.0  # as kubectl does; a pod's token is replaced long before it expires
_UNATTENDED_SECONDS = 120


@dataclass(frozen=True, repr=False)
class Login:
    authorization: str = ""
    certificate: tuple[str, str] | None = None  # with its key, in PEM
    expires: float = math.inf  # by the wall clock

    def get(self) -> "Login":
        return self

    def forget(self, rejected: "Login") -> None:
        pass


@dataclass(frozen=True)
class TokenFile:
    path: Path
    otherwise: str = field(default="", repr=False)

    def get(self) -> Login:
        try:
            token = documents.read_text(self.path, documents.MIB).strip() or self.otherwise
        except BadInput as error:
            if not (token := self.otherwise):
                raise Unreachable(f"The token is unusable. {error}") from None
        if not token:
            raise Unreachable(f"The token file {self.path} is empty. Put a token in it.")
        return Login(f"Bearer {token}", expires=clock.now() + _REREAD_AFTER)

    def forget(self, rejected: Login) -> None:
        pass


@dataclass(frozen=True, repr=False)
class AuthProvider:
    """The old built-in logins, such as `oidc`, which the Kubernetes package can renew."""

    provider: Object

    def get(self) -> Login:
        from kubernetes import client, config

        if isinstance(options := self.provider.get("config"), dict):
            # Given no CA, the package would trust any server to say where the refresh token goes.
            paths = ssl.get_default_verify_paths()
            options.setdefault("idp-certificate-authority", paths.cafile or paths.openssl_cafile)
        configuration = client.Configuration()
        kubeconfig = {
            "clusters": [{"name": "it", "cluster": {}}],
            "users": [{"name": "it", "user": {"auth-provider": self.provider}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        }
        try:
            config.kube_config.KubeConfigLoader(kubeconfig, "it").load_and_set(configuration)
            [login] = configuration.auth_settings().values()
        except Exception:  # its messages may quote a credential
            raise Unreachable(
                f"The kubeconfig's auth-provider {self.provider.get('name')!r} gave no token. "
                "Renew it with any kubectl command, or use an exec plugin."
            ) from None
        return Login(login["value"], expires=clock.now() + _REREAD_AFTER)

    def forget(self, rejected: Login) -> None:
        pass


@dataclass
class _Kept:
    login: Login | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


# By plugin, so that reloading a kubeconfig or opening a second client asks nobody to log in again.
_kept: dict["ExecPlugin", _Kept] = {}
os.register_at_fork(after_in_child=_kept.clear)  # a lock may be held


@dataclass(frozen=True, repr=False)
class ExecPlugin:
    command: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    api_version: str
    interactive_mode: str
    install_hint: str
    server: str
    cluster_info: bytes | None  # JSON

    def get(self) -> Login:
        kept = _kept.setdefault(self, _Kept())
        with kept.lock:
            if kept.login is None or clock.now() >= kept.login.expires:
                kept.login = self._parsed(self._run())
            return kept.login

    def forget(self, rejected: Login) -> None:
        if (kept := _kept.get(self)) and kept.login is rejected:
            kept.login = None

    def _run(self) -> bytes:
        """The plugin shares our stderr and terminal, where its prompts belong."""
        interactive = self.interactive_mode != "Never" and os.isatty(0)
        if self.interactive_mode == "Always" and not interactive:
            raise self._failure("needs a terminal on standard input", "Run this from one.")
        spec: Object = {"interactive": interactive}
        if self.cluster_info:
            spec["cluster"] = orjson.loads(self.cluster_info)
        info = orjson.dumps(
            {"kind": "ExecCredential", "apiVersion": self.api_version, "spec": spec}
        )
        try:
            finished = subprocess.run(
                self.command,
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                env={**os.environ, **dict(self.env), "KUBERNETES_EXEC_INFO": info.decode()},
                timeout=None if interactive or os.isatty(2) else _UNATTENDED_SECONDS,
            )
        except FileNotFoundError:
            advice = self.install_hint.strip() or "Install it, or put it on the PATH."
            raise self._failure("is not installed", advice) from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise self._failure(f"cannot be run ({cause})") from None
        except subprocess.TimeoutExpired:
            raise self._failure(f"gave no answer in {_UNATTENDED_SECONDS} s") from None
        if finished.returncode:
            raise self._failure(f"failed with exit status {finished.returncode}")
        return finished.stdout

    def _parsed(self, output: bytes) -> Login:
        try:
            reply = orjson.loads(output)
            token, certificate, key, expiry = (
                (dig(reply, "status", name) or "").strip()
                for name in (
                    "token",
                    "clientCertificateData",
                    "clientKeyData",
                    "expirationTimestamp",
                )
            )
            expires = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
            if reply.get("apiVersion") != self.api_version:
                raise self._failure(f"does not answer in the kubeconfig's {self.api_version}")
        except (AttributeError, ValueError):
            raise self._failure("printed no ExecCredential") from None
        if not token and not (certificate and key):
            raise self._failure("gave neither a token nor a certificate with its key")
        pair = (certificate, key) if certificate and key else None
        return Login(token and f"Bearer {token}", pair, expires)

    def _failure(
        self, cause: str, advice: str = "Log in, and check it with kubectl."
    ) -> Unreachable:
        return Unreachable(
            f"The kubeconfig's credential plugin {self.command[0]} {cause}. {advice}"
        )


LoginSource = Login | TokenFile | AuthProvider | ExecPlugin
