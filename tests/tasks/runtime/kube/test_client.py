"""The Kubernetes client, against the real API server."""

import json
import time
from functools import partial

import pytest

from tasks.runtime import errors
from tasks.runtime.kube import Kube, events, transport
from tasks.runtime.kube.credentials import from_files
from tasks.runtime.retry import read_modify_write
from tasks.runtime.settings import KubeSettings
from tasks.runtime.values.objects import CONFIG_MAPS, EVENTS, Resource


@pytest.fixture
def note(kube, namespace):
    return kube.create(CONFIG_MAPS, {"metadata": {"namespace": namespace, "name": "note"}})


def test_every_write_from_a_stale_copy_conflicts(kube, note):
    kube.patch(CONFIG_MAPS, note, {"data": {"a": "1"}})
    for write in (
        partial(kube.update, CONFIG_MAPS, note),
        partial(kube.patch, CONFIG_MAPS, note, {"data": {"a": "2"}}),
        partial(kube.json_patch, CONFIG_MAPS, note, {"/data": {"a": "2"}}),
        partial(kube.delete, CONFIG_MAPS, note, unchanged=True),
    ):
        with pytest.raises(errors.Conflict):
            write()


def test_a_namesake_is_not_deleted(kube, namespace, note):
    kube.delete(CONFIG_MAPS, note)
    kube.create(CONFIG_MAPS, {"metadata": {"namespace": namespace, "name": "note"}})
    with pytest.raises(errors.Conflict):
        kube.delete(CONFIG_MAPS, note)


def test_only_a_404_that_names_the_object_means_it_is_gone(kube, namespace):
    assert kube.find(CONFIG_MAPS, namespace, "nothing?watch=true") is None
    with pytest.raises(errors.NotServed):
        kube.find(Resource("example.com", "v1", "things", "Thing"), namespace, "a")
    with pytest.raises(errors.BadInput):
        kube.find(CONFIG_MAPS, namespace, "../secrets/a")


def test_a_rotated_token_is_picked_up(sandbox, namespace, note, tmp_path):
    path = sandbox.api.write_kubeconfig(tmp_path / "config", token="expired-secret")
    client = Kube(partial(from_files, str(path)), KubeSettings())
    with pytest.raises(errors.Unauthorized) as caught:
        client.get(CONFIG_MAPS, namespace, "note")
    assert "expired-secret" not in str(caught.value)
    sandbox.api.write_kubeconfig(path)
    assert client.get(CONFIG_MAPS, namespace, "note") == note


def test_kubeconfigs_merge_as_in_kubectl_in_any_encoding(sandbox, namespace, note, tmp_path):
    whole = json.loads(sandbox.api.kubeconfig.read_text())
    (tmp_path / "token").write_text(f"{sandbox.api.token}\n")
    user = {"users": [{"name": "user", "user": {"tokenFile": "token"}}]}
    (tmp_path / "first").write_text(json.dumps(user), encoding="utf-16")
    whole["users"][0]["user"]["token"] = "overridden"
    (tmp_path / "second").write_text(json.dumps(whole), encoding="utf-8-sig")
    paths = ":".join(str(tmp_path / name) for name in ("first", "absent", "second"))
    client = Kube(partial(from_files, paths), KubeSettings())
    assert client.get(CONFIG_MAPS, namespace, "note") == note


def test_a_request_that_hangs_times_out_and_is_not_repeated(proxied, namespace):
    proxy, client = proxied
    proxy.decide = lambda *_: "hang"
    with pytest.raises(errors.Unreachable, match=f"get ConfigMap {namespace}/note: no answer"):
        client(timeout=1).get(CONFIG_MAPS, namespace, "note")
    assert len(proxy.requests) == 1


def test_retry_after_is_honoured(proxied, namespace, note):
    proxy, client = proxied
    times = []
    proxy.decide = lambda *_: times.append(time.monotonic()) or (429 if len(times) == 1 else None)
    assert read_modify_write(partial(client().get, CONFIG_MAPS, namespace, "note")) == note
    assert times[1] - times[0] >= 1


def test_requests_beyond_the_burst_are_spaced_out():
    limit, started = transport.RateLimit(rate=50, burst=5), time.monotonic()
    for _ in range(15):
        limit.take()
    assert time.monotonic() - started >= 0.19


def test_an_event_is_said_once(kube, namespace, note):
    for occasion in ("", "", "again"):
        events.emit(kube, note, "Noted", "Hello.", occasion=occasion)
    assert len(list(kube.list(EVENTS, namespace))) == 2
