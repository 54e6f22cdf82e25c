"""A burst of watch events, which a thread reads ahead of the handler."""

import threading

import pytest

from tasks.runtime.errors import Unreachable
from tasks.runtime.kube import Kube
from tasks.runtime.settings import KubeSettings
from tasks.runtime.values.objects import CONFIG_MAPS, name_of

# Each event is flushed by itself only if the watch is open when it happens.
NAMES = [f"note-{index}" for index in range(80)]


@pytest.fixture
def burst(kube, namespace, monkeypatch):
    """Opens a watch with these settings, and then fills it. Any pace counts as a burst."""
    monkeypatch.setattr("tasks.runtime.kube.stream._BURST_SECONDS", 3600)
    monkeypatch.setattr("tasks.runtime.kube.stream._MOST_READ_AHEAD", 8)

    def start(**settings):
        client = Kube(lambda: kube.transport.credentials, KubeSettings(**settings))
        version = next(kube.pages(CONFIG_MAPS, namespace))["metadata"]["resourceVersion"]
        stream = client.watch(CONFIG_MAPS, namespace, version)
        for name in NAMES:
            kube.create(CONFIG_MAPS, {"metadata": {"namespace": namespace, "name": name}})
        return stream

    return start


def names_in(events):
    return [name_of(event["object"]) for event in events if event["type"] == "ADDED"]


def test_a_burst_arrives_whole_in_order_and_gathered(burst):
    batches = []
    for events in burst():
        batches.append(names_in(events))
        if NAMES[-1] in batches[-1]:
            break
    assert [name for batch in batches for name in batch] == NAMES
    assert max(map(len, batches)) > 1


def test_a_reader_that_leaves_in_a_burst_leaves_no_thread(burst):
    def readers():
        return {thread for thread in threading.enumerate() if thread.name == "read ahead"}

    others, events = readers(), iter(burst())
    while not (ours := readers() - others):
        next(events)
    events.close()
    assert not ours & readers()


def test_a_cut_after_a_burst_raises(burst):
    stream, seen = burst(), []

    def follow():
        for events in stream:
            seen.extend(names_in(events))
            if seen == NAMES:
                stream.interrupt()

    with pytest.raises(Unreachable):
        follow()
    assert seen == NAMES
