"""The etcd scene: the sandbox's own etcd, and what its API server makes of it."""

from typing import Any

from tasks.etcd.checks import fresh_reports
from tasks.etcd.settings import TIMEOUT, Cluster
from workers.cli import render
from workers.demo.stage import Scene, Stage


def _cluster(stage: Stage) -> dict[str, Any]:
    return {"name": "sandbox", "endpoints": [stage.sandbox.etcd.url]}


def _play(stage: Stage) -> None:
    stage.say("The API server reports ready. Does its etcd support all that it needs?")
    # The pinned etcd is too old, but one from `sandbox.binaries` may be clean.
    (direct,) = fresh_reports([Cluster(**_cluster(stage))], TIMEOUT)
    stage.kubetend("etcd", "check", expect=1 if direct.fails() else 0)
    log = stage.sandbox.api.process.output().splitlines()
    if lines := [line for line in log if "RequestWatchProgress feature is not supported" in line]:
        stage.say("The API server agrees, but says so only in its log, and never asks again:")
        render.line(lines[0].partition("] ")[2])


SCENE = Scene(
    "etcd: which features it supports",
    lambda stage: {"clusters": [_cluster(stage)]},
    _play,
    tips=("kubetend etcd status -o yaml", "kubetend etcd supports RequestWatchProgress"),
)
