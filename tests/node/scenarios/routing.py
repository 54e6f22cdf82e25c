"""Connections through a real kube-proxy end as `routing table` says."""

import json

from tasks.runtime.values.objects import ENDPOINT_SLICES, PODS, SERVICES, name_of
from tests.node.cluster import NODE
from tests.node.workloads import busybox, ready_pods, wait
from workers.local.fleet import KUBETEND

NAMESPACE = "routing"
SERVE = "hostname -i >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"
HERE, ELSEWHERE = {"nodeName": NODE}, {"nodeName": "elsewhere"}
UNREADY = {**HERE, "conditions": {"ready": False, "serving": False}}
# Each Service's policy, and what its slice comes to say of two pods that both answer throughout.
CASES = {
    "forward": ("Local", [HERE, ELSEWHERE]),
    "drop": ("Local", [ELSEWHERE, UNREADY]),
    "reject": ("Cluster", [UNREADY, UNREADY]),
}


def routing(cluster):
    kube = cluster.kube
    cluster.create_namespace(NAMESPACE)
    for name in ("a", "b"):
        kube.create(
            PODS, {"metadata": {"namespace": NAMESPACE, "name": name}, "spec": busybox(SERVE)}
        )
    addresses = [pod["status"]["podIP"] for pod in ready_pods(kube, NAMESPACE, 2)]

    def endpoints(states):
        return [{"addresses": [a], **state} for a, state in zip(addresses, states, strict=True)]

    for name, (policy, _) in CASES.items():
        metadata = {"namespace": NAMESPACE, "name": name}
        spec = {"ports": [{"port": 80}], "internalTrafficPolicy": policy}
        kube.create(SERVICES, {"metadata": metadata, "spec": spec})
        metadata["labels"] = {"kubernetes.io/service-name": name}
        body = {
            "addressType": "IPv4",
            "ports": [{"port": 8080}],
            "endpoints": endpoints([HERE] * 2),
        }
        kube.create(ENDPOINT_SLICES, {"metadata": metadata, **body})
    # All three work at first, so that a timeout later cannot be a fault of the guest's network.
    assert agreed_actions(cluster) == dict.fromkeys(CASES, "forward")

    for found in kube.list(ENDPOINT_SLICES, NAMESPACE):
        kube.patch(ENDPOINT_SLICES, found, {"endpoints": endpoints(CASES[name_of(found)][1])})
    assert agreed_actions(cluster) == {name: name for name in CASES}


def agreed_actions(cluster):
    """The table's action for each Service, once real connections have borne it out."""
    rows = json.loads(cluster.run(*KUBETEND, "routing", "table", "-n", NAMESPACE, "-o", "json"))
    for row in rows:
        route = row["internal"]
        expected = set(route["endpoints"]) or {route["action"]}
        tries = 12 if route["endpoints"] else 2
        wait(lambda r=row, e=expected, t=tries: connect(cluster, r["service"], t) == e)
        print(f"service/{row['service']}: {tries} connections ended at {sorted(expected)}")
    return {row["service"]: row["internal"]["action"] for row in rows}


def connect(cluster, service, tries):
    address = cluster.kube.get(SERVICES, NAMESPACE, service)["spec"]["clusterIP"]
    script = f"for _ in $(seq {tries}); do timeout 10 wget -qO- {address} 2>&1 || :; done"
    ends = {"Connection refused": "reject", "Terminated": "drop"}
    return {
        next((end for words, end in ends.items() if words in line), f"{line.strip()}:8080")
        for line in cluster.shell(NAMESPACE, "b", script).decode().splitlines()
    }
