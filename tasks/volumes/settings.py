"""The `volumes` section of the settings."""

from typing import Any, ClassVar

from pydantic import Field

from tasks.runtime.settings import Duration, Interval, Section


class VolumesSettings(Section):
    key = "volumes"
    shared: ClassVar[Any] = {"interval", "keep_template", "restart_grace", "stall_after"}

    interval: Interval = Field(300, description="How often every request is looked at again.")
    cooldown: Duration = Field(0, description="The least time between changes to one volume.")
    tidb_cooldown: Duration = Field(60, description="The same, for a TidbCluster in drive mode.")
    max_in_progress: int = Field(3, ge=1, description="StatefulSets that may change at once.")
    stall_after: Interval = Field(
        600, description="A job with no progress for this long gives up its slot and is reported."
    )
    keep_template: bool = Field(
        False, description="Change claims only, unless a set's annotation says otherwise."
    )
    read_events: bool = Field(
        False, description="Ask for the right to list Events, where some drivers put their errors."
    )
    restart_grace: Duration = Field(
        300, description="How long a file system may take to grow before an opted-in restart."
    )
    eviction_timeout: Interval = Field(
        1800, description="How long a pod may take to answer a leader eviction."
    )
    only: str | None = Field(
        None, description="Serve just these `KIND/NAMESPACE/NAME`, with commas between."
    )
