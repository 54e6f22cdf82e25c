"""What is known of an endpoint. `Endpoint` is also the format of its snapshot."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Member(Value):
    id: str
    name: str
    client_urls: tuple[str, ...]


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
    detail: Detail = Detail.model_construct()

    @property
    def answering(self) -> bool:
        return self.version is not None and self.error is None
