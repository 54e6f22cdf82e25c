"""Compares the members' data, one member at a time: each takes no write while it hashes."""

import time
from collections.abc import Sequence

from tasks.etcd.client import etcd_pb2 as pb
from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import NoAnswer, Rejected
from tasks.etcd.client.grpc import Connection
from tasks.etcd.health import divergence
from tasks.etcd.model import Comparison, Endpoint, Hash

_ATTEMPTS = 3
_LONGEST = 300.0  # for all members and attempts together


def compare(endpoints: Sequence[Endpoint], access: Access, timeout: float) -> Comparison | None:
    """None if there are not two voters to compare. `timeout` is for the quick requests."""
    voters = divergence.comparable(endpoints)
    if len(voters) < 2:
        return None
    results, deadline = [], time.monotonic() + _LONGEST
    try:
        for _ in range(_ATTEMPTS):
            results.append(divergence.by_hash(_hashes(voters, access, timeout, deadline)))
            # A compaction that is under way can make hashes differ for a moment.
            if results[-1] == Comparison() or (
                results[-1].diverged and results[-1] in results[:-1]
            ):
                return results[-1]
    except NoAnswer as error:
        return Comparison(error=str(error))
    return Comparison(error=results[-1].error or "the members' hashes kept changing")


def _hashes(
    voters: Sequence[Endpoint], access: Access, timeout: float, deadline: float
) -> dict[str, Hash]:
    """At the revision that the first voter has."""
    hashes: dict[str, Hash] = {}
    revision = 0
    for voter in voters:
        try:
            with Connection(voter.url, access) as member:
                member.log_in(timeout)
                # The read waits until this member has all that the one before had.
                current = member.read(timeout, voter.detail.member_id).revision
                # Where nothing was written since, ask for "the latest". By number, a revision that
                # was just compacted is refused, or answered from a cache that a restart empties.
                taken = _hash(member, 0 if revision == current else revision, deadline)
                if revision and taken.revision != revision:  # a write came in between
                    taken = _hash(member, revision, deadline)
        except NoAnswer as error:
            raise NoAnswer(f"{voter.url}: {error}") from None
        hashes[voter.url], revision = taken, revision or taken.revision
    return hashes


def _hash(member: Connection, revision: int, deadline: float) -> Hash:
    request, time_left = pb.HashRequest(revision=revision), max(0, deadline - time.monotonic())
    try:
        reply = member.call(member.maintenance.HashKV, request, time_left)
    except Rejected as error:
        if error.code != "OUT_OF_RANGE":
            raise
        return Hash(revision=revision, compacted=2**63, value=0)  # unlike the first's: try again
    revision = revision or reply.header.revision
    return Hash(revision=revision, compacted=reply.compact_revision, value=reply.hash)
