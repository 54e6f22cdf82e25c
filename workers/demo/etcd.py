"""The etcd scene: the sandbox's own etcd as its API server sees it, and a full cluster."""

from contextlib import suppress
from typing import Any

from tasks.etcd.checks import Check
from tasks.etcd.client import etcd_pb2 as pb
from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import Rejected
from tasks.etcd.client.grpc import Connection
from tasks.etcd.settings import TIMEOUT, Cluster
from workers.cli import render
from workers.demo.stage import Scene, Stage
from workers.local.processes import ProcessGroup
from workers.sandbox.servers import Etcd, local_url


def _cluster(stage: Stage) -> dict[str, Any]:
    return {"name": "sandbox", "endpoints": [stage.sandbox.etcd.url]}


def _play(stage: Stage) -> None:
    stage.say("The API server reports ready. Does its etcd support all that it needs?")
    # The pinned etcd is too old, but one from `sandbox.binaries` may be clean.
    direct = Check(TIMEOUT, window=0).report([Cluster(**_cluster(stage))])
    stage.kubetend("etcd", "check", expect=1 if direct.fails("warning") else 0)
    log = stage.sandbox.api.process.output().splitlines()
    if lines := [line for line in log if "RequestWatchProgress feature is not supported" in line]:
        stage.say("The API server agrees, but says so only in its log, and never asks again:")
        render.line(lines[0].partition("] ")[2])
    _repair(stage)


def _repair(stage: Stage) -> None:
    stage.say("Three other members, with a quota of 8 MB, have run out of space and refuse writes:")
    sandbox, peers = stage.sandbox, [local_url() for _ in range(3)]
    flags = ["--quota-backend-bytes=8000000"]
    with ProcessGroup() as group:
        members = [Etcd(group, sandbox.binaries, peers, n, flags) for n in range(len(peers))]
        for member in members:
            member.wait()
        url = members[0].url
        access = Access.load(Cluster(name="full", endpoints=[url]))
        with Connection(url, access) as connection, suppress(Rejected):
            while True:
                connection.call(connection.kv.Put, pb.Write(key=b"busy", value=bytes(200_000)), 30)
        given = ("--endpoint", url, "--cluster", "--compact", "--snapshot", "etcd.db")
        stage.kubetend("etcd", "maintain", *given, "--accept-old-version", "--yes")


SCENE = Scene(
    "etcd: what it supports, and the routine repair",
    lambda stage: {"clusters": [_cluster(stage)]},
    _play,
    tips=("kubetend etcd status -o yaml", "kubetend etcd supports RequestWatchProgress"),
)
