"""What the tenants system keeps in Redis. Losing any of it only leaves work to the patrol.

Under `<prefix>`:

    snapshots:tenants         each tenant's last patrol; no expiry. Losing it means "unknown", and
                              every orphan needs two sightings again.
    snapshots:tenants-roster  the tenants that the fleet last knew; no expiry. The next patrol
                              writes it again.
    tenants:deleted:<tenant>:<id>  a watch saw the object with this UID deleted, or a copy ceased to
                              refer to the backend with this key; an hour. Losing it leaves the
                              copy to the patrol.
    tenants:repairs:<key>     how often a copy's keys or a Secret's data were repaired for one
                              version of its original; 10 minutes. Losing it allows three more.
    tenants:exposed:<tenant>  a copy that is in step may answer for a refused site; 10 minutes.
                              Losing it leaves that to the patrol.
    tenants:waiting:<key>     the keys whose paths are withheld because of this one, or with
                              `:written` wait for its copy; an hour. Losing it delays their return.
    tenants:down:<tenant>     why the tenant is taken to be down; 5 minutes. Losing it costs a
                              timeout.
    tenants:busy:<tenant>     the tenant has sent a Retry-After; for that long. Losing it lets a
                              request go early.
    tenants:probe             a patrol is trying a tenant that is down; twice the timeout. Losing it
                              lets a second one try.
    tenants:allowance:<tenant>  deletions that `--max-deletions` allowed; 10 minutes. Losing it
                              restores the usual cap.
"""

import math
from collections.abc import Iterable

from tasks.runtime.context import Runtime
from tasks.runtime.store.connection import decode, encode
from tasks.runtime.values import clock
from tasks.tenants.result import PatrolResult

_DELETED_SECONDS = 3600
_DOWN_SECONDS = 300
_ALLOWANCE_SECONDS = 600
_REPAIRS_SECONDS = 600
_EXPOSED_SECONDS = 600
_WAITING_SECONDS = 3600


class State:
    def __init__(self, runtime: Runtime) -> None:
        self._store = runtime.store
        self._redis = runtime.store.redis
        self._roster = runtime.snapshots("tenants-roster", list[str])
        self.results = runtime.snapshots("tenants", PatrolResult)

    def roster(self) -> list[str] | None:
        snapshot = self._roster.get("tenants")
        return snapshot.data if snapshot else None

    def set_roster(self, tenants: Iterable[str]) -> None:
        self._roster.put("tenants", sorted(tenants))

    def result(self, tenant: str) -> PatrolResult:
        snapshot = self.results.get(tenant)
        return snapshot.data if snapshot else PatrolResult()

    def current_results(self) -> dict[str, PatrolResult]:
        """The last result of each tenant that has not departed."""
        results = {name: snapshot.data for name, snapshot in self.results.all().items()}
        return {name: results.get(name, PatrolResult()) for name in self.roster() or ()}

    def note_deleted(self, tenant: str, ids: Iterable[str]) -> None:
        with self._redis.pipeline() as pipeline:
            for each in ids:
                pipeline.set(self._key("deleted", tenant, each), encode({}), ex=_DELETED_SECONDS)
            pipeline.execute()

    def was_deleted(self, tenant: str, *ids: str) -> bool:
        return bool(self._redis.exists(*(self._key("deleted", tenant, each) for each in ids)))

    def repairs(self, key: str, stamp: str) -> tuple[int, float]:
        """How many were made for this version of the original, and when the last was."""
        text = self._redis.get(self._key("repairs", key))
        noted = decode(text) if text else {}
        return (noted["count"], noted["at"]) if noted.get("stamp") == stamp else (0, 0.0)

    def note_repairs(self, key: str, stamp: str, count: int) -> None:
        value = encode({"stamp": stamp, "count": count, "at": clock.now()})
        self._redis.set(self._key("repairs", key), value, ex=_REPAIRS_SECONDS)

    def note_exposed(self, tenant: str) -> None:
        self._redis.set(self._key("exposed", tenant), encode({}), ex=_EXPOSED_SECONDS)

    def may_be_exposed(self, tenant: str) -> bool:
        return bool(self._redis.exists(self._key("exposed", tenant)))

    def note_waiting(self, key: str, causes: Iterable[str]) -> None:
        with self._redis.pipeline() as pipeline:
            for cause in causes:
                pipeline.sadd(self._key("waiting", cause), key)
                pipeline.expire(self._key("waiting", cause), _WAITING_SECONDS)
            pipeline.execute()

    def take_waiting(self, cause: str) -> list[str]:
        with self._redis.pipeline() as pipeline:
            name = self._key("waiting", cause)
            return sorted(pipeline.smembers(name).delete(name).execute()[0])

    def why_down(self, tenant: str) -> str | None:
        text = self._redis.get(self._key("down", tenant))
        return decode(text)["error"] if text else None

    def mark_down(self, tenant: str, error: str) -> None:
        self._redis.set(self._key("down", tenant), encode({"error": error}), ex=_DOWN_SECONDS)

    def mark_up(self, tenant: str) -> None:
        self._redis.delete(self._key("down", tenant))

    def mark_busy(self, tenant: str, seconds: float) -> None:
        if seconds > self.busy_for(tenant):
            self._redis.set(self._key("busy", tenant), encode({}), px=math.ceil(seconds * 1e3))

    def busy_for(self, tenant: str) -> float:
        return max(0, int(self._redis.pttl(self._key("busy", tenant)))) / 1e3

    def begin_probe(self, seconds: float) -> bool:
        return bool(self._redis.set(self._key("probe"), encode({}), nx=True, px=int(seconds * 1e3)))

    def end_probe(self) -> None:
        self._redis.delete(self._key("probe"))

    def allowance(self, tenant: str) -> int | None:
        text = self._redis.get(self._key("allowance", tenant))
        return decode(text)["deletions"] if text else None

    def allow(self, tenant: str, deletions: int) -> None:
        value = encode({"deletions": deletions})
        self._redis.set(self._key("allowance", tenant), value, ex=_ALLOWANCE_SECONDS)

    def end_allowance(self, tenant: str) -> None:
        self._redis.delete(self._key("allowance", tenant))

    def _key(self, *parts: str) -> str:
        return self._store.key("tenants", *parts)
