"""Keeps one pass from leaving its copy, or a sibling's, more open than the tenant asked."""

from collections.abc import Iterable

from tasks.runtime.context import Runtime
from tasks.runtime.system import Job
from tasks.runtime.values.objects import Object
from tasks.tenants import exposure
from tasks.tenants.clusters.cluster import TenantCluster
from tasks.tenants.clusters.host import Host
from tasks.tenants.exposure import Exposure, Gap
from tasks.tenants.mirrors.contract import Site
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.names import Key
from tasks.tenants.paths import Path
from tasks.tenants.state import State
from tasks.tenants.sync.shared_lists import SharedLists
from tasks.tenants.sync.withholding import withhold
from tasks.tenants.tenant import Tenant


class Guard:
    def __init__(
        self,
        runtime: Runtime,
        tenant: Tenant,
        cluster: TenantCluster,
        key: Key,
        lists: SharedLists,
        downward: Job,
        patrol: Job,
    ) -> None:
        self._runtime = runtime
        self._tenant = tenant
        self._cluster = cluster
        self._key = key
        self._mirror = MIRRORS[key.kind]
        self._lists = lists
        self._downward = downward
        self._patrol = patrol
        self._host = Host(runtime)
        self._state = State(runtime)

    def withheld(
        self, site: Site, original: Object, wanted: Object, copy: Object | None
    ) -> dict[Path, Gap]:
        """The paths that an accepted site's copy must leave out. A copy that is in step is spared
        the lists: a site that is refused later withholds it, and says so in Redis."""
        in_step = copy is not None and site.is_in_step(wanted, copy)
        if in_step and not self._state.may_be_exposed(self._key.tenant):
            return {}
        return self._exposure().withheld_from(site, original, wanted)

    def awaited(self, original: Object, wanted: Object, copy: Object | None) -> Key | None:
        """A restricted site that must be copied first. A write that restricts never waits."""
        site, tenant = self._mirror, self._tenant
        if not isinstance(site, Site) or (copy and site.exposes(tenant, original, copy)):
            return None
        new = set(site.paths(wanted)).difference(site.paths(copy) if copy else ())
        asked = site.asked_paths(tenant, original)
        first = self._exposure().awaited(self._key, asked, [p for p in asked if p in new])
        if first:
            self._state.note_waiting(str(self._key), (f"{each}:written" for each in first))
            self._runtime.ledger.add(self._downward, sorted(map(str, first)))
        return min(first, default=None)

    def close(self, original: Object, copy: Object | None) -> Object | None:
        """Withhold whatever answers more openly than an original that cannot be copied.

        Its siblings go first: they would inherit the requests of its own older copy.
        """
        site, tenant, key = self._mirror, self._tenant, self._key
        if isinstance(site, Site) and (gaps := exposure.gaps_of(tenant, site, key, original, copy)):
            self._close_siblings(self._exposure().spread(gaps))
        if copy is None:
            return None
        closed: Object | None = copy
        if site.exposes(tenant, original, copy):
            closed = withhold(self._host, key, copy)
        elif isinstance(site, Site) and (served := site.served_paths(tenant, copy)):
            withheld = self._exposure().withheld(served)
            if refusal := exposure.refusal(withheld):
                closed = withhold(self._host, key, copy, withheld)
                self._cluster.warn(original, refusal)
        if closed is not copy:
            self.ask_for_patrol()
        return closed

    def wait_for(self, causes: Iterable[Key]) -> None:
        self._state.note_waiting(str(self._key), {str(c) for c in causes if c != self._key})

    def wake_waiting(self, *, written: bool = False) -> None:
        """A site that waits for this copy asks for this pass, so only a write may wake it."""
        cause = f"{self._key}:written" if written else str(self._key)
        if isinstance(self._mirror, Site) and (keys := self._state.take_waiting(cause)):
            self._runtime.ledger.add(self._downward, keys)

    def ask_for_patrol(self) -> None:
        """`tenants status` shows the last patrol's counts, which have just become untrue."""
        self._runtime.ledger.add(self._patrol, [self._key.tenant])

    def _exposure(self) -> Exposure:
        return self._lists.exposure(self._tenant, self._cluster)

    def _close_siblings(self, gaps: list[Gap]) -> None:
        """Their own passes tell the tenant, and catch a copy that was being written meanwhile."""
        due = self._exposure().untold(gaps)
        for key, paths in self._exposure().serving(gaps).items():
            copy = None if key == self._key else self._host.occupant(key)
            ours = copy is not None and self._host.is_ours(key, copy)
            if copy and ours and withhold(self._host, key, copy, paths) is not copy:
                due.add(key)
                self.ask_for_patrol()
        if due := due - {self._key}:
            self._state.note_exposed(self._key.tenant)
            self._runtime.ledger.add(self._downward, sorted(map(str, due)))
