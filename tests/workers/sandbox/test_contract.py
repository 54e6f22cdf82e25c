"""tests/node/run holds a real kubelet to the same recording."""

import pytest

from tasks.runtime.values.objects import CLAIMS, EVENTS, PODS
from tests.node import contract
from tests.node.workloads import CLAIM
from workers.sandbox.kubelet import run_pod


@pytest.mark.parametrize("code", contract.CODES)
def test_the_stand_in_writes_what_a_real_node_wrote(kube, namespace, code):
    assert contract.observe(kube, namespace, code) == contract.recorded()[code]


def test_a_pod_waits_without_an_event_while_its_claim_is_being_bound(kube, namespace):
    place = {"namespace": namespace, "name": "early"}
    kube.create(CLAIMS, {"metadata": place, "spec": {**CLAIM, "volumeName": "not-yet-there"}})
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "early"}}
    spec = {"containers": [{"name": "app", "image": "app"}], "volumes": [volume]}

    assert run_pod(kube, kube.create(PODS, {"metadata": place, "spec": spec}))

    assert kube.get(PODS, *place.values())["status"]["phase"] == "Pending"
    assert list(kube.list(EVENTS, namespace, fields="reason=FailedMount")) == []
