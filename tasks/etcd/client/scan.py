"""Measures every key of one member, at one revision. Each value is dropped with its page."""

import time
from collections.abc import Iterator
from math import inf

from tasks.etcd.client import etcd_pb2 as pb
from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import TimedOut
from tasks.etcd.client.grpc import Connection
from tasks.etcd.model import Endpoint
from tasks.etcd.usage import Usage

# etcd limits a page by keys, not by bytes. With its largest values, 1.5 MiB, this is 48 MiB.
PAGE_KEYS = 32
_WIDE = 64 * PAGE_KEYS
_NO_END = b"\0"


def scan(endpoint: Endpoint, access: Access, timeout: float, *, within: float = inf) -> Usage:
    """`timeout` is for each page. Raises `NoAnswer`."""
    usage, deadline = Usage(endpoint.url, endpoint.detail), time.monotonic() + within
    with Connection(endpoint.url, access) as member:
        if endpoint.detail.reads:  # a login needs quorum, and a client certificate may be enough
            member.log_in(timeout)
        for page in _pages(member, timeout):
            usage.revision = usage.revision or page.header.revision
            for entry in page.entries:
                usage.add(entry.key, entry.value)
            if time.monotonic() > deadline:
                raise TimedOut(f"not finished after {within:g} s")
    return usage


def _pages(member: Connection, timeout: float) -> Iterator[pb.Page]:
    """For each page, etcd counts every key up to the range's end, whatever the limit.

    Reading on to the last key each time would therefore be quadratic. So a range covers only the
    keys that share `depth` bytes with its start, and the depth follows the counts.
    """
    start, depth, revision = b"\0", 0, 0
    while True:
        end = _after_prefix(start[:depth])
        request = pb.Read(
            key=start, range_end=end, limit=PAGE_KEYS, revision=revision, serializable=True
        )
        page = member.call(member.kv.Range, request, timeout)
        revision = revision or page.header.revision
        yield page
        if page.more and page.entries:
            start = page.entries[-1].key + b"\0"
            depth += page.count > _WIDE
        elif end == _NO_END:
            return
        else:
            start, depth = end, len(end) - 1


def _after_prefix(prefix: bytes) -> bytes:
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else _NO_END
