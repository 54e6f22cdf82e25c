"""On the same kubeconfig, the server takes us for whom it takes kubectl."""

import base64
import json
import os
import pty
import ssl
import subprocess
import sys
import tempfile
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tasks.runtime import errors
from tasks.runtime.kube import Kube, credentials
from tasks.runtime.settings import KubeSettings
from tasks.runtime.values.objects import NAMESPACES, PODS
from tasks.tenants.clusters import kubeconfigs
from tasks.tenants.tenant import InAnnotation
from tests.support.certificates import CA
from tests.support.fleet import invoke
from workers.local.processes import ProcessGroup
from workers.sandbox.servers import ApiServer

V1 = "client.authentication.k8s.io/v1"
JANE = {
    "as": "jané",
    "as-uid": "7",
    "as-groups": ["dev", "a,b"],
    "as-user-extra": {"example.com/scope": ["x", "y"]},
}


def encoded(data):
    return base64.b64encode(data).decode()


def test_impersonation_narrows_our_rights(kubeconfig):
    config = kubeconfig(JANE)
    assert config.ours() == config.theirs()
    assert config.ours()["groups"] == ["dev", "a,b", "system:authenticated"]
    with pytest.raises(errors.Denied, match="jané"):
        list(config.kube.list(PODS))


def test_a_tenants_kubeconfig_impersonates_too_and_is_not_compressed(sandbox, kubeconfig):
    ca = {
        "certificate-authority": "",
        "certificate-authority-data": encoded(sandbox.api.ca_file.read_bytes()),
    }
    config = kubeconfig(JANE, ca)
    source = InAnnotation(encoded(config.path.read_bytes()))
    config.kube = Kube(lambda: kubeconfigs.load(sandbox.kube, source, None), KubeSettings())
    assert config.ours() == config.theirs()
    assert not config.kube.transport.credentials.compress


@pytest.mark.parametrize(
    ("user", "cluster", "cause"),
    [
        ({"as-groups": ["dev"]}, {}, "without `as`"),
        ({"token": 1234}, {}, "'token' must be text"),
        ({"token": "", "tokenFile": "absent"}, {}, "Cannot read .*absent"),
        ({"client-certificate-data": "AAAA1", "client-key-data": "A"}, {}, "not PEM in base64"),
        ({}, {"insecure-skip-tls-verify": "false"}, "must be true or false"),
        ({}, {"insecure-skip-tls-verify": True}, "the CA would not be checked"),
        ({}, {"certificate-authority": "kubeconfig"}, "holds no PEM certificate"),
        ({}, {"tls-server-name": "other.example"}, "certificate verify failed"),
        ({}, {"proxy-url": "ftp://u:hunter2@127.0.0.1"}, "proxy-url is no http"),
    ],
)
def test_what_kubectl_refuses_is_refused_with_its_cause(kubeconfig, user, cluster, cause):
    config = kubeconfig(user, cluster)
    assert config.theirs() is None
    with pytest.raises(errors.Unreachable, match=cause) as caught:
        config.ours()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["http://", ""])
@pytest.mark.parametrize(
    "user",
    [
        {},
        {"token": "", "username": "me", "password": "made-up"},
        {"token": "", "exec": {"command": "false", "apiVersion": "never-run"}},
    ],
)
def test_no_credential_is_sent_without_tls(kubeconfig, scheme, user):
    sent = []

    class Listener(BaseHTTPRequestHandler):
        def do_POST(self):
            sent.append(self.headers["Authorization"])
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Listener) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"{scheme}127.0.0.1:{server.server_port}"
        try:
            with pytest.raises(errors.Unauthorized, match="No credential was sent"):
                kubeconfig(user, {"server": address, "certificate-authority": ""}).ours()
        finally:
            server.shutdown()
    assert sent == [None]


def test_a_token_file_outranks_a_token(sandbox, kubeconfig, tmp_path):
    (tmp_path / "token").write_text(f"{sandbox.api.token}\n")
    config = kubeconfig({"token": "stale", "tokenFile": "token"})
    assert config.ours() == config.theirs()


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_an_oidc_token_is_not_renewed_through_an_issuer_that_nobody_vouches_for(kubeconfig):
    asked, context = [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    CA.issue_cert("127.0.0.1").configure_cert(context)

    class Issuer(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    claims = base64.urlsafe_b64encode(b'{"exp": 1}').decode().rstrip("=")
    with HTTPServer(("127.0.0.1", 0), Issuer) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        issuer = f"https://127.0.0.1:{server.server_port}"
        options = {"id-token": f"a.{claims}.b", "idp-issuer-url": issuer}
        config = kubeconfig({"token": "", "auth-provider": {"name": "oidc", "config": options}})
        try:
            with pytest.raises(errors.Unreachable, match="gave no token"):
                config.ours()
        finally:
            server.shutdown()
    assert asked == []


def test_an_oidc_provider_still_works(sandbox, kubeconfig):
    claims = base64.urlsafe_b64encode(b'{"exp": 99999999999}').decode().rstrip("=")
    provider = {"name": "oidc", "config": {"id-token": f"a.{claims}.b"}}
    login = kubeconfig({"token": "", "auth-provider": provider}).kube.transport.credentials.login
    assert login.get().authorization == f"Bearer a.{claims}.b"


def test_a_pod_uses_its_service_account(sandbox, monkeypatch, tmp_path):
    files = {
        "token": sandbox.api.token,
        "ca.crt": sandbox.api.ca_file.read_text(),
        "namespace": "n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(credentials, "POD_NAMESPACE_FILE", tmp_path / "namespace")
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(sandbox.api.port))
    client = Kube(lambda: credentials.from_environment(None, None), KubeSettings())
    assert client.find(NAMESPACES, None, "default")
    assert client.transport.credentials.namespace == "n"


@pytest.fixture
def plugin(sandbox, tmp_path):
    """A user whose plugin runs `before`, notes what it was told in `runs`, and prints `status`."""

    def user(before="", status=None, **fields):
        reply = {"apiVersion": V1, "kind": "ExecCredential"}
        reply["status"] = {"token": sandbox.api.token} if status is None else status
        (tmp_path / "reply").write_text(json.dumps(reply))
        script = tmp_path / "log-in"
        script.write_text(
            f'#!/bin/sh\ncd "$FOLDER"\n{before}\n'
            'printf "%s\\n" "$KUBERNETES_EXEC_INFO" >> runs\ncat reply\n'
        )
        script.chmod(0o755)
        env = [{"name": "FOLDER", "value": str(tmp_path)}]
        usual = {"apiVersion": V1, "command": "./log-in", "interactiveMode": "IfAvailable"}
        return {"token": "", "exec": {**usual, "env": env, **fields}}

    user.runs = lambda: [json.loads(told) for told in (tmp_path / "runs").read_text().split()]
    return user


def expiring(sandbox, seconds):
    when = datetime.now(UTC) + timedelta(seconds=seconds)
    return {"token": sandbox.api.token, "expirationTimestamp": f"{when:%FT%TZ}"}


def test_a_plugin_is_told_what_kubectl_tells_it_and_runs_once(sandbox, kubeconfig, plugin):
    user = plugin(status=expiring(sandbox, 240), provideClusterInfo=True, interactiveMode="Never")
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    cluster = {"extensions": [extension]}
    expected = kubeconfig(user, cluster).theirs()
    assert [kubeconfig(user, cluster).ours() for _ in range(3)] == [expected] * 3
    by_kubectl, by_us = plugin.runs()
    assert by_us == by_kubectl


def test_a_plugin_runs_again_once_its_token_is_expired_or_rejected(
    sandbox, kubeconfig, plugin, clock
):
    config = kubeconfig(plugin(status={"token": "revoked"}))
    with pytest.raises(errors.Unauthorized):
        config.ours()
    plugin(status=expiring(sandbox, 3600))
    config.ours()
    clock.advance(3000)
    config.ours()
    assert len(plugin.runs()) == 3
    plugin()
    clock.advance(1200)
    for _ in range(3):
        config.ours()
    assert len(plugin.runs()) == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            {"command": "absent-plugin", "installHint": "Get it."},
            "absent-plugin is not installed. Get it.",
        ),
        ({"before": "exit 7"}, "log-in failed with exit status 7"),
        ({"before": "echo hunter2"}, "log-in printed no ExecCredential"),
        ({"status": {}}, "log-in gave neither"),
        ({"apiVersion": f"{V1}beta1"}, "log-in does not answer in"),
    ],
)
def test_a_failed_plugin_is_named_and_nothing_is_sent(kubeconfig, plugin, options, cause):
    config = kubeconfig(plugin(**options))
    assert config.theirs() is None
    result = invoke("routing", "audit", "--kubeconfig", config.path)
    assert result.exit_code == 3
    assert cause in result.stderr
    assert "hunter2" not in result.stderr


def test_a_plugins_prompt_reaches_the_terminal_when_stdout_is_piped(sandbox, kubeconfig, plugin):
    config = kubeconfig(plugin('echo Password: >&2; read answer; [ "$answer" = open ] || exit 1'))
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "workers", "volumes", "status", "-o", "json"],
        env={**sandbox.environment(), "KUBECONFIG": str(config.path)},
        stdin=terminal,
        stderr=terminal,
        stdout=subprocess.PIPE,
    ) as process:
        assert b"Password:" in os.read(keyboard, 1000)
        os.write(keyboard, b"open\n")
        assert process.communicate()[0].startswith((b"{", b"["))
    os.close(keyboard)
    os.close(terminal)
    assert [run["spec"] for run in plugin.runs()] == [{"interactive": True}]


def issued(issuer, subject, *extensions):
    """Like an older EKS cluster's, it lacks the key identifiers that Python 3.13 asks for."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string(subject), timedelta(1)
    issuer_name, issuer_key = (issuer[0].subject, issuer[1]) if issuer else (name, key)
    serial = x509.random_serial_number()
    builder = x509.CertificateBuilder(
        issuer_name, name, key.public_key(), serial, now - day, now + day
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(issuer_key, hashes.SHA256()), key


def pem(pair):
    form = serialization.Encoding.PEM
    key = pair[1].private_bytes(
        form, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return pair[0].public_bytes(form), key


@pytest.fixture(scope="module")
def certified(sandbox):
    """An API server that takes client certificates, and whose own is from an intermediate CA."""
    root = issued(None, "CN=kubernetes", x509.BasicConstraints(True, None))
    middle = issued(root, "CN=middle", x509.BasicConstraints(True, None))
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate, key = pem(issued(middle, "CN=server", names))
    cas = {"root": pem(root)[0], "intermediate": pem(middle)[0]}
    with ProcessGroup() as group:
        (served := group.folder / "served.pem").write_bytes(certificate + cas["intermediate"] + key)
        (ca := group.folder / "root.pem").write_bytes(cas["root"])
        flags = [
            f"--tls-cert-file={served}",
            f"--tls-private-key-file={served}",
            f"--client-ca-file={ca}",
        ]
        api = ApiServer(group, sandbox.binaries, sandbox.etcd, "certified", flags)
        api.ca_file.write_bytes(cas["root"])
        api.wait()
        yield api.url, cas, pem(issued(root, "CN=jane"))


@pytest.mark.parametrize("trusted", ["root", "intermediate"])
def test_inline_certificates_work_and_leave_no_file(
    certified, kubeconfig, monkeypatch, tmp_path, trusted
):
    url, cas, (certificate, key) = certified
    config = kubeconfig(
        {
            "token": "",
            "client-certificate-data": encoded(certificate),
            "client-key-data": encoded(key),
        },
        {
            "server": url,
            "certificate-authority": "",
            "certificate-authority-data": encoded(cas[trusted]),
        },
    )
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    assert config.ours() == config.theirs()
    assert (config.ours()["username"], list(temporary.iterdir())) == ("jane", [])


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_a_plugin_may_give_a_certificate(certified, kubeconfig, plugin):
    url, _, (certificate, key) = certified
    config = kubeconfig(
        plugin(
            status={"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()}
        ),
        {"server": url, "certificate-authority": "", "insecure-skip-tls-verify": True},
    )
    assert config.ours() == config.theirs()
    assert config.ours()["username"] == "jane"
