"""One reading for several systems, on a real API server."""

import json

import pytest

from tasks.runtime.errors import BadInput, NotFound
from tasks.runtime.kube import Kube
from tasks.runtime.kube.credentials import from_files
from tasks.runtime.operation import complete
from tasks.runtime.reading.reader import Reader
from tasks.runtime.settings import KubeSettings
from tasks.runtime.values.objects import CONFIG_MAPS, NODES, SERVICES, Resource, name_of

ABSENT = Resource("example.com", "v1", "widgets", "Widget")


def names(reader, system, resources, scopes=None, **options):
    seen = []
    subscription = reader.subscribe(
        system, lambda found: seen.append(name_of(found.obj)), **options
    )
    subscription.want(resources, scopes)
    return seen, subscription.coverage


@pytest.fixture
def confined(sandbox, namespace, tmp_path):
    """A client that may list ConfigMaps in the test's namespace, and nothing else."""
    where = "-n", namespace
    sandbox.kubectl("create", "serviceaccount", *where, "viewer")
    sandbox.kubectl("create", "role", *where, "viewer", "--verb=list", "--resource=configmaps")
    account = f"--serviceaccount={namespace}:viewer"
    sandbox.kubectl("create", "rolebinding", *where, "viewer", "--role=viewer", account)
    token = sandbox.kubectl("create", "token", *where, "viewer").strip()
    path = sandbox.api.write_kubeconfig(tmp_path / "viewer", token=token)
    return Kube(lambda: from_files(str(path)), KubeSettings())


def test_a_kind_is_listed_once_for_all_who_ask(kube, namespace):
    kube.create(CONFIG_MAPS, {"metadata": {"namespace": namespace, "name": "ours"}})
    reader = Reader(kube)
    everywhere, _ = names(reader, "a", [CONFIG_MAPS, ABSENT])
    here, coverage = names(reader, "b", [CONFIG_MAPS, ABSENT], [namespace])

    counts = [progress.text for progress in reader.read()]

    assert (len(counts), here, len(everywhere) > 1) == (1, ["ours"], True)
    assert [coverage.knows(kind, namespace) for kind in ("ConfigMap", "Widget")] == [True, True]
    assert (coverage.knows("ConfigMap"), coverage.not_checked()) == (False, [])


def test_what_may_not_be_read_is_said_and_the_named_namespace_is_still_read(
    kube, confined, namespace
):
    kube.create(CONFIG_MAPS, {"metadata": {"namespace": namespace, "name": "ours"}})
    reader = Reader(confined, namespace=namespace)
    seen, coverage = names(reader, "a", [CONFIG_MAPS, NODES, ABSENT])
    complete(reader.read())
    assert (seen, coverage.gap("ConfigMap", namespace)) == (["ours"], None)
    assert [(gap.what, gap.action) for gap in coverage.not_checked()] == [
        ("ConfigMaps", "Grant `list` on configmaps."),
        ("Nodes", "Grant `list` on nodes."),
    ]


def test_a_namespace_that_does_not_exist_is_no_pass(kube):
    with pytest.raises(NotFound, match="no namespace absent"):
        complete(Reader(kube, namespace="absent").read())


def test_files_go_to_those_who_want_their_kinds(tmp_path):
    objects = [
        {"apiVersion": version, "kind": "Service", "metadata": {"namespace": "shop", "name": name}}
        for version, name in (("v1", "web"), ("serving.knative.dev/v1", "other"))
    ]
    (path := tmp_path / "all.json").write_text("\n".join(map(json.dumps, objects)))
    reader = Reader(None, files=[path])
    own, coverage = names(reader, "a", [SERVICES, NODES])
    every, _ = names(reader, "b", [], every_kind=True)
    complete(reader.read())
    assert (own, every, coverage.knows("Service")) == (["web"], ["web", "other"], True)
    assert [(gap.what, gap.why) for gap in coverage.not_checked()] == [
        ("Nodes", "The files hold none.")
    ]
    with pytest.raises(BadInput, match="nothing in namespace shp"):
        complete(Reader(None, files=[path], namespace="shp").read())
