"""The pause, as a process far from the API server reads it."""

import threading
import time

import pytest

from tasks.runtime.context import Runtime
from tasks.runtime.errors import ServerError
from tests.support.proxy import Proxy
from tests.support.waiting import eventually
from workers.systems import read_settings


def test_a_slow_read_is_made_ahead_and_a_failed_one_is_not_trusted(
    sandbox, make_fleet, namespace, tmp_path
):
    replies, readers = [None], []

    def slowly(_method, _path):
        time.sleep(0.25)
        return replies[0]

    proxy = Proxy(sandbox.api, slowly)
    config = sandbox.api.write_kubeconfig(tmp_path / "config", url=proxy.url)
    settings = read_settings({"kubeconfig": str(config), "home_namespace": namespace})
    pause = Runtime(settings, patient=False).pause
    read = pause.read
    pause.read = lambda: readers.append(threading.current_thread().name) or read()
    try:
        eventually(lambda: not pause.holds("gateway") and "pause" in readers, every=0.01)
        make_fleet().runtime.pause.set(["gateway"], paused=True)
        eventually(lambda: pause.holds("gateway"), every=0.01)
        replies[0] = 500
        with pytest.raises(ServerError):
            eventually(lambda: not pause.holds("gateway"), every=0.01)
    finally:
        proxy.close()
