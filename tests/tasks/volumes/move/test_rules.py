import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.runtime.errors import Refused
from tasks.runtime.values.quantity import parse_bytes
from tasks.volumes.move import manifests, rules
from tasks.volumes.move.rules import ClaimMove, Replica

GIB = 2**30
POD = {"metadata": {"name": "db-0", "labels": {"app": "db"}}}


def claim_move(held, size, old="slow", new="slow"):
    resources = {"storage": str(held)}
    claim = {
        "metadata": {"name": "data-db-0"},
        "spec": {"storageClassName": old, "resources": {"requests": resources}, "volumeName": "a"},
        "status": {"phase": "Bound", "capacity": resources},
    }
    return ClaimMove(claim, "data", size, new, int(0.8 * size) if size < held else 0, is_done=False)


def is_refused(check, *args):
    try:
        check(*args)
    except Refused:
        return True
    return False


@given(st.integers(2**20, 2**40), st.integers(0, 2**41))
def test_the_size_that_a_refusal_suggests_is_accepted(size, used):
    try:
        rules.check_claim(claim_move(2**50, size), [], used)
    except Refused as refusal:
        suggested = parse_bytes(re.search(r"at least (\w+)", str(refusal))[1])
        assert not is_refused(rules.check_claim, claim_move(2**50, suggested), [], used)
    else:
        assert used <= 0.8 * size


@pytest.mark.parametrize(
    ("held", "size", "new", "resource", "needed"),
    [
        (10, 4, "slow", "requests.storage", 4),  # the first old claim makes room for the rest
        (4, 10, "slow", "requests.storage", 22),  # two have grown by 6, and a third is copied
        (10, 10, "fast", "fast.storageclass.storage.k8s.io/requests.storage", 30),
        (10, 10, "fast", "slow.storageclass.storage.k8s.io/requests.storage", 0),
    ],
)
def test_the_quota_that_three_replicas_need(held, size, new, resource, needed):
    replicas = [Replica("db", None, [claim_move(held * GIB, size * GIB, new=new)])] * 3

    def with_room(room):
        hard, used = {resource: f"{100 + room}Gi"}, {resource: "100Gi"}
        status = {"hard": hard, "used": used}
        return [{"metadata": {"name": "disks"}, "spec": {"hard": hard}, "status": status}]

    assert not is_refused(rules.check_quotas, replicas, with_room(needed))
    assert is_refused(rules.check_quotas, replicas, with_room(needed - 1)) == bool(needed)


@pytest.mark.parametrize(
    ("budgets", "refused"),
    [
        ([({"matchLabels": {"app": "db"}}, 1)], False),
        ([({"matchLabels": {"app": "db"}}, 0)], True),
        ([({"matchLabels": {"app": "web"}}, 0)], False),
        ([({}, 0)], True),  # an empty selector takes every pod
        ([(None, 0)], False),  # and an absent one takes none
        ([({}, 1), ({}, 1)], True),
    ],
)
def test_budgets(budgets, refused):
    found = [
        {"metadata": {"name": "b"}, "spec": {"selector": s}, "status": {"disruptionsAllowed": n}}
        for s, n in budgets
    ]
    assert is_refused(rules.check_budgets, POD, found) == refused


@pytest.mark.parametrize(
    ("shared", "writers", "seen", "user"),
    [
        ({"runAsUser": 999}, [{}], None, 999),
        ({"runAsUser": 999}, [{"runAsUser": 26}], None, 26),
        ({}, [{}], 70, 70),  # the image's user, as the kubelet reports it
        ({}, [{}], None, 0),
        ({"runAsUser": 999}, [{}, {"runAsUser": 0}], None, 0),  # such as one that runs chown
        ({}, [{"runAsUser": 1}, {"runAsUser": 2}], None, 0),
    ],
)
def test_the_mover_is_root_unless_one_other_user_writes(shared, writers, seen, user):
    mounts = [{"name": "data"}]
    containers = [{"name": "db", "volumeMounts": mounts, "securityContext": c} for c in writers]
    sidecar = {"name": "proxy", "securityContext": {"runAsUser": 1337}}
    spec = {
        "securityContext": shared,
        "containers": [*containers, sidecar],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}],
    }
    status = {"containerStatuses": [{"name": "db", "user": {"linux": {"uid": seen}}}]}
    taken = manifests.taken_from({"spec": spec, "status": status}, ["data-db-0"])

    mover = manifests.mover({"labels": {}}, "kubetend", "final", [], taken)["spec"]

    assert mover["securityContext"]["runAsUser"] == user
    assert bool(mover["containers"][0]["securityContext"]["capabilities"]["add"]) == (user == 0)
