import ssl

import pytest
from urllib3.util import parse_url

from tasks.runtime.errors import Unreachable
from tasks.runtime.kube.proxies import proxy_for
from tests.tasks.runtime.kube.tunnels import Tunnel

# It reaches the sandbox on this machine, but does not count as loopback.
REMOTE = "0.0.0.0"


@pytest.mark.parametrize(
    ("host", "proxy_url", "variables", "logins"),
    [
        (REMOTE, "", {"HTTPS_PROXY": "http://{}"}, [""]),
        (REMOTE, "", {"https_proxy": "{}"}, [""]),
        (REMOTE, "", {"HTTPS_PROXY": "me:p%40ss@{}"}, ["me:p@ss"]),
        (REMOTE, "", {"HTTPS_PROXY": "socks5://{}"}, [""]),
        (REMOTE, "", {"HTTP_PROXY": "{}", "ALL_PROXY": "{}"}, []),
        (REMOTE, "", {"HTTPS_PROXY": "{}", "NO_PROXY": "a.example, 0.0.0.0/8"}, []),
        (REMOTE, "", {"HTTPS_PROXY": "{}", "no_proxy": "0.0.0.0:1"}, [""]),
        ("127.0.0.1", "", {"HTTPS_PROXY": "{}"}, []),
        ("localhost", "", {"HTTPS_PROXY": "{}"}, []),
        ("127.0.0.1", "http://me:p%40ss@{}", {"NO_PROXY": "*"}, ["me:p@ss"]),
        ("127.0.0.1", "socks5://me:p%40ss@{}", {}, ["me:p@ss"]),
        ("127.0.0.1", "https://me:pass@{}", {}, ["me:pass"]),
    ],
)
def test_we_take_the_route_that_kubectl_takes(
    sandbox, kubeconfig, monkeypatch, host, proxy_url, variables, logins
):
    tls = None
    if proxy_url.startswith("https"):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(sandbox.api.cert_file)
    with Tunnel(sandbox.api.port, tls) as tunnel:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(tunnel.address))
        cluster = {
            "server": f"https://{host}:{sandbox.api.port}",
            "tls-server-name": "127.0.0.1",
            "proxy-url": proxy_url.format(tunnel.address),
        }
        config = kubeconfig(cluster=cluster)
        expected = config.theirs()
        assert tunnel.logins == logins
        assert config.ours() == expected
        assert tunnel.logins == logins * 2


def test_plain_http_is_forwarded_whole(proxied, kubeconfig, dead_port):
    proxy, _ = proxied
    server = f"http://127.0.0.1:{dead_port}"
    config = kubeconfig(cluster={"server": server, "proxy-url": proxy.url})
    assert config.kube.read("ask", "/version")["major"] == "1"
    assert proxy.requests == [("GET", f"{server}/version")]


def test_a_dead_proxy_is_named_without_its_password(kubeconfig, dead_port):
    for scheme in ("http", "socks5"):
        config = kubeconfig(cluster={"proxy-url": f"{scheme}://me:hunter2@127.0.0.1:{dead_port}"})
        with pytest.raises(
            Unreachable, match=f"through {scheme}://127.0.0.1:{dead_port}"
        ) as caught:
            config.ours()
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        ("example.com", "example.com", True),
        ("api.example.com", "EXAMPLE.com", True),
        ("badexample.com", "example.com", False),
        ("example.com", ".example.com", False),
        ("api.example.com", "*.example.com", True),
        ("example.com", "example.com:443", True),
        ("example.com:6443", "example.com:443", False),
        ("example.com", ",10.0.0.0/8,.", False),
        ("10.1.2.3", "10.0.0.0/8", True),
        ("10.1.2.3", "2.3", False),
        ("[fd00::1]", "fd00::/8", True),
        ("[fd00::1]", "fd00::1", True),
        ("[fd00::1]:6443", "[fd00::1]:6443", True),
        ("[::1]", "", True),
        ("example.com", "*", True),
    ],
)
def test_no_proxy(server, no_proxy, direct):
    variables = {"HTTPS_PROXY": "proxy.example:3128", "NO_PROXY": no_proxy}
    assert (proxy_for(parse_url(f"https://{server}"), "", variables) is None) == direct
