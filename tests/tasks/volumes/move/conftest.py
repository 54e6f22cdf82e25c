import uuid

import pytest

from tasks.runtime.values.objects import NODES
from tests.tasks.volumes.move.moving import IMAGE, Moving
from workers.sandbox import samples, stats
from workers.sandbox.csi import ZONE


@pytest.fixture
def moving(kube, make_fleet, namespace):
    """A workload that is not yet created. Keyword arguments are volumes settings."""
    made = []

    def make(fleet=None, kind=Moving, name="db", **settings):
        fleet = fleet or make_fleet(systems=["volumes"], volumes=IMAGE | settings)
        made.append(kind(kube, fleet, namespace, name))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def db(moving, sandbox):
    """One replica with 1Gi, which keeps writing."""
    return moving().create(replicas=1).write(sandbox)


@pytest.fixture
def node(kube):
    """A Node in zone a. Its statistics and its logs are the stand-in's."""
    number = uuid.uuid4().int
    manifest = stats.node(f"node-{number % 2**32:x}", f"198.18.{number % 251}.{number % 241 + 1}")
    manifest["metadata"]["labels"] = {ZONE: "a"}
    created = kube.create(NODES, manifest)
    yield created["metadata"]["name"]
    kube.delete(NODES, created)


@pytest.fixture
def pod_template():
    def make(container=None, **spec):
        template = samples.stateful_set("", "db")["spec"]["template"]
        template["spec"]["containers"][0].update(container or {})
        template["spec"].update(spec)
        return template

    return make
