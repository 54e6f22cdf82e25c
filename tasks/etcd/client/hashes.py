"""Compares the members' data. Each reads its whole database for it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tasks.etcd import membership
from tasks.etcd.client.access import Access
from tasks.etcd.client.errors import NoAnswer, Rejected
from tasks.etcd.client.grpc import Connection
from tasks.etcd.model import Comparison, Endpoint, Hash

_ATTEMPTS = 3


def compare(endpoints: Sequence[Endpoint], access: Access, timeout: float) -> Comparison | None:
    """None if there are not two voters to compare."""
    voters = membership.comparable(endpoints)
    if len(voters) < 2:
        return None
    results = []
    try:
        for _ in range(_ATTEMPTS):
            results.append(membership.compare_hashes(_hashes(voters, access, timeout)))
            # A compaction that is under way can make hashes differ for a moment.
            if results[-1] == Comparison() or (
                results[-1].diverged and results[-1] in results[:-1]
            ):
                return results[-1]
    except NoAnswer as error:
        return Comparison(error=str(error))
    return Comparison(error=results[-1].error or "the members' hashes kept changing")


def _hashes(voters: Sequence[Endpoint], access: Access, timeout: float) -> dict[str, Hash]:
    revision = min(voter.detail.revision or 0 for voter in voters)

    def ask(url: str) -> Hash:
        try:
            with Connection(url, access) as member:
                member.log_in(timeout)
                return _hash(member, revision, timeout)
        except NoAnswer as error:
            raise NoAnswer(f"{url}: {error}") from None

    urls = [voter.url for voter in voters]
    with ThreadPoolExecutor(len(urls)) as pool:
        return dict(zip(urls, pool.map(ask, urls), strict=True))


def _hash(member: Connection, revision: int, timeout: float) -> Hash:
    try:
        reply = member.call("Maintenance/HashKV", timeout, revision=revision)
    except Rejected as error:
        if error.code != "OUT_OF_RANGE":
            raise
        # That revision is compacted. If nothing was written since, the latest will do.
        reply = member.call("Maintenance/HashKV", timeout)
        revision = reply.header.revision
    return Hash(revision=revision, compacted=reply.compact_revision, value=reply.hash)
