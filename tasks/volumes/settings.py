"""The `volumes` section of the settings."""

from pydantic import Field

from tasks.runtime.settings import Duration, Interval, Section


class VolumesSettings(Section):
    key = "volumes"

    interval: Interval = Field(300, description="How often every request is looked at again.")
    cooldown: Duration = Field(0, description="The least time between changes to one volume.")
    tidb_cooldown: Duration = Field(60, description="The same, for a TidbCluster in drive mode.")
    max_in_progress: int = Field(3, ge=1, description="StatefulSets that may change at once.")
    restart_grace: Duration = Field(
        300, description="How long a file system may take to grow before an opted-in restart."
    )
    eviction_timeout: Interval = Field(
        1800, description="How long a pod may take to answer a leader eviction."
    )
    only: str | None = Field(
        None, description="Serve just this `KIND/NAMESPACE/NAME`, as `--standalone` does."
    )
