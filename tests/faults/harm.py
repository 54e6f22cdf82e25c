"""Harm that lasts while its `with` block does. Faults hold it for seconds, outages for longer."""

import signal
from contextlib import contextmanager, suppress

import psutil

from tasks.runtime.errors import KubetendError
from tasks.runtime.store.connection import StoreError
from tasks.runtime.values.objects import NAMESPACES, QUOTAS
from tests.faults.world import (
    GIT_FIRST_NAMESPACE,
    HOST_NAMESPACE,
    MOVE_NAMESPACES,
    NAMESPACE,
    REFUSES,
)
from tests.support.waiting import eventually

_WRITTEN = (NAMESPACE, GIT_FIRST_NAMESPACE, HOST_NAMESPACE, *MOVE_NAMESPACES)
_NOTHING_MORE = dict.fromkeys(
    (
        *("count/statefulsets.apps", "count/controllerrevisions.apps", "requests.storage"),
        *("count/ingresses.networking.k8s.io", "count/services", "count/secrets"),
    ),
    "0",
)


def tried(call, *args):
    with suppress(StoreError, KubetendError):
        return call(*args)


def insist(call, *args):
    """Another fault may have taken the server away for the moment."""
    eventually(lambda: tried(lambda: [call(*args)]))


@contextmanager
def _undone(do, undo):
    insist(do)
    try:
        yield
    finally:
        insist(undo)


def frozen(processes):
    def send(number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    return _undone(lambda: send(signal.SIGSTOP), lambda: send(signal.SIGCONT))


def killed(process):
    return _undone(process.kill, process.start)


def changed(holder, name, value):
    before = getattr(holder, name)
    return _undone(lambda: setattr(holder, name, value), lambda: setattr(holder, name, before))


def redis_configured(world, name, value):
    client = eventually(lambda: tried(world.primary)).client
    return _undone(lambda: client.config_set(name, value), lambda: client.config_set(name, 0))


def admission_refusing(world, resource):
    def label(value):
        for name in _WRITTEN:
            if namespace := world.kube.find(NAMESPACES, None, name):
                world.kube.patch(NAMESPACES, namespace, {"metadata": {"labels": {REFUSES: value}}})

    return _undone(lambda: label(resource), lambda: label(None))


def quota_exhausted(world):
    kube = world.kube

    def create():
        for name in _WRITTEN:
            if kube.find(NAMESPACES, None, name) and not kube.find(QUOTAS, name, "none"):
                metadata = {"namespace": name, "name": "none"}
                kube.create(QUOTAS, {"metadata": metadata, "spec": {"hard": _NOTHING_MORE}})

    return _undone(create, lambda: [kube.delete(QUOTAS, each) for each in list(kube.list(QUOTAS))])
