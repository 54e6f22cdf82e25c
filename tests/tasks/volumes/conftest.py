import json

import pytest

from tasks.runtime.values.objects import ATTRIBUTES_CLASSES, STORAGE_CLASSES
from tests.tasks.volumes.database import Database
from workers.rbac import Account, manifests
from workers.sandbox.csi import DRIVER


@pytest.fixture
def database(kube, make_fleet, namespace):
    """A Database that is not yet created. Keyword arguments are volumes settings."""

    def make(name="db", fleet=None, **settings):
        fleet = fleet or make_fleet(systems=["volumes"], volumes=settings)
        return Database(kube, fleet, namespace, name)

    return make


@pytest.fixture
def as_the_fleet(sandbox, make_fleet, namespace, tmp_path):
    """A fleet with the roles that its settings need, and `extra`."""

    def make(*extra, **settings):
        account = Account(namespace, "fleet")
        granted = list(
            manifests(make_fleet(systems=["volumes"], volumes=settings).settings, account)
        )
        next(each for each in granted if each["kind"] == "Role")["rules"] += extra
        sandbox.kubectl("create", "serviceaccount", "-n", namespace, "fleet")
        sandbox.kubectl(
            "apply", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": granted})
        )
        token = sandbox.kubectl("create", "token", "-n", namespace, "fleet").strip()
        kubeconfig = sandbox.api.write_kubeconfig(tmp_path / "fleet", token=token)
        return make_fleet(systems=["volumes"], kubeconfig=str(kubeconfig), volumes=settings)

    return make


@pytest.fixture
def storage_class(kube, namespace):
    def create(name="sc", driver=DRIVER, **parameters):
        metadata = {"name": f"{namespace}-{name}"}
        fields = {"provisioner": driver, "allowVolumeExpansion": True, "parameters": parameters}
        kube.create(STORAGE_CLASSES, {"metadata": metadata, **fields})
        return metadata["name"]

    return create


@pytest.fixture
def attributes_class(kube, namespace):
    def create(name="vac", driver=DRIVER, **parameters):
        metadata = {"name": f"{namespace}-{name}"}
        fields = {"driverName": driver, "parameters": {"iops": "1", **parameters}}
        kube.create(ATTRIBUTES_CLASSES, {"metadata": metadata, **fields})
        return metadata["name"]

    return create
