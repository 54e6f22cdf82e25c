"""Which proxy leads to a server, by kubectl's rules. urllib's differ on loopback and NO_PROXY."""

import ipaddress
from collections.abc import Mapping

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from tasks.runtime.errors import Unreachable

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


def proxy_for(server: Url, proxy_url: str, environ: Mapping[str, str]) -> Url | None:
    """The kubeconfig's `proxy-url` always holds. The variables never apply to loopback."""
    if proxy_url:
        return _parsed(proxy_url, "The kubeconfig's proxy-url")
    variable = f"{server.scheme}_proxy".upper()
    if not (address := _variable(environ, variable)):
        return None
    host = (server.host or "").strip("[]")
    port = server.port or _DEFAULT_PORTS[server.scheme or "https"]
    exempt = f"127.0.0.0/8,::1,{_variable(environ, 'NO_PROXY')}"
    entries = (entry.strip().lower() for entry in exempt.split(","))
    if host == "localhost" or any(_exempts(entry, host, port) for entry in entries):
        return None
    return _parsed(address if "://" in address else f"http://{address}", variable)


def _variable(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name) or environ.get(name.lower(), "")


def _parsed(address: str, what: str) -> Url:
    try:
        url = parse_url(address)
    except LocationParseError:  # its message would quote the password
        url = Url()
    if url.scheme not in _DEFAULT_PORTS or not url.host:
        raise Unreachable(f"{what} is no http://, https:// or socks5:// URL. Correct it.")
    return url._replace(port=url.port or _DEFAULT_PORTS[url.scheme])


def _exempts(entry: str, host: str, port: int) -> bool:
    """`example.com` is itself and its subdomains; `.example.com` only those."""
    if entry == "*":
        return True
    name, colon, only_port = entry.rpartition(":")
    if not colon or (":" in name and not name.endswith("]")):  # no port, or a bare IPv6 address
        name, only_port = entry, ""
    if not name or only_port not in ("", str(port)):
        return False
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == name or host.endswith("." + name.removeprefix("*").removeprefix("."))
    try:
        return address in ipaddress.ip_network(name.strip("[]"), strict=False)
    except ValueError:
        return False
