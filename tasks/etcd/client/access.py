"""A cluster's certificates and password. They are read for every check, so rotation just works."""

import ipaddress
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from tasks.etcd.settings import Cluster
from tasks.runtime.config import documents
from tasks.runtime.errors import BadInput
from tasks.runtime.tls import client_context
from tasks.runtime.values.certificates import BadCertificate, read_chain


@dataclass(frozen=True)
class Access:
    tls: ssl.SSLContext | None
    grpc_tls: ssl.SSLContext | None  # offers HTTP/2, which the other must not
    expires: float | None  # the client certificate
    user: str | None
    password: str = field(repr=False)
    insecure_transport: bool = False

    def may_send_password(self, url: str) -> bool:
        address = urlsplit(url)
        return self.insecure_transport or address.scheme == "https" or _is_local(address.hostname)

    @classmethod
    def load(cls, cluster: Cluster) -> "Access":
        password = cluster.password.get_secret_value() if cluster.password else ""
        if cluster.password_file:
            password = _read(cluster.password_file).rstrip("\r\n")
        secure = any(url.startswith("https:") for url in cluster.urls.values())
        if not secure:
            return cls(None, None, None, cluster.user, password, cluster.insecure_transport)
        tls, grpc_tls, expires = _tls_context(cluster), _tls_context(cluster), None
        grpc_tls.set_alpn_protocols(["h2"])
        if cluster.cert_file:
            with suppress(BadCertificate):
                expires = read_chain(_read(cluster.cert_file).encode()).not_after
        return cls(tls, grpc_tls, expires, cluster.user, password, cluster.insecure_transport)


def _is_local(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def _tls_context(cluster: Cluster) -> ssl.SSLContext:
    insecure = cluster.insecure_skip_tls_verify
    ca = _read(cluster.ca_file) if cluster.ca_file and not insecure else None
    try:
        context = client_context(ca, insecure=insecure)
    except ValueError:
        raise BadInput(
            f"{cluster.ca_file} holds no valid PEM certificate. Give etcd's CA."
        ) from None
    if cluster.cert_file:
        _present(context, cluster.cert_file, cluster.key_file or cluster.cert_file)
    return context


def _present(context: ssl.SSLContext, cert_file: Path, key_file: Path) -> None:
    def refuse_to_prompt() -> str:
        raise BadInput(f"The key in {key_file} is encrypted. Give one with no passphrase.")

    # OpenSSL would not say which of the two is missing.
    _read(cert_file)
    if "PRIVATE KEY-----" not in _read(key_file):
        raise BadInput(f"{key_file} holds no PEM private key. Give the certificate's key file.")
    try:
        context.load_cert_chain(cert_file, key_file, refuse_to_prompt)
    except OSError:
        raise BadInput(
            f"{cert_file} and {key_file} are not a certificate and its key. "
            "Give a matching pair, in PEM, saved as UTF-8."
        ) from None


def _read(path: Path) -> str:
    return documents.read_text(path, 4 * documents.MIB)
