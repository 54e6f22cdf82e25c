"""Whether a cluster may be maintained, and which steps are left. No I/O.

The steps follow from the members' present state. What a `Run` remembers only keeps it from
repeating them, so losing it is safe.
"""

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field

from tasks.etcd import advisories
from tasks.etcd.findings.members import MOST_LAG
from tasks.etcd.membership import Membership
from tasks.etcd.model import ROOM, Detail, Value
from tasks.etcd.settings import Maintenance
from tasks.runtime.errors import KubetendError, Refused
from tasks.runtime.quantity import parse_bytes
from tasks.runtime.text import format_size

_LEAST_GAIN, _LEAST_GAIN_BYTES = 0.1, 2**20
_REST_BETWEEN_SCHEDULED_RUNS = 6 * 3600


class Busy(KubetendError):
    """A member is alive but not ready, perhaps from a defragmentation that is still going on."""


class Run(Value):
    """One request, and how far it has come. It is also the format of the job's snapshot."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    dry_run: bool = False
    scheduled: bool = False
    snapshot: bool = False
    compact: bool = False
    accept_old_version: bool = False

    state: Literal["running", "done", "stopped"] = "running"
    message: str = ""  # why it waits or has stopped; or its result
    plan: tuple[str, ...] = ()
    log: tuple[str, ...] = ()
    busy_since: float | None = None
    changed_at: float = Field(default_factory=time.time)

    checked: bool = False
    saved: bool = False
    compacted: bool = False
    begun: tuple[tuple[str, int], ...] = ()  # each defragmentation's member, and its size before
    defragmented: tuple[str, ...] = ()
    handovers: int = 0
    disarmed: bool = False

    def but(self, **changes: object) -> Self:
        return self.model_copy(update={"changed_at": time.time(), **changes})

    def after(self, line: str, **changes: object) -> Self:
        return self.but(log=(*self.log, line), message="", busy_since=None, **changes)

    @property
    def awaited(self) -> str | None:
        """The member whose defragmentation was begun and not seen to end."""
        last = self.begun[-1][0] if self.begun else None
        return None if last in self.defragmented else last

    @property
    def changed_nothing(self) -> bool:
        return not (self.compacted or self.begun or self.handovers or self.disarmed)


@dataclass(frozen=True)
class Step:
    action: Literal["snapshot", "compact", "hand over", "defragment", "disarm"]
    member_id: str
    description: str
    successor_id: str = ""


def require_safe(cluster: Membership, run: Run) -> None:
    """Raises Refused, or Busy if waiting may help. etcd itself checks none of this."""
    _require_every_voter(cluster, run)
    for member_id, endpoint in cluster.reached.items():
        name, detail = cluster.name_of(member_id), endpoint.detail
        if others := [alarm for alarm in detail.alarms if alarm != "NOSPACE"]:
            raise Refused(f"The {others[0]} alarm is raised. See `kubetend etcd check`.")
        if detail.errors:
            raise Refused(f"Member {name} reports: {detail.errors[0]}. Read its log.")
        if detail.is_learner:
            continue
        if not (run.accept_old_version or advisories.defragments_safely(endpoint.version or "")):
            raise Refused(
                f"Member {name} runs {endpoint.version}, which a defragmentation can corrupt. "
                "Upgrade to 3.4.38, 3.5.23, 3.6.5 or later, or pass --accept-old-version."
            )
        if not detail.has_leader:
            raise Busy(f"Member {name} has no leader.")
        if (lag := cluster.lag_of(endpoint) or 0) > MOST_LAG:
            raise Busy(f"Member {name} is {lag:,} log entries behind.")


def _require_every_voter(cluster: Membership, run: Run) -> None:
    learners = {u for m in cluster.members.values() if m.is_learner for u in m.client_urls}
    awaited = cluster.members.get(run.awaited or "")
    for endpoint in (e for e in cluster.endpoints if e.url not in learners):
        detail = endpoint.detail
        if detail.busy or (endpoint.timed_out and awaited and awaited.id not in cluster.reached):
            raise Busy(f"{endpoint.url} does not answer yet. It may still be defragmenting.")
        if endpoint.error:
            raise Refused(
                f"{endpoint.url} does not answer: {endpoint.error}. Every voter must be up, "
                "because each is blocked in turn. Bring it back, or remove it from the cluster."
            )
        if why := detail.login_error or detail.status_error:
            raise Refused(f"Cannot read {endpoint.url}: {why}. With auth on, give the root user.")
    if not cluster.members:
        raise Refused("The endpoints do not list the members of one cluster. Correct the list.")
    for voter in cluster.voters:
        if voter in cluster.down:
            raise Refused(
                f"Member {cluster.name_of(voter.id)} is down. Every voter must be up, because "
                "each is blocked in turn. Bring it back, or remove it from the cluster."
            )
        if voter.id not in cluster.reached:
            raise Refused(
                f"Member {cluster.name_of(voter.id)} is not among the endpoints. "
                "Give every voter, or pass --cluster."
            )


def steps_left(cluster: Membership, run: Run) -> Iterator[Step]:
    """In one order for everyone who sees the same state: two runs choose the same member."""
    leader = cluster.leader_id or ""
    order = sorted((voter.id for voter in cluster.voters), key=lambda id: (id == leader, id))
    details = {id: cluster.reached[id].detail for id in order}
    no_space = any("NOSPACE" in detail.alarms for detail in details.values())
    if run.snapshot and not run.saved:
        yield Step("snapshot", order[0], f"save a snapshot from {cluster.name_of(order[0])}")
    if run.compact and not run.compacted:
        yield Step("compact", leader, "compact: drop all history, which ends slow watches")
    for id, detail in details.items():
        if id in run.defragmented or not _worth_defragmenting(detail, run, no_space):
            continue
        name = cluster.name_of(id)
        if id == leader and id != order[0]:
            description = f"hand leadership from {name} to {cluster.name_of(order[0])}"
            yield Step("hand over", id, description, successor_id=order[0])
        sizes = f"{format_size(detail.db_bytes or 0)}, {format_size(detail.waste)} of it unused"
        blocks = "" if len(order) > 1 else "; the cluster serves nothing meanwhile"
        yield Step("defragment", id, f"defragment {name} ({sizes}){blocks}")
    if no_space:
        yield Step("disarm", leader, "disarm NOSPACE, if every member then has room")


def _worth_defragmenting(detail: Detail, run: Run, no_space: bool) -> bool:
    size = detail.db_bytes or 0
    if detail.waste >= max(_LEAST_GAIN * size, _LEAST_GAIN_BYTES):
        return True
    # Freed pages count as unused only after further writes, so here the figure may be too low.
    return (no_space and not detail.has_room) or (run.compact and size >= _LEAST_GAIN_BYTES)


def require_room(cluster: Membership, run: Run) -> None:
    """Disarmed too early, the alarm returns at the next write."""
    for member_id, endpoint in cluster.reached.items():
        detail = endpoint.detail
        if detail.quota_bytes and not detail.has_room:
            filled = (detail.db_bytes or 0) / detail.quota_bytes
            raise Refused(
                f"Member {cluster.name_of(member_id)} still fills {filled:.0%} of its quota, and "
                f"NOSPACE stays until all are at {ROOM:.0%}. {more_room(run, detail)}"
            )


def more_room(run: Run, detail: Detail) -> str:
    if detail.is_learner:
        return "A learner cannot be defragmented: remove it, and add it again afterwards."
    if not run.compact:
        return "Run this again with --compact."
    return "Raise --quota-backend-bytes, restart the members one at a time, and run this again."


def is_due(settings: Maintenance, cluster: Membership, last: Run | None, now: float) -> bool:
    """Whether beat should start a run."""
    if not (settings.allow and settings.is_open(now)):
        return False
    if last and not last.dry_run and now - last.changed_at < _REST_BETWEEN_SCHEDULED_RUNS:
        return False
    return any(
        detail.waste >= parse_bytes(settings.min_unused_size)
        and 100 * detail.waste >= settings.min_unused_percent * (detail.db_bytes or 0)
        for detail in (e.detail for e in cluster.reached.values() if not e.detail.is_learner)
    )
