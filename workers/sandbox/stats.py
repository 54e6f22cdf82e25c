"""Stand-in kubelets' statistics and movers' logs, which the real API server's node proxy reaches.

That proxy refuses loopback, so the API server sends all that is meant for nodes through a Unix
socket, and this answers for whichever Node has the address. No such address is ever dialled.
"""

import re
import ssl
import threading
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

import orjson

from tasks.runtime.errors import KubetendError
from tasks.runtime.kube import Kube
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.objects import (
    CLAIMS,
    NODES,
    PODS,
    Object,
    annotations_of,
    dig,
    name_of,
    namespace_of,
)
from tasks.runtime.values.quantity import parse_bytes
from tasks.volumes.claims import capacity_bytes
from tasks.volumes.survey import UNFINISHED, claims_of_pod
from workers.sandbox.disks import Disks

# On a claim: the bytes in use, a size to report in place of its own, and the inodes in use.
USED = "sandbox.kubetend.io/used"
REPORTED_SIZE = "sandbox.kubetend.io/reported-size"
INODES_USED = "sandbox.kubetend.io/inodes-used"
HANGS = "sandbox.kubetend.io/hangs"  # on a Node

INODES = 10_000
_FILE_SYSTEM, _RESERVED = 0.97, 0.02


def egress_flag(folder: Path) -> str:
    transport = {"uds": {"udsName": str(folder / "nodes.sock")}}
    connection = {"proxyProtocol": "HTTPConnect", "transport": transport}
    configuration = {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    }
    (path := folder / "egress.json").write_bytes(orjson.dumps(configuration))
    return f"--egress-selector-config-file={path}"


def node(name: str, address: str) -> Object:
    addresses = [{"type": "InternalIP", "address": address}]
    return {"metadata": {"name": name}, "status": {"addresses": addresses}}


def volumes_on(kube: Kube, node_name: str) -> Iterator[Object]:
    for pod in kube.list(PODS, fields=f"spec.nodeName={node_name},{UNFINISHED}"):
        for name in claims_of_pod(pod):
            if not (claim := kube.find(CLAIMS, namespace_of(pod), name)):
                continue
            marks = annotations_of(claim)
            capacity = int(
                _FILE_SYSTEM * parse_bytes(marks.get(REPORTED_SIZE, capacity_bytes(claim)))
            )
            used = parse_bytes(marks.get(USED, 0))
            yield {
                "time": format_time(clock.now()),
                "capacityBytes": capacity,
                "usedBytes": used,
                "availableBytes": max(0, int(capacity * (1 - _RESERVED)) - used),
                "inodes": INODES,
                "inodesUsed": int(marks.get(INODES_USED, 11)),
                "pvcRef": {"namespace": namespace_of(pod), "name": name},
            }


class Kubelets(ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, folder: Path, kube: Kube, certificate: Path, disks: Disks) -> None:
        super().__init__(str(folder / "nodes.sock"), _Tunnel)
        self.kube, self.disks, self.closing = kube, disks, threading.Event()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate)
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def summary(self, address: str) -> Object:
        for found in self.kube.list(NODES):
            if address in [each["address"] for each in dig(found, "status", "addresses") or []]:
                if HANGS in annotations_of(found):
                    self.closing.wait(60)
                return {"pods": [{"volume": list(volumes_on(self.kube, name_of(found)))}]}
        return {}

    def stop(self) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Tunnel(BaseHTTPRequestHandler):
    server: Kubelets

    def handle(self) -> None:
        with suppress(OSError, KubetendError):
            super().handle()

    def do_CONNECT(self) -> None:
        self._address = self.path.rpartition(":")[0]
        self.send_response(200)
        self.end_headers()
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.setup()
        with self.request:
            self.handle_one_request()

    def do_GET(self) -> None:
        if asked := re.match(r"/containerLogs/([^/]+)/([^/]+)/", self.path):
            body = b"".join(
                self.server.disks.log_of(*asked.groups()).read_bytes().splitlines()[-1:]
            )
        else:
            body = orjson.dumps(self.server.summary(self._address))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_args: object) -> None:
        pass
