"""Grows a StatefulSet's volumes, then retunes TiKV's with leader eviction."""

from typing import Any

from tasks.runtime.errors import KubetendError
from tasks.runtime.objects import CLAIMS, PODS, STATEFUL_SETS, dig, name_of, uid_of
from tasks.volumes.statefulsets import templates_of
from workers.cli import render
from workers.demo.stage import Scene, Stage
from workers.sandbox import samples

_TIDB = "tidb"


def _prepare(stage: Stage) -> dict[str, Any]:
    stage.kube.create(STATEFUL_SETS, samples.stateful_set("default", "db"))
    stage.add_namespace(_TIDB)
    tikv = {"replicas": 2, "requests": {"storage": "100Gi"}, "volumeAttributesClassName": "silver"}
    samples.create_tidb_cluster(stage.kube, _TIDB, "basic", {"tikv": tikv})
    stage.wait_until("db to start", lambda: samples.is_up(stage.kube, "default", "db"))
    stage.wait_until("TiKV to start", lambda: samples.is_up(stage.kube, _TIDB, "basic-tikv"))
    return {}


def _play(stage: Stage) -> None:
    before = _show(stage, "Before")
    stage.say("Volume templates are immutable, so Kubernetes cannot do this by itself:")
    stage.kubetend("volumes", "modify", "statefulset/db", "data=20Gi")
    if _show(stage, "After") != before:
        raise KubetendError("The demo found a pod or a claim replaced. Please report this.")
    render.line("The pods and claims are the same objects: nothing was restarted.")

    stage.say(
        "Each TiKV store gives up its leaders before it is retuned (the operator is a stand-in):"
    )
    stage.kubetend(
        "volumes", "modify", "-n", _TIDB, "tidbcluster/basic", "--attributes-class", "tikv=gold"
    )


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
        "kubetend volumes modify statefulset/db data=+50% --keep-template",
        "kubetend volumes status -A",
        "kubectl events --for statefulset/db",
    ),
)
