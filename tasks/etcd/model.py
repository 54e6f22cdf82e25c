"""What is known of an endpoint. `Endpoint` is also the format of its snapshot."""

from pydantic import BaseModel, ConfigDict

NEARLY_FULL = 0.8  # of the quota
ROOM = 0.9  # at or under this part of its quota, a member has room for NOSPACE to be disarmed


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Member(Value):
    id: str
    name: str
    client_urls: tuple[str, ...]
    is_learner: bool = False

    @property
    def started(self) -> bool:
        return bool(self.name)


class Alarm(Value):
    member_id: str
    name: str


class Tally(Value):
    slow: int = 0
    total: int = 0

    def since(self, earlier: "Tally") -> "Tally":
        return Tally(slow=self.slow - earlier.slow, total=self.total - earlier.total)


class Reading(Value):
    """A member's counts of slow events since its start, by the names in `latency.py`."""

    at: float
    started_at: float | None
    tallies: dict[str, Tally]


class Detail(Value):
    """What a member tells besides its version. None is unknown; ids are in hex, as in etcdctl."""

    cluster_id: str | None = None
    member_id: str | None = None
    has_leader: bool | None = None
    alarms: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()  # other than alarms and a missing leader
    db_bytes: int | None = None
    db_bytes_in_use: int | None = None
    quota_bytes: int | None = None
    members: tuple[Member, ...] = ()
    status_error: str | None = None
    login_error: str | None = None
    kine: bool = False  # etcd's API over an SQL database; nothing else is known then
    reads: bool | None = None  # whether it answered a consistent read; a learner is not asked
    read_error: str | None = None
    status_at: float | None = None
    leader_id: str | None = None
    is_learner: bool | None = None
    revision: int | None = None
    raft_term: int | None = None
    raft_index: int | None = None
    applied_index: int | None = None
    applied_before: int | None = None  # the applied index just before the revision was read
    raised_by: tuple[Alarm, ...] = ()
    active_peers: tuple[str, ...] | None = None  # the members that it is connected to
    leaders_seen: int | None = None
    started_at: float | None = None
    reading: Reading | None = None
    certificate_expires: float | None = None
    client_certificate_expires: float | None = None

    @property
    def waste(self) -> int:
        """What a defragmentation would free."""
        return max(0, (self.db_bytes or 0) - self.db_bytes_in_use) if self.db_bytes_in_use else 0

    @property
    def filled(self) -> float:
        """The part of its quota that the file takes; 0 if that is unknown or switched off."""
        return max(0, (self.db_bytes or 0) / self.quota_bytes) if self.quota_bytes else 0

    @property
    def has_room(self) -> bool:
        """False if the quota is unknown. A negative one switches the limit off."""
        quota = self.quota_bytes or 0
        return quota < 0 or (quota > 0 and (self.db_bytes or 0) <= ROOM * quota)


class Sample(Value):
    at: float
    db_bytes: int
    raft_term: int


class Hash(Value):
    revision: int
    compacted: int
    value: int


class Comparison(Value):
    """Of the members' hashes. It is also the format of its snapshot."""

    diverged: tuple[str, ...] = ()  # endpoints
    error: str | None = None


class Answer(Value):
    version: str
    detail: Detail = Detail.model_construct()


class Endpoint(Value):
    """`version` is the last one heard, and outlives silence. `detail` does not."""

    url: str
    checked_at: float | None = None
    error: str | None = None  # why the latest check got no answer
    version: str | None = None
    answered_at: float | None = None
    previous_version: str | None = None
    changed_at: float | None = None
    timed_out: bool = False  # after it had taken the connection
    history: tuple[Sample, ...] = ()  # of the last hours, oldest first
    readings: tuple[Reading, ...] = ()  # of the last minutes, oldest first
    detail: Detail = Detail.model_construct()

    @property
    def answering(self) -> bool:
        return self.version is not None and self.error is None

    @property
    def busy(self) -> bool:
        """Its process is there, but serves no consistent read."""
        return self.timed_out or self.detail.reads is False
