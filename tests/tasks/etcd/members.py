"""Real etcd members, and small HTTP servers for what the sandbox's etcd cannot be made to say."""

import json
import os
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from tests.support.fleet import invoke
from workers.local.processes import free_port

FEATURE = "RequestWatchProgress"
PATIENT = "60s"  # for checks that are expected to answer, however loaded the machine

# Builds of 3.5 or later. The sandbox's is 3.4.
NEWER = [
    pytest.param(path, id=f"newer-{number}")
    for number, path in enumerate(os.environ.get("KUBETEND_TEST_ETCD", "").split(os.pathsep))
    if path
] or [
    pytest.param(
        None, id="newer", marks=pytest.mark.lacks_test_data("3.5", variable="KUBETEND_TEST_ETCD")
    )
]
EVERY_ETCD = [pytest.param(None, id="3.4"), *NEWER]


def check(*args, env=None):
    """The exit status of `etcd check`, and its one cluster."""
    result = invoke(
        "etcd", "check", "--command-timeout", PATIENT, "--window=0s", *args, "-o", "json", env=env
    )
    assert result.stdout, result.stderr
    (cluster,) = json.loads(result.stdout)["clusters"]
    return result.exit_code, cluster


def findings(cluster):
    return {finding["id"]: finding for finding in cluster["findings"]}


class Certificates:
    def __init__(self, folder, **validity):
        folder.mkdir()
        authority = trustme.CA()
        self.ca = folder / "ca.crt"
        authority.cert_pem.write_to_path(self.ca)
        self.server = self._save(folder / "server", authority.issue_cert("127.0.0.1", **validity))
        self.client = self._save(folder / "client", authority.issue_cert("client", **validity))
        named = authority.issue_cert("client", common_name="root")
        self.named_client = self._save(folder / "named", named)

    def flags(self, pair=None):
        cert, key = pair or self.client
        return ["--cacert", self.ca, "--cert", cert, "--key", key]

    @staticmethod
    def _save(stem, leaf):
        cert, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
        leaf.cert_chain_pems[0].write_to_path(cert)
        leaf.private_key_pem.write_to_path(key)
        return cert, key


class Member:
    def __init__(self, group, binaries, certificates=None):
        self._group, self._binaries, self._certificates = group, binaries, certificates
        self.address = f"127.0.0.1:{free_port()}"
        self.name = f"m{self.address.partition(':')[2]}"
        self.url = f"{'https' if certificates else 'http'}://{self.address}"
        self.peer = f"http://127.0.0.1:{free_port()}"

    def start(self, *flags, others=(), program=None, grpc_only=False, fsync=False):
        if grpc_only:
            http = self.url.rpartition(":")[0]
            flags += (f"--listen-client-http-urls={http}:{free_port()}",)
        if tls := self._certificates:
            cert, key = tls.server
            flags += (f"--cert-file={cert}", f"--key-file={key}", f"--trusted-ca-file={tls.ca}")
            flags += ("--client-cert-auth",)
        peers = ",".join(f"{member.name}={member.peer}" for member in {self, *others})
        argv = [
            program or self._binaries / "etcd",
            f"--name={self.name}",
            f"--data-dir={self._group.folder / self.name}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={self.peer}",
            f"--initial-advertise-peer-urls={self.peer}",
            f"--initial-cluster={peers}",
            "--heartbeat-interval=50",
            "--election-timeout=1500",
            "--bcrypt-cost=4",
            *([] if fsync else ["--unsafe-no-fsync"]),
        ]
        self.process = self._group.spawn("etcd", [*argv, *flags], env={})
        return self

    def restore(self, snapshot, others=()):
        """Makes its data directory, before it is started."""
        peers = ",".join(f"{member.name}={member.peer}" for member in {self, *others})
        self.etcdctl(
            *("snapshot", "restore", snapshot, f"--data-dir={self.database.parents[2]}"),
            *(f"--name={self.name}", f"--initial-cluster={peers}"),
            f"--initial-advertise-peer-urls={self.peer}",
        ).check_returncode()
        return self

    def wait(self):
        self.process.wait_until(lambda: self.etcdctl("endpoint", "health").returncode == 0)
        return self

    def etcdctl(self, *args, stdin=""):
        tls = self._certificates.flags() if self._certificates else []
        argv = [self._binaries / "etcdctl", f"--endpoints={self.url}", *tls, *args]
        return subprocess.run(argv, env={}, input=stdin, capture_output=True, text=True)

    @property
    def database(self):
        return self._group.folder / self.name / "member" / "snap" / "db"

    @property
    def is_defragmenting(self):
        return any(self.database.parent.glob("db.tmp*"))

    def enable_auth(self, password):
        self.etcdctl("user", "add", "root", f"--new-user-password={password}")
        self.etcdctl("auth", "enable").check_returncode()
        return self


def start_all(members, *flags, **options):
    for each in members:
        each.start(*flags, others=members, **options)
    return [each.wait() for each in members]


def endpoints(members):
    return ["--endpoint", ",".join(each.url for each in members)]


def verdict(cluster):
    return cluster["features"][FEATURE]


class Impostor(ThreadingHTTPServer):
    """`replies` maps a path to (status, body), or to a function that is given the handler."""

    def __init__(self, replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies = replies
        self.asked = []
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def run(self, version):
        """Answer with that version from now on, or not at all for None."""
        self.replies["/version"] = (503, "") if version is None else (200, {"etcdserver": version})
        return self

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.replies.get(self.path, (404, "404 page not found"))
        with suppress(OSError):
            if reply := reply(self) if callable(reply) else reply:
                status, body = reply
                self.send_response(status)
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
