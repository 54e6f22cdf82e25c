"""Clients that keep a cluster busy, and a witness of its defragmentations."""

import os
import threading
import time
from contextlib import AbstractContextManager, suppress
from itertools import count, repeat

from tasks.etcd.client import etcd_pb2 as pb
from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import NoAnswer
from tasks.etcd.client.grpc import Connection
from tasks.etcd.settings import Cluster

PLAIN = Access.load(Cluster(name="plain", endpoints="a:1"))


def put(url, access, pairs):
    """Returns whether etcd took them all."""
    with Connection(url, access) as member, suppress(NoAnswer):
        member.log_in(60)
        for key, value in pairs:
            member.call(member.kv.Put, pb.Write(key=key.encode(), value=value), 60)
        return True
    return False


def fill(member, access=PLAIN, size=200_000):
    """With old versions of one key, until etcd refuses."""
    assert not put(member.url, access, repeat(("junk", os.urandom(size)), 5000))


class _Threads(AbstractContextManager):
    def __init__(self, arguments):
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(a,)) for a in arguments]
        for thread in self._threads:
            thread.start()

    def __exit__(self, *_exception):
        self._stop.set()
        for thread in self._threads:
            thread.join()


class Writers(_Threads):
    """One for each member. `acknowledged` maps each key that etcd took to when it said so."""

    def __init__(self, members, access, every=0.05, timeout=5):
        self.acknowledged, self._access, self._every, self._timeout = {}, access, every, timeout
        super().__init__(members)

    def _run(self, member):
        with Connection(member.url, self._access) as connection:
            connection.log_in(60)
            for key in (f"steady/{member.name}/{number}" for number in count()):
                if self._stop.wait(self._every):
                    return
                with suppress(NoAnswer):
                    connection.call(connection.kv.Put, pb.Write(key=key.encode()), self._timeout)
                    self.acknowledged[key] = time.monotonic()


class Overlaps(_Threads):
    """A member that defragments has a temporary file. `seen` holds the pairs that had at once."""

    def __init__(self, members):
        self.seen = set()
        super().__init__([members])

    def _run(self, members):
        while not self._stop.wait(0.002):
            busy = [member for member in members if member.is_defragmenting]
            if len(busy) > 1 and busy[0].is_defragmenting:
                self.seen.add(tuple(member.name for member in busy))
