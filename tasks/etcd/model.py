"""What is known of an endpoint. `Endpoint` is also the format of its snapshot."""

from pydantic import BaseModel, ConfigDict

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
    busy: bool = False  # the status or the login timed out
    status_at: float | None = None
    leader_id: str | None = None
    is_learner: bool | None = None
    revision: int | None = None
    raft_term: int | None = None
    raft_index: int | None = None
    applied_index: int | None = None
    raised_by: tuple[Alarm, ...] = ()
    active_peers: tuple[str, ...] | None = None  # the members that it is connected to
    leaders_seen: int | None = None
    started_at: float | None = None
    certificate_expires: float | None = None
    client_certificate_expires: float | None = None

    @property
    def waste(self) -> int:
        """What a defragmentation would free."""
        return max(0, (self.db_bytes or 0) - self.db_bytes_in_use) if self.db_bytes_in_use else 0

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
    timed_out: bool = False
    history: tuple[Sample, ...] = ()  # of the last hours, oldest first
    detail: Detail = Detail.model_construct()

    @property
    def answering(self) -> bool:
        return self.version is not None and self.error is None
