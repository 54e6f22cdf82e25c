"""Whether a cluster may be maintained, and which steps are left. No I/O.

The steps follow from the members' present state. What a `Run` remembers only keeps it from
repeating them, so losing it is safe.
"""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field

from tasks.etcd import advisories
from tasks.etcd.health import divergence
from tasks.etcd.health.members import MOST_LAG
from tasks.etcd.health.membership import Membership
from tasks.etcd.health.space import make_room
from tasks.etcd.model import NEARLY_FULL, ROOM, Detail, Value
from tasks.etcd.rules import NOT_ETCD
from tasks.etcd.settings import Maintenance
from tasks.etcd.usage import Usage
from tasks.runtime.errors import KubetendError, Refused
from tasks.runtime.values import clock
from tasks.runtime.values.quantity import parse_bytes
from tasks.runtime.values.text import format_size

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
    changed_at: float = Field(default_factory=lambda: clock.now())

    checked: bool = False
    saved: bool = False
    compacted: bool = False
    begun: tuple[tuple[str, int], ...] = ()  # each defragmentation's member, and its size before
    defragmented: tuple[str, ...] = ()
    handovers: int = 0
    disarmed: bool = False

    def but(self, **changes: object) -> Self:
        return self.model_copy(update={"changed_at": clock.now(), **changes})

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
    if cluster.is_kine:
        raise Refused(NOT_ETCD)
    if others := [a for e in cluster.endpoints for a in e.detail.alarms if a != "NOSPACE"]:
        raise Refused(f"The {others[0]} alarm is raised. See `kubetend etcd check`.")
    require_agreement([endpoint.url for endpoint in divergence.by_revision(cluster)])
    _require_every_voter(cluster)
    for member_id, endpoint in cluster.reached.items():
        name, detail = cluster.name_of(member_id), endpoint.detail
        if detail.errors:
            raise Refused(f"Member {name} reports: {detail.errors[0]}. Read its log.")
        if detail.is_learner:
            continue
        if not (run.accept_old_version or advisories.defragments_safely(endpoint.version or "")):
            raise Refused(
                f"Member {name} runs {endpoint.version}, which a defragmentation can corrupt. "
                "Upgrade to 3.4.38, 3.5.23, 3.6.5 or later, or pass --accept-old-version."
            )
        if (lag := cluster.lag_of(endpoint) or 0) > MOST_LAG:
            raise Busy(f"Member {name} is {lag:,} log entries behind.")


def require_agreement(diverged: Sequence[str]) -> None:
    if diverged:
        raise Refused(
            f"The data at {', '.join(diverged)} has diverged. "
            "`kubetend etcd check` says how to replace it."
        )


def _require_every_voter(cluster: Membership) -> None:
    learners = {u for m in cluster.members.values() if m.is_learner for u in m.client_urls}
    endpoints = [endpoint for endpoint in cluster.endpoints if endpoint.url not in learners]
    every = "Every voter must be up, because each is blocked in turn. See `kubetend etcd check`."
    for endpoint in (endpoint for endpoint in endpoints if not endpoint.busy):
        if endpoint.error:
            raise Refused(f"{endpoint.url} does not answer: {endpoint.error}. {every}")
        if why := endpoint.detail.login_error or endpoint.detail.status_error:
            raise Refused(f"Cannot read {endpoint.url}: {why}. With auth on, give the root user.")
    if down := cluster.voters_that_are("down"):
        raise Refused(f"Member {cluster.name_of(down[0].id)} is down. {every}")
    if busy := [endpoint.url for endpoint in endpoints if endpoint.busy]:
        raise Busy(f"{busy[0]} serves no reads yet. It may be defragmenting, or have no leader.")
    if not cluster.members:
        raise Refused("The endpoints do not list the members of one cluster. Correct the list.")
    for voter in cluster.voters:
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
        yield Step("snapshot", order[0], "save a snapshot")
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
    if detail.filled >= NEARLY_FULL and detail.waste >= _LEAST_GAIN_BYTES:
        return True
    # Freed pages count as unused only after further writes, so here the figure may be too low.
    return (no_space and not detail.has_room) or (run.compact and size >= _LEAST_GAIN_BYTES)


class Full(Refused):
    """A member has too little room. Whoever catches this can find out why, and call `advice`."""

    def __init__(self, message: str, detail: Detail) -> None:
        super().__init__(message)
        self.detail = detail

    def advice(self, run: Run, usage: Usage | None) -> str:
        if self.detail.is_learner:
            return f"{self} A learner cannot be defragmented: remove it, and add it again."
        return f"{self}{usage.largest if usage else ''} {make_room(usage, compacted=run.compact)}"


def require_room(cluster: Membership) -> None:
    """Disarmed too early, the alarm returns at the next write."""
    name, detail = _fullest(cluster)
    if detail.filled > ROOM:
        raise Full(
            f"Member {name} still fills {detail.filled:.0%} of its quota, and NOSPACE stays until "
            f"all are at {ROOM:.0%}.",
            detail,
        )


def require_repaired(cluster: Membership) -> None:
    """With no step left, a cluster that `etcd check` calls near its quota is no success."""
    name, detail = _fullest(cluster)
    if detail.filled >= NEARLY_FULL:
        raise Full(f"Member {name} still fills {detail.filled:.0%} of its quota.", detail)


def _fullest(cluster: Membership) -> tuple[str, Detail]:
    detail = max((e.detail for e in cluster.reached.values()), key=lambda each: each.filled)
    return cluster.name_of(detail.member_id), detail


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
