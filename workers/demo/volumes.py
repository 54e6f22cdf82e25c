"""Grows a StatefulSet's volumes, retunes TiKV's with leader eviction, and shrinks a disk."""

import os
from pathlib import Path
from typing import Any

from tasks.runtime.errors import KubetendError
from tasks.runtime.values.objects import CLAIMS, NODES, PODS, STATEFUL_SETS, dig, name_of, uid_of
from tasks.volumes.claims import capacity_bytes
from tasks.volumes.statefulsets import templates_of
from workers.cli import render
from workers.demo.stage import Scene, Stage
from workers.sandbox import samples, stats

_TIDB, _LOGS, _FILES = "tidb", "search", "files"


def _prepare(stage: Stage) -> dict[str, Any]:
    stage.kube.create(STATEFUL_SETS, samples.stateful_set("default", "db"))
    stage.add_namespace(_TIDB)
    tikv = {"replicas": 2, "requests": {"storage": "100Gi"}, "volumeAttributesClassName": "silver"}
    samples.create_tidb_cluster(stage.kube, _TIDB, "basic", {"tikv": tikv})
    stage.wait_until("db to start", lambda: samples.is_up(stage.kube, "default", "db"))
    stage.wait_until("TiKV to start", lambda: samples.is_up(stage.kube, _TIDB, "basic-tikv"))
    stage.add_namespace(_LOGS)
    stage.add_namespace(_FILES)
    template = samples.claim_template("data", "500Gi")
    stage.kube.create(STATEFUL_SETS, samples.stateful_set(_FILES, "wiki", template, replicas=2))
    return {"usage": {"source": "kubelet", "interval": "2s"}, "move": {"image": "kubetend"}}


def _play(stage: Stage) -> None:
    before = _show(stage, "Before")
    stage.say("Kubernetes cannot grow a set's volumes. This does, and its manifest still applies:")
    stage.kubetend("volumes", "modify", "statefulset/db", "data=10Gi")
    if _show(stage, "After") != before:
        raise KubetendError("The demo found a pod or a claim replaced. Please report this.")
    render.line("The pods and claims are the same objects: nothing was restarted.")

    stage.say(
        "Each TiKV store gives up its leaders before it is retuned (the operator is a stand-in):"
    )
    stage.kubetend(
        "volumes", "modify", "-n", _TIDB, "tidbcluster/basic", "--attributes-class", "tikv=gold"
    )
    _grow_on_usage(stage)
    _shrink(stage)


def _grow_on_usage(stage: Stage) -> None:
    stage.say(
        "With a max-size, nobody need type that. One replica fills (its figures are made up):"
    )
    kube, where = stage.kube, ("-n", _LOGS)
    node = kube.create(NODES, stats.node("storage-node", "192.0.2.10"))
    manifest = samples.stateful_set(
        _LOGS, "index", samples.claim_template("data", "20Gi"), replicas=2
    )
    manifest["spec"]["template"]["spec"]["nodeName"] = name_of(node)
    kube.create(STATEFUL_SETS, manifest)
    stage.wait_until("index to start", lambda: samples.is_up(kube, _LOGS, "index"))
    stage.kubectl("annotate", *where, "pvc/data-index-0", f"{stats.USED}=17Gi")
    stage.kubectl("annotate", *where, "statefulset/index", "max-size.kubetend.io/data=100Gi")
    stage.wait_until(
        "both claims to grow",
        lambda: all(capacity_bytes(claim) > 20 * 2**30 for claim in kube.list(CLAIMS, _LOGS)),
    )
    reason = ("--field-selector", "reason=GrowingOnUsage")
    stage.kubectl("get", "events", *where, *reason, "-o", "custom-columns=EVENT:.message")
    stage.kubetend("volumes", "usage", *where, "--fresh")
    # The routing scene counts the Nodes.
    kube.delete(STATEFUL_SETS, kube.get(STATEFUL_SETS, _LOGS, "index"))
    kube.delete(NODES, kube.get(NODES, None, name_of(node)))


def _shrink(stage: Stage) -> None:
    def pages() -> list[Path]:
        claims = stage.kube.list(CLAIMS, _FILES, labels="app=wiki")
        return [stage.sandbox.disks.folder_of(c["spec"]["volumeName"]) / "pages" for c in claims]

    stage.wait_until("wiki to start", lambda: samples.is_up(stage.kube, _FILES, "wiki"))
    written = [os.urandom(8 * 2**20) for _ in pages()]
    for path, content in zip(pages(), written, strict=True):
        path.write_bytes(content)
    stage.say("Nor can Kubernetes shrink a disk. This copies it (the disks here are folders):")
    move = ("volumes", "move", "-n", _FILES, "statefulset/wiki", "--yes")
    stage.kubetend(*move, "data=20Gi")
    if [path.read_bytes() for path in pages()] != written:
        raise KubetendError("The demo found a file changed by its move. Please report this.")
    render.line("Every byte is on the new disks.")
    stage.kubetend(*move, "--release-old")


def _show(stage: Stage, moment: str) -> list[str]:
    """Print the set as the API server has it, and return the UIDs of its pods and claims."""
    template = templates_of(stage.kube.get(STATEFUL_SETS, "default", "db"))["data"]
    size = dig(template, "spec", "resources", "requests", "storage")
    stage.say(f"{moment}, from the API server. The template asks for {size}.")
    pods = list(stage.kube.list(PODS, "default", labels="app=db"))
    claims = [stage.kube.get(CLAIMS, "default", f"data-{name_of(pod)}") for pod in pods]
    render.table(
        ["pod", "pod uid", "claim", "claim uid", "capacity"],
        [
            (
                name_of(p),
                uid_of(p)[:8],
                name_of(c),
                uid_of(c)[:8],
                c["status"]["capacity"]["storage"],
            )
            for p, c in zip(pods, claims, strict=True)
        ],
    )
    return [uid_of(obj) for obj in pods + claims]


SCENE = Scene(
    "Volumes",
    _prepare,
    _play,
    tips=(
        "kubetend volumes modify statefulset/db data=+50%",
        "kubetend volumes status -A",
        "kubectl events --for statefulset/db",
    ),
)
