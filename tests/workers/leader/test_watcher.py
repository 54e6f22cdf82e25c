"""Watches on the real API server."""

import json
from dataclasses import replace

import pytest

from tasks.runtime.kube import client as kube_module
from tasks.runtime.values.objects import CONFIG_MAPS, Resource, name_of
from tests.support.waiting import eventually
from workers.leader import watcher as watcher_module
from workers.leader.watcher import Watcher


@pytest.fixture
def watch(namespace):
    started = []

    def start(client, resource=CONFIG_MAPS, also=lambda changes: None):
        seen = []

        def handle(changes):
            also(changes)
            seen.extend((change.type, name_of(change.object)) for change in changes)

        started.append(Watcher(client, resource, handle, namespace=namespace))
        started[-1].start()
        return seen

    yield start
    for watcher in started:
        watcher.stop()
        watcher.join(30)
        assert not watcher.is_alive()


@pytest.fixture
def add(kube, namespace):
    def create(name, resource=CONFIG_MAPS):
        return kube.create(resource, {"metadata": {"namespace": namespace, "name": name}})

    return create


@pytest.fixture
def things(namespace):
    return Resource(f"{namespace}.example.com", "v3", "things", "Thing")


@pytest.fixture
def install_things(sandbox, things, tmp_path):
    group = things.group
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Thing", "plural": "things"},
        "versions": [{"name": "v3", "served": True, "storage": True, "schema": schema}],
    }
    kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    crd = {**kind, "metadata": {"name": f"things.{group}"}, "spec": spec}
    (tmp_path / "crd.yaml").write_text(json.dumps(crd))
    return lambda: sandbox.install_crds(tmp_path)


def watches(proxy):
    return [path for _, path in proxy.requests if "watch=true" in path]


def test_it_lists_in_pages_and_then_follows(proxied, watch, add, kube, monkeypatch):
    proxy, client = proxied
    monkeypatch.setattr(kube_module, "PAGE_SIZE", 2)
    first, *_ = map(add, "abc")
    seen = watch(client())
    eventually(lambda: watches(proxy))
    kube.delete(CONFIG_MAPS, first)
    eventually(lambda: len(seen) == 4)
    assert seen == [("LISTED", "a"), ("LISTED", "b"), ("LISTED", "c"), ("DELETED", "a")]
    assert "continue=" in proxy.requests[1][1]


def test_it_resumes_from_a_bookmark(proxied, watch, kube):
    """The server sends one shortly before a watch's time is up."""
    proxy, client = proxied
    watch(client(watch_silence=5))
    eventually(lambda: watches(proxy))
    elsewhere = {"metadata": {"namespace": "default", "generateName": "unwatched-"}}
    kube.delete(CONFIG_MAPS, kube.create(CONFIG_MAPS, elsewhere))
    eventually(lambda: len(set(watches(proxy))) > 1)
    assert len(proxy.requests) - len(watches(proxy)) == 1, "it listed once"


def test_a_silent_connection_is_replaced_and_nothing_is_missed(proxied, watch, add):
    proxy, client = proxied
    proxy.decide = lambda _, path: "mute" if watches(proxy) == [path] else None
    seen = watch(client(watch_silence=1))
    eventually(lambda: watches(proxy))
    add("a")
    assert eventually(lambda: seen) == [("ADDED", "a")]


def test_an_expired_version_leads_to_a_new_list(
    kube, watch, add, things, install_things, monkeypatch
):
    install_things()  # a kind that is new has no history back to version 1
    versions, real = ["1"], kube.watch

    def from_long_ago(resource, namespace, version, **selectors):
        if resource == things and versions:
            version = versions.pop()
        return real(resource, namespace, version, **selectors)

    monkeypatch.setattr(kube, "watch", from_long_ago)
    add("a", things)
    seen = watch(kube, things)
    eventually(lambda: seen.count(("LISTED", "a")) == 2)


def test_a_change_that_the_handler_dropped_is_made_up_for(kube, watch, add):
    def fail_on_news(changes):
        if any(change.type == "ADDED" for change in changes):
            raise ConnectionError("Redis is away")

    add("a")
    seen = watch(kube, also=fail_on_news)
    eventually(lambda: seen)
    add("b")
    eventually(lambda: ("LISTED", "b") in seen)


def test_a_later_crd_is_picked_up(proxied, watch, add, things, install_things, monkeypatch):
    proxy, client = proxied
    monkeypatch.setattr(watcher_module, "_CRD_POLL", 0.2)
    seen = watch(client(), replace(things, version=None))
    eventually(lambda: proxy.requests)
    install_things()
    add("a", things)
    assert eventually(lambda: seen)[0][1] == "a"
