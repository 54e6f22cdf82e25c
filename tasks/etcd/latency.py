"""What counts as slow, and how much of it a member has seen lately. No I/O.

etcd's metrics count from the member's start, so only the difference between two readings says
anything about the present.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tasks.etcd.model import Reading, Tally

_WINDOW, _READING_EVERY = 240, 60


@dataclass(frozen=True)
class Limit:
    """Too slow: at least `least` events, and more than `share` of all, took over `seconds`."""

    name: str  # in a stored Reading
    metric: str
    seconds: float  # for a histogram, the bound of one of its buckets
    least: int
    share: float

    def is_passed(self, tally: Tally) -> bool:
        return tally.slow >= self.least and tally.slow > self.share * tally.total


# etcd's FAQ wants 99% of fsyncs under 10 ms, and of commits under 25 ms. A finding needs three
# times that, or a single fsync as long as the default election timeout.
STALL = Limit("stall", "etcd_disk_wal_fsync_duration_seconds", 1.024, least=1, share=0)
FSYNC = Limit("fsync", "etcd_disk_wal_fsync_duration_seconds", 0.032, least=3, share=0.01)
COMMIT = Limit("commit", "etcd_disk_backend_commit_duration_seconds", 0.128, least=3, share=0.01)
# The default heartbeat interval. etcd smooths this figure, and records it every 30 s.
PEER = Limit("peer", "etcd_network_peer_round_trip_time_seconds", 0.1024, least=1, share=0.25)
# A counter. It includes large reads, of which a healthy cluster has a few.
APPLY = Limit("apply", "etcd_server_slow_apply_total", 0.1, least=3, share=0.05)
HISTOGRAMS = (STALL, FSYNC, COMMIT, PEER)


def with_reading(readings: Sequence[Reading], new: Reading | None) -> tuple[Reading, ...]:
    """Keeps four minutes, or back to the check before if that is longer ago."""
    if new is None:
        return tuple(readings)
    kept = [r for r in readings if r.started_at == new.started_at and r.at < new.at]
    if len(kept) > 1 and kept[-1].at - kept[-2].at < _READING_EVERY:
        kept.pop()
    old = sum(new.at - reading.at >= _WINDOW for reading in kept)
    return (*kept[max(0, old - 1) :], new)


def recent(readings: Sequence[Reading]) -> dict[str, Tally]:
    """What was counted between the first and the last."""
    if len(readings) < 2:
        return {}
    first, last = readings[0].tallies, readings[-1].tallies
    return {name: tally.since(first.get(name, Tally())) for name, tally in last.items()}


def peer_of(name: str) -> str | None:
    """The member id in a tally's name, if that is about a peer."""
    kind, _, member_id = name.partition("/")
    return member_id if kind == PEER.name else None


def awaits_a_round_trip(readings: Sequence[Reading], peers: Sequence[str] | None) -> bool:
    """Whether one of those has been slow at some time, and was not measured in these readings."""
    return any(
        peer_of(name) in (peers or ()) and readings[-1].tallies[name].slow and not tally.total
        for name, tally in recent(readings).items()
    )
