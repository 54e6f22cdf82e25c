"""The Dockerfile's image runs under the chart."""

import time

from tasks.runtime.values.objects import PODS, dig, labels_of
from tests.node.machine import HERE
from tests.node.workloads import Writers, ready_pods, wait
from workers.leader.watcher import Watcher

CHART = HERE.parent.parent / "deploy/helm/kubetend"
NAMESPACE = "kubetend"
PROMPTLY = 30  # seconds: the shortest grace period of the chart's pods


def chart(cluster):
    cluster.import_images()
    cluster.create_namespace(NAMESPACE, {"pod-security.kubernetes.io/enforce": "restricted"})
    cluster.create_namespace("chart")
    values = HERE / "scenarios/values.yaml"
    cluster.run("helm", "install", "kubetend", CHART, "-n", NAMESPACE, "--values", values)
    writers = Writers(cluster, "chart", replicas=1)
    ready_pods(cluster.kube, NAMESPACE, 4)

    # No other fleet serves this namespace, and these pods hold no credential but their token.
    cluster.run("kubectl", "annotate", "-n=chart", "statefulset/db", "size.kubetend.io/data=128Mi")
    wait(lambda: writers.capacities() == [128 << 20])
    writers.check(128 << 20)
    pods = cluster.kube.list(PODS, NAMESPACE)
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0] * 4

    for workload in ("deploy/flower", "deploy/worker", "deploy/leader", "statefulset/redis"):
        stop(cluster, *workload.split("/"))


def stop(cluster, kind, component):
    endings = []

    def note(changes):
        for pod in (change.object for change in changes):
            if labels_of(pod)["app.kubernetes.io/component"] == component:
                endings.append(dig(pod["status"]["containerStatuses"][0], "state", "terminated"))

    watcher = Watcher(cluster.kube, PODS, note, namespace=NAMESPACE)
    watcher.start()
    wait(lambda: endings)
    started = time.monotonic()
    cluster.run("kubectl", "scale", "-n", NAMESPACE, f"{kind}/kubetend-{component}", "--replicas=0")
    ending = wait(lambda: next(filter(None, endings), None))
    took = time.monotonic() - started
    watcher.stop()
    print(f"The {component} pod stopped in {took:.0f} s, with status {ending['exitCode']}")
    assert ending["exitCode"] == 0, ending
    assert took < PROMPTLY
