"""Disks shrink under pods that keep writing. The movers run the Dockerfile's image."""

from tasks.runtime.values.objects import PODS, VOLUMES, dig, labels_of
from tasks.volumes.annotations import MOVES
from tasks.volumes.rules import is_ready
from tests.node.scenarios.growth import MI, running_fleet
from tests.node.workloads import DATA, WRITE, Writers, busybox, wait
from tests.support.history import History

NAMESPACE = "move"
IDENTITY = {"runAsUser": 999, "runAsGroup": 999, "fsGroup": 999, "runAsNonRoot": True}
RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
# As Postgres keeps them: a folder that only its user may enter.
FILES = "mkdir -m 700 /data/base; cd /data/base; echo row >table; ln table twin; ln -s table link"
LISTING = "cd /data/base; stat -c '%N %a %u %g %h' . *; cat twin"


def shrink(cluster):
    cluster.import_images()
    kube = cluster.kube
    cluster.create_namespace(NAMESPACE, {"pod-security.kubernetes.io/enforce": "restricted"})
    pod = busybox(WRITE, volumeMounts=DATA, securityContext=RESTRICTED)
    pod["securityContext"] = {**IDENTITY, "fsGroupChangePolicy": "OnRootMismatch"}
    writers = Writers(cluster, NAMESPACE, replicas=2, **pod)
    before = writers.shell("db-0", f"{FILES}; {LISTING}")
    followed, history = writers.follow(), History(kube, PODS, NAMESPACE)

    def is_copying_the_rest():
        return any("-final-" in p["metadata"]["name"] for p in kube.list(PODS, NAMESPACE))

    move = ("volumes", "move", "statefulset/db", "data=48Mi", "--yes")
    with running_fleet(cluster, NAMESPACE, move={"image": "localhost/kubetend:test"}) as fleet:
        fleet.command(*move, "--no-wait")
        wait(is_copying_the_rest)
        fleet.kill_and_replace_worker()
        assert writers.requests() == [64 * MI] * 2, "the kill came too late to be midway"
        wait(lambda: 48 * MI in writers.requests())
        print(fleet.command(*move))

    writers.check_replaced(48 * MI, followed)
    assert writers.shell("db-0", LISTING) == before
    for state in list(history.close().states())[1:]:
        assert any(is_ready(pod) for pod in state.values() if MOVES not in labels_of(pod))
    kept = kube.list(VOLUMES, labels=MOVES)
    assert [dig(volume, "status", "phase") for volume in kept] == ["Released"] * 2
