"""The connections to one API server, with the TLS, the proxy and the headers that they need."""

import os
import ssl
import tempfile
import time
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3.util import Url, parse_url

from tasks.runtime import tls
from tasks.runtime.errors import Unreachable
from tasks.runtime.kube.credentials import Credentials
from tasks.runtime.kube.logins import Login
from tasks.runtime.kube.proxies import proxy_for

USER_AGENT = "kubetend"  # the API server also makes it our field manager's name
_POOL_SIZE = 128  # connections are opened only as threads need them


class Session:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        server = self._server = _server(credentials)
        self._proxy = proxy_for(server, credentials.proxy_url, os.environ)
        self.route = _shown(server) + (f" through {_shown(self._proxy)}" if self._proxy else "")
        self._prefix = (server.path or "").rstrip("/")
        if self._proxy and server.scheme == "http" and self._proxy.scheme in ("http", "https"):
            self._prefix = _shown(server) + self._prefix  # forwarded, not tunnelled
        # As in kubectl, credentials go only over TLS, and without it no plugin is even run.
        self.withholds_login = server.scheme != "https" and credentials.login != Login()
        login = Login() if self.withholds_login else credentials.login.get()
        self._pool = self._open(login)
        self._use(login)
        self.opened = time.monotonic()
        self.admitted_until = 0.0  # when to ask again which cluster answers here

    def renew_login(self) -> None:
        login = self.credentials.login.get()
        if login.certificate != self.login.certificate:
            self._pool = self._open(login)
        self._use(login)

    def request(
        self, method: str, path: str, headers: dict[str, str], **options: Any
    ) -> urllib3.BaseHTTPResponse:
        sent: Any = {**self._headers, **headers}
        if self.credentials.impersonation:  # its headers repeat
            sent = urllib3.HTTPHeaderDict(sent)
            for name, value in self.credentials.impersonation:
                sent.add(name, value.encode().decode("latin-1"))  # http.client sends Latin-1
        return self._pool.urlopen(
            method,
            self._prefix + path,
            headers=sent,
            retries=False,
            redirect=False,
            assert_same_host=False,
            decode_content=self.credentials.compress,
            **options,
        )

    def _use(self, login: Login) -> None:
        headers = {"User-Agent": USER_AGENT, "Accept": "application/json"}
        if login.authorization:
            headers["Authorization"] = login.authorization
        self.login, self._headers = login, headers

    def _open(self, login: Login) -> urllib3.HTTPConnectionPool:
        credentials, options = self.credentials, dict[str, Any](maxsize=_POOL_SIZE)
        if self._server.scheme == "https":
            context = _tls_context(credentials)
            if pair := credentials.certificate or login.certificate:
                _present(context, *pair)
            options |= {"ssl_context": context, "cert_reqs": context.verify_mode}
            if credentials.tls_server_name:
                options["server_hostname"] = credentials.tls_server_name
        return self._manager(options).connection_from_url(_shown(self._server))

    def _manager(self, options: dict[str, Any]) -> urllib3.PoolManager:
        if not (proxy := self._proxy):
            return urllib3.PoolManager(**options)
        user, _, password = map(unquote, (proxy.auth or "").partition(":"))
        if proxy.scheme not in ("http", "https"):
            from urllib3.contrib.socks import SOCKSProxyManager

            # As in Go, the proxy looks the name up, which only it may be able to do.
            address = _shown(proxy._replace(scheme="socks5h"))
            return SOCKSProxyManager(address, user or None, password or None, **options)
        if proxy.scheme == "https":
            options["proxy_ssl_context"] = _tls_context(self.credentials)  # as kubectl does
        login = f"{user}:{password}".encode().decode("latin-1") if user else None
        headers = urllib3.make_headers(proxy_basic_auth=login)
        return urllib3.ProxyManager(_shown(proxy), proxy_headers=headers, **options)


def _server(credentials: Credentials) -> Url:
    address = credentials.server
    if "://" not in address:
        secure = credentials.ca or credentials.certificate or credentials.insecure
        address = f"https://{address}" if secure else f"http://{address}"
    try:
        url = parse_url(address)
    except urllib3.exceptions.LocationParseError:
        url = Url()
    if url.scheme not in ("http", "https") or not url.host:
        raise Unreachable("The kubeconfig's cluster has no valid server. Give its https:// URL.")
    return url


def _shown(url: Url) -> str:
    return f"{url.scheme}://{url.netloc}"


def _tls_context(credentials: Credentials) -> ssl.SSLContext:
    if credentials.ca and credentials.insecure:
        raise Unreachable(
            "The kubeconfig's cluster has both a certificate-authority and "
            "insecure-skip-tls-verify, so the CA would not be checked. Remove one of them."
        )
    try:
        return tls.client_context(credentials.ca, insecure=credentials.insecure)
    except ValueError:
        raise Unreachable(
            "The kubeconfig's certificate-authority holds no PEM certificate. Give it the CA."
        ) from None


def _present(context: ssl.SSLContext, certificate: str, key: str) -> None:
    """ssl reads keys only from files. These have no name, so not even kill -9 leaves one behind."""
    try:
        with tempfile.TemporaryFile() as public, tempfile.TemporaryFile() as private:
            for file, text in ((public, certificate), (private, key)):
                file.write(text.encode())
                file.seek(0)
            paths = f"/dev/fd/{public.fileno()}", f"/dev/fd/{private.fileno()}"
            context.load_cert_chain(*paths, password="")  # or OpenSSL would prompt
    except ssl.SSLError:
        raise Unreachable(
            "The kubeconfig's client certificate and key are unusable. "
            "Give a matching pair, in PEM, with no passphrase."
        ) from None
    except OSError as error:
        raise Unreachable(
            f"Cannot load the client certificate: {error.strerror}. Make TMPDIR writable."
        ) from None
