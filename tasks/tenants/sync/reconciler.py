"""The downward pass over one object of any kind: it creates, updates or deletes the copy."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from tasks.runtime import errors
from tasks.runtime.context import Runtime
from tasks.runtime.outcome import Outcome, done, wait
from tasks.runtime.retry import Backoff, read_modify_write
from tasks.runtime.system import Job, Request
from tasks.runtime.values import clock
from tasks.runtime.values.objects import (
    NAMESPACES,
    Object,
    annotations_of,
    is_terminating,
    labels_of,
    name_of,
    stamp_of,
)
from tasks.tenants import exposure, findings, names, rules
from tasks.tenants.clusters.cluster import TenantCluster
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.clusters.host import Host
from tasks.tenants.clusters.identity import Pin
from tasks.tenants.mirrors import acme
from tasks.tenants.mirrors.contract import Backend, Need, Site
from tasks.tenants.mirrors.kinds import ENDPOINT_SLICE, MIRRORS, SECRET, SERVICE
from tasks.tenants.names import Key
from tasks.tenants.paths import Path
from tasks.tenants.rules import Refusal
from tasks.tenants.state import State
from tasks.tenants.sync import arbitration, issuers
from tasks.tenants.sync.guard import Guard
from tasks.tenants.sync.removal import Removal
from tasks.tenants.sync.shared_lists import SharedLists
from tasks.tenants.tenant import Tenant

# After this many failed passes, an older rival's reservation is taken to be abandoned, and a host
# that fails a write is taken to refuse it.
_PATIENCE = 3
# After this many repairs of one copy, somebody is undoing them, and each waits longer.
_FREE_REPAIRS = 3
_FIGHT = Backoff(first=10.0, cap=300.0, jitter=0.0)


class SyncDown:
    """It reads the copy first, so that a stale original cannot overwrite it."""

    def __init__(
        self,
        runtime: Runtime,
        tenant: Tenant,
        cluster: TenantCluster,
        request: Request,
        job: Job,
        patrol: Job,
    ) -> None:
        self._cluster = cluster
        self._key = Key.parse(request.key)
        self._mirror = MIRRORS[self._key.kind]
        self._failures = request.failures
        self._lists: SharedLists = request.preloaded or SharedLists(runtime)
        if isinstance(self._mirror, Site):
            tenant = self._lists.with_classes(tenant)
        self._tenant = tenant
        self._directory = directory_of(runtime)
        self._host = Host(runtime)
        self._pin = Pin(runtime, tenant.name)
        self._state = State(runtime)
        self._removal = Removal(runtime, tenant, cluster, job)
        self._guard = Guard(runtime, tenant, cluster, self._key, self._lists, job, patrol)
        self._withheld: dict[Path, exposure.Gap] = {}  # the paths that the copy must leave out

    def run(self) -> Outcome:
        outcome = read_modify_write(self._pass, on=errors.Conflict)
        self._guard.wake_waiting()
        return outcome

    def _pass(self) -> Outcome:
        key, tenant, mirror = self._key, self._tenant, self._mirror
        self._withheld = {}
        occupant = self._host.occupant(key)
        copy = occupant if occupant and self._host.is_ours(key, occupant) else None
        found = self._cluster.find(mirror.resource, key.namespace, key.name)
        needed = partial(self._is_needed, copy if copy and rules.is_copy_of(found, copy) else None)
        original = found if found and mirror.is_wanted(tenant, found, copy, needed) else None
        if occupant and not copy:
            if original is None or rules.is_syncers(tenant, occupant):
                return done(f"the host's {mirror.resource.kind} is not ours")
            self._pin.verify(self._cluster)
            refusal = rules.name_taken(occupant)
            self._refuse(original, refusal, None)
            exposed = mirror.exposes(tenant, original, occupant)
            return findings.refusal(key, refusal, exposed=exposed)
        if copy and original and (is_terminating(copy) or not rules.is_copy_of(original, copy)):
            copy = self._close_while_it_lasts(original, copy)
        if copy and is_terminating(copy):
            return wait(30, "the copy is being deleted on the host")
        outcome = done()
        if copy and not rules.is_copy_of(original, copy):
            if not (self._was_let_go(found, copy) and self._removal.delete_if_stale(key, copy)):
                return findings.stale(key, found, copy)
            copy, outcome = None, done("deleted the copy")
        if original:
            return self._bring_down(original, copy)
        if found and isinstance(mirror, Site) and not mirror.is_told(tenant, found, None, None):
            self._pin.verify(self._cluster)
            self._tell(found, None, None)
        return outcome

    def _close_while_it_lasts(self, original: Object, copy: Object) -> Object | None:
        """A copy that waits for the patrol or a finalizer goes on serving, and gets no update."""
        mirror, tenant = self._mirror, self._tenant
        restricted = tenant.keys.restrictions(annotations_of(original))
        due = restricted or mirror.refusal(tenant, original)
        if not (due and mirror.exposes(tenant, original, copy)):
            return copy
        self._pin.verify(self._cluster)
        return self._guard.close(original, copy)

    def _is_needed(self, copy: Object | None, need: Need) -> bool:
        """A copy stays needed until a pass releases it, or a patrol finds it unused."""
        same = copy and isinstance(self._mirror, Backend) and self._mirror.need(copy) == need
        if same and not self._state.was_deleted(self._key.tenant, self._key.local):
            return True
        return self._lists.is_needed(self._tenant, self._key, need)

    def _was_let_go(self, original: Object | None, copy: Object) -> bool:
        """Unless the cause was seen as it happened, leave it to the patrol, which has a cap."""
        if isinstance(self._mirror, Site) and rules.is_copy_of(original, copy):
            return True  # the tenant has detached it from the host
        uid = annotations_of(copy).get(names.UID, "")
        return self._state.was_deleted(self._key.tenant, uid, self._key.local)

    def _bring_down(self, original: Object, copy: Object | None) -> Outcome:
        tenant, mirror = self._tenant, self._mirror
        cluster_uid = self._cluster_uid(original, copy)
        if refusal := mirror.refusal(tenant, original, copy):
            return self._refuse(original, refusal, copy)
        if omission := mirror.omission(tenant, original, copy):
            self._cluster.warn(original, omission)
        wanted = self._wanted(original, copy, cluster_uid)
        if isinstance(mirror, Site):
            self._withheld = self._guard.withheld(mirror, original, wanted, copy)
            wanted = mirror.without(wanted, self._withheld)
        if copy and mirror.is_in_step(wanted, copy):
            return self._accept(original, copy, "")
        claimed = mirror.new_claims(wanted, copy)
        if claimed and (refusal := self._lists.others(tenant).refusal(self._key, claimed)):
            return self._refuse(original, refusal, copy)
        namespace = self._host.namespace(self._key)
        if namespace and not rules.owns_namespace(tenant.installation, self._key, namespace):
            return self._refuse(original, rules.namespace_taken(name_of(namespace)), copy)
        if not (copy or self._lists.take_room(tenant, mirror)):
            return self._refuse(original, rules.over_quota(tenant, mirror.resource.kind), copy)
        namespace = namespace or self._create_namespace()
        if is_terminating(namespace):
            return wait(5, f"the host namespace {name_of(namespace)} is being deleted")
        if copy and (keys := self._harmless_drift(wanted, copy)):
            return self._repair(original, copy, wanted, keys)
        if isinstance(mirror, Site) and (first := self._guard.awaited(original, wanted, copy)):
            return wait(5, f"{first} restricts some of its paths, and is copied first")
        return self._write(original, copy, wanted, claimed)

    def _wanted(self, original: Object, copy: Object | None, cluster_uid: str) -> Object:
        tenant, mirror = self._tenant, self._mirror
        secrets = issuers.secrets_to_issue(tenant, self._key, original)
        if any(issuers.is_copied(self._host, tenant, self._cluster, each) for each in secrets):
            original = acme.without_issuer(original)
        wanted = mirror.wanted(tenant, original, copy, cluster_uid)
        return mirror.without(wanted, self._withheld) if isinstance(mirror, Site) else wanted

    def _cluster_uid(self, original: Object, copy: Object | None) -> str:
        """Endpoints change often and must follow at once. The copy has the original's UID, which
        already shows that this is the cluster it came from."""
        mirror = self._mirror
        marked = annotations_of(copy).get(names.CLUSTER_UID) if copy else None
        if copy and marked and mirror is ENDPOINT_SLICE:
            wanted = mirror.wanted(self._tenant, original, copy, marked)
            if not mirror.has_content(wanted, copy):
                return marked
        return self._pin.verify(self._cluster)

    def _harmless_drift(self, wanted: Object, copy: Object) -> list[str]:
        """What differs, unless it decides which requests are served."""
        if self._mirror is SECRET and not SECRET.has_content(wanted, copy):
            return ["the Secret's data"]
        keys = [
            key
            for part in (labels_of, annotations_of)
            for key in sorted(part(wanted).keys() | part(copy).keys())
            if part(wanted).get(key) != part(copy).get(key)
        ]
        urgent = any(self._tenant.keys.restricts(k) or k == names.LEGACY_CLASS for k in keys)
        return keys if self._mirror.has_content(wanted, copy) and not urgent else []

    def _repair(self, original: Object, copy: Object, wanted: Object, keys: list[str]) -> Outcome:
        repairs, last = self._state.repairs(str(self._key), stamp_of(original))
        fight = [findings.contested(self._key, keys)] if repairs >= _FREE_REPAIRS else []
        if fight and (left := last + _FIGHT.delay(repairs - _FREE_REPAIRS + 1) - clock.now()) > 0:
            return wait(left, fight[0].message, reason="contested").with_findings(fight)
        outcome = self._write(original, copy, wanted, set())
        self._state.note_repairs(str(self._key), stamp_of(original), repairs + 1)
        return outcome.with_findings([*(outcome.findings or ()), *fight])

    def _write(
        self, original: Object, before: Object | None, wanted: Object, claimed: set[str]
    ) -> Outcome:
        kube, tenant, mirror, copy = self._host.kube, self._tenant, self._mirror, before
        try:
            if isinstance(mirror, Site) and claimed and self._is_contested(claimed):
                copy = arbitration.reserve(kube, mirror, wanted, copy, claimed)
                others = self._lists.others(tenant, since=time.monotonic())
                if refusal := others.refusal(self._key, claimed):
                    return self._refuse(original, refusal, copy)
                arbitration.clear_rivals(kube, others, copy, patient=self._failures < _PATIENCE)
                cluster_uid = annotations_of(wanted)[names.CLUSTER_UID]
                wanted = self._wanted(original, copy, cluster_uid)
            if copy and mirror.lacks_defaults(wanted, copy):
                wanted = {**wanted, "spec": self._as_if_created(wanted)}
            if mirror is SECRET:
                issuers.dismiss(self._host, self._key)
            with self._discreet():
                written = (kube.update if copy else kube.create)(mirror.resource, wanted)
        except (errors.AlreadyExists, errors.NotFound) as error:
            raise errors.Conflict(str(error)) from error
        except (errors.Invalid, errors.Vetoed) as error:  # an RBAC denial is not the tenant's news
            if "NamespaceTerminating" in error.causes:
                return wait(5, "the host namespace is being deleted")
            # A placeholder stays: deleting it would start this pass again, without end.
            if copy and rules.reserved_by(copy):
                arbitration.erase(kube, copy)
                before = before and self._host.occupant(self._key)
            rejection = rules.rejected_by_host(error.detail, confidential=mirror.confidential)
            return self._refuse(original, rejection, before, withdraw=False)
        except errors.ServerError:
            if self._failures >= _PATIENCE and copy and mirror.exposes(tenant, original, copy):
                self._guard.close(original, copy)
            raise
        self._removal.follow(self._key, before, written)
        self._guard.wake_waiting(written=True)
        if rules.withheld(before) != rules.withheld(written):
            self._guard.ask_for_patrol()
        verb = "updated" if before and not rules.is_placeholder(before) else "created"
        outcome = self._accept(original, written, f"{verb} the copy")
        self._report_backends(original, written)
        return outcome

    def _accept(self, original: Object, copy: Object, message: str) -> Outcome:
        if refusal := exposure.refusal(self._withheld):
            self._cluster.warn(original, refusal)
        self._tell(original, refusal, copy)
        if not refusal:
            return done(message)
        self._guard.wait_for(gap.cause for gap in self._withheld.values())
        return findings.refusal(self._key, refusal, copy)

    @contextmanager
    def _discreet(self) -> Iterator[None]:
        """A failing admission webhook may quote the Secret that it was sent."""
        try:
            yield
        except errors.ServerError:
            if not self._mirror.confidential:
                raise
            raise errors.ServerError(
                f"The host failed to write the copy of {self._key}. See its API server's log."
            ) from None

    def _as_if_created(self, wanted: Object) -> Object:
        metadata = {"generateName": "kubetend-", "namespace": self._key.host_namespace}
        trial = {"metadata": metadata, "spec": wanted["spec"]}
        return dict(self._host.kube.create(self._mirror.resource, trial, dry_run=True)["spec"])

    def _is_contested(self, claimed: set[str]) -> bool:
        """Also if someone has reserved the name: that worker may know of newer tenants."""
        tenants = self._directory.tenants().values()
        return (
            arbitration.is_contested(self._tenant, claimed, tenants)
            or self._directory.incomplete is not None
            or bool(self._lists.others(self._tenant).reserved.colliding(claimed))
        )

    def _create_namespace(self) -> Object:
        wanted = rules.new_namespace(self._tenant, self._cluster.namespace(self._key.namespace))
        with suppress(errors.AlreadyExists):
            return self._host.kube.create(NAMESPACES, wanted)
        found = self._host.kube.get(NAMESPACES, None, name_of(wanted))
        if not rules.owns_namespace(self._tenant.installation, self._key, found):
            raise errors.Conflict(f"Another owner has just made the namespace {name_of(found)}.")
        return found

    def _refuse(
        self, original: Object, refusal: Refusal, copy: Object | None, *, withdraw: bool = True
    ) -> Outcome:
        """The last accepted copy stays, so that a typo takes no site down, unless it is more open
        than the original."""
        if withdraw and copy and rules.is_reserving(copy) and self._host.owns_namespace(self._key):
            arbitration.withdraw(self._host.kube, copy)
            copy = None if rules.is_placeholder(copy) else self._host.occupant(self._key)
        before, copy = copy, self._guard.close(original, copy)
        if copy is not before:
            self._removal.follow(self._key, before, copy)
        self._cluster.warn(original, refusal)
        self._tell(original, refusal, copy)
        exposed = bool(copy and self._mirror.exposes(self._tenant, original, copy))
        return findings.refusal(self._key, refusal, copy, exposed=exposed)

    def _tell(self, original: Object, refusal: Refusal | None, copy: Object | None) -> None:
        """Keep a site's original truthful. The address goes first, as the notice may excuse it."""
        if not isinstance(site := self._mirror, Site):
            return
        if status := site.unserved_status(self._tenant, original, refusal, copy):
            original = self._cluster.set_status(site.resource, original, status)
        if annotations_of(original).get(names.REFUSED) != (notice := rules.notice(refusal, copy)):
            changes = {"annotations": {names.REFUSED: notice}}
            self._cluster.add_metadata(site.resource, original, changes)

    def _report_backends(self, original: Object, copy: Object) -> None:
        """Backends that are copied come a moment later, so only the patrol judges those."""
        site, policy = self._mirror, self._tenant.policy
        if not (isinstance(site, Site) and self._directory.settings.check_backends):
            return
        uses = site.uses(copy["spec"])
        if SERVICE.is_on(policy):
            uses = uses._replace(services=[])
        if SECRET.is_on(policy):
            uses = uses._replace(certificates=[])
        if problem := self._lists.backends(self._tenant).problem(self._key.host_namespace, uses):
            self._cluster.warn(original, problem)
