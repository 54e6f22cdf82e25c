"""Compares all of one tenant's objects with the host. It writes nothing."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

import orjson

from tasks.runtime.context import Runtime
from tasks.runtime.values.objects import (
    Object,
    annotations_of,
    is_terminating,
    name_of,
    namespace_of,
    uid_of,
)
from tasks.tenants import claims, exposure, findings, names, rules
from tasks.tenants.clusters.cluster import TenantError
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.clusters.host import Host
from tasks.tenants.clusters.identity import Pin
from tasks.tenants.differences import KINDS, Difference, Kind, Maker
from tasks.tenants.mirrors import acme
from tasks.tenants.mirrors.contract import Mirror, Need, Site, Uses
from tasks.tenants.mirrors.kinds import HTTP_ROUTE, INGRESS, MIRRORS, SECRET, SITES
from tasks.tenants.names import Key
from tasks.tenants.patrols import drift
from tasks.tenants.rules import Refusal
from tasks.tenants.sync import issuers
from tasks.tenants.sync.arbitration import Others
from tasks.tenants.sync.backends import Backends
from tasks.tenants.sync.withholding import read_exposure
from tasks.tenants.tenant import Tenant

_NO_COPY: tuple[bytes, Maker] = (b"", "kubetend")


class Survey:
    """One run. A dry one records no pin, and also looks at what no patrol would change."""

    def __init__(self, runtime: Runtime, tenant: Tenant, *, dry_run: bool) -> None:
        directory = directory_of(runtime)
        self._runtime = runtime
        self._settings = directory.settings
        self._deadline = time.monotonic() + self._settings.deadline
        self._tenant = tenant
        self._dry_run = dry_run
        self._checks_sharing = dry_run or any(
            claims.could_share(tenant, other) for other in directory.tenants().values()
        )
        self._host = Host(runtime)
        self._pin = Pin(runtime, tenant.name)
        self._cluster_uid = ""
        self._namespace_refusals: dict[str, Refusal | None] = {}
        self._needs: dict[str, set[Need]] = defaultdict(set)  # by the tenant's namespace
        self._backends = Backends(self._host.kube, tenant.policy, self._settings)
        self._exposure: exposure.Exposure | None = None
        self._has_gaps = False  # a site with restrictions is not copied as it is
        self._sites: list[tuple[Key, str, Uses, Maker]] = []
        self._room = 0  # what the quota leaves for the kind at hand
        self.cluster = directory.connect(tenant, fresh=True)
        self.differences: list[Difference] = []
        self.ingresses = 0
        self.copied: dict[str, int] = {}

    def verify(self) -> None:
        self._cluster_uid = self._pin.verify(self.cluster, record=not self._dry_run)

    def run(self, once_copied: Collection[str] = MIRRORS) -> None:
        """Raises unless all lists were complete, and the tenant was the pinned one throughout.

        `once_copied` are the kinds that may have left copies when they were switched off.
        """
        self.verify()
        self._tenant = self._host.with_classes(self._tenant)
        if not self._checks_sharing:
            self._checks_sharing = Others.read(
                self._runtime, self._tenant, copies=False
            ).within_reach
        self._survey_kinds(SITES, once_copied)
        if self._has_gaps:  # then each site depends on the others, so they are judged again
            self._exposure = read_exposure(self._host, self._tenant, self.cluster)
            self.differences, self.ingresses, self.copied, self._sites = [], 0, {}, []
            self._needs.clear()
            self._survey_kinds(SITES, once_copied)
        self._survey_kinds([m for m in MIRRORS.values() if m not in SITES], once_copied)
        self.verify()
        self._examine_backends()
        self._examine_ignored()
        self.differences.sort(key=lambda difference: difference.key)

    def check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise TenantError(
                f"Tenant {self._tenant.name}: the patrol passed its deadline of "
                f"{self._settings.deadline:g} s. Check the tenant, or raise `tenants.deadline`."
            )

    def counts(self) -> dict[str, int]:
        found = Counter(difference.kind for difference in self.differences)
        totals = {"ingresses": self.ingresses, "copies": self.copied.get(INGRESS.kind, 0)}
        return totals | {kind: found[kind] for kind in KINDS}

    @cached_property
    def _others(self) -> Others:
        """Read only when needed, so that a quiet patrol's cost does not grow with other tenants."""
        return Others.read(self._runtime, self._tenant)

    @cached_property
    def _copied_secrets(self) -> set[Key | None]:
        found = self._host.labelled(SECRET, self._tenant.name, whole=False)
        return {rules.origin_of(each) for each in found if not acme.is_issued(each)}

    def _survey_kinds(self, mirrors: Iterable[Mirror], once_copied: Collection[str]) -> None:
        for mirror in mirrors:
            if not mirror.is_on(self._tenant.policy):
                if mirror.kind in once_copied:
                    self._abandoned(mirror, f"`{mirror.setting}` is not set")
            elif self.cluster.serves(mirror.resource):
                self._survey(mirror)
            else:
                self._abandoned(mirror, "the tenant lacks its CRD")

    def _survey(self, mirror: Mirror) -> None:
        tenant = self._tenant
        # The host comes first: then a copy that was made meanwhile cannot look like an orphan.
        unmatched = self._read_copies(mirror)
        self._room = tenant.policy.max_objects - self.copied[mirror.kind]
        for page in self.cluster.pages(mirror.resource, mirror.fields):
            self.check_deadline()
            for original in page:
                key = Key(tenant.name, namespace_of(original), name_of(original), mirror.kind)
                packed, maker = unmatched.pop(key, _NO_COPY)
                known, in_scope = len(self.differences), self._host.serves(key.host_namespace)
                if packed or in_scope:
                    self.ingresses += mirror is INGRESS
                    copy = orjson.loads(packed) if packed else None
                    self._examine(mirror, key, original, copy, maker)
                if isinstance(mirror, Site) and (len(self.differences) > known or not in_scope):
                    held = orjson.loads(packed) if packed else None
                    self._has_gaps |= bool(exposure.gaps_of(tenant, mirror, key, original, held))
        for key, (packed, maker) in unmatched.items():
            self._stale(mirror, key, None, orjson.loads(packed), maker)

    def _read_copies(self, mirror: Mirror) -> dict[Key, tuple[bytes, Maker]]:
        """Held as JSON, which is small and which the garbage collector need not walk."""
        tenant = self._tenant
        copies: dict[Key, tuple[bytes, Maker]] = {}
        for obj in self._host.labelled(mirror, tenant.name):
            self.check_deadline()
            if origin := rules.own_origin(tenant.installation, obj):
                copies[origin] = _packed(obj), "kubetend"
            else:
                self._add(
                    "stray",
                    Key(tenant.name, namespace_of(obj), name_of(obj), mirror.kind),
                    "This host object has the tenant's label, but not a copy's marks and place. "
                    "It is left alone: delete it if it is not wanted.",
                )
        self.copied[mirror.kind] = len(copies)
        for obj in self._others.syncers if self._dry_run and mirror is INGRESS else ():
            if (origin := rules.origin_of(obj)) and self._host.serves(namespace_of(obj)):
                copies[origin] = _packed(obj), "virtualcluster"
        return copies

    def _abandoned(self, mirror: Mirror, why: str) -> None:
        for obj in self._host.search(mirror, self._tenant.name):
            self.copied[mirror.kind] = self.copied.get(mirror.kind, 0) + 1
            key = Key(self._tenant.name, namespace_of(obj), name_of(obj), mirror.kind)
            self._add("stray", key, f"This copy is no longer kept in step, since {why}.")

    def _examine(
        self, mirror: Mirror, key: Key, original: Object, copy: Object | None, maker: Maker
    ) -> None:
        needed = self._needs[key.namespace].__contains__
        wanted = mirror.is_wanted(self._tenant, original, copy, needed)
        if copy and not (wanted and rules.is_copy_of(original, copy)):
            self._stale(mirror, key, original, copy, maker)
        elif not wanted:
            self._examine_notice(mirror, key, original, None)
        elif copy is None or rules.is_placeholder(copy):
            self._examine_missing(mirror, key, original, copy)
        else:
            if maker == "kubetend":
                self._examine_downward(mirror, key, original, copy)
            else:
                theirs = INGRESS.as_syncer_wants(self._tenant, original, copy)
                self._add_drift(key, drift.downward(mirror, theirs, copy), maker)
            self._note_serving(mirror, key, original, copy, maker)

    def _note_serving(
        self, mirror: Mirror, key: Key, original: Object, copy: Object, maker: Maker
    ) -> None:
        if isinstance(mirror, Site):
            self._add_drift(key, drift.upward(mirror, self._tenant, original, copy), maker)
            uses = mirror.uses(copy["spec"])
            self._sites.append((key, uid_of(original), uses, maker))
            needs = uses.needs()
        else:
            self._backends.learn(copy)
            needs = mirror.needs(copy)
        if maker == "kubetend":
            self._needs[key.namespace] |= needs

    def _examine_missing(
        self, mirror: Mirror, key: Key, original: Object, held: Object | None
    ) -> None:
        self.check_deadline()
        tenant = self._tenant
        if isinstance(mirror, Site):
            occupant = self._others.nearby.get((mirror.kind, key.host_namespace, key.name))
        else:
            occupant = self._host.occupant(key)
        if occupant and rules.is_syncers(tenant, occupant):
            return
        refusal = mirror.refusal(tenant, original, held)
        if occupant and not self._host.is_ours(key, occupant):
            refusal = rules.name_taken(occupant)
            if mirror.exposes(tenant, original, occupant):
                self._add("exposed", key, findings.MORE_OPEN)
        elif not refusal:
            wanted = mirror.wanted(tenant, original, None, self._cluster_uid)
            refusal = self._obstacle(mirror, key, wanted, None)
        if not (refusal or held or self._room > 0):
            refusal = rules.over_quota(tenant, mirror.resource.kind)
        if refusal:
            self._refused(mirror, key, original, held, refusal)
        else:
            self._room -= held is None
            self._add("missing", key, "The host has no copy.")

    def _examine_downward(self, mirror: Mirror, key: Key, original: Object, copy: Object) -> None:
        tenant = self._tenant
        if not (refusal := mirror.refusal(tenant, original, copy)):
            wanted, withheld = self._wanted(mirror, key, original, copy)
            in_step = mirror.is_in_step(wanted, copy)
            if not (in_step or (refusal := self._obstacle(mirror, key, wanted, copy))):
                self._add_drift(key, drift.downward(mirror, wanted, copy), "kubetend")
            if withheld and not refusal:
                self._refused(mirror, key, original, copy, withheld)
            elif in_step and names.REFUSED in annotations_of(original):
                self._examine_notice(mirror, key, original, copy)
        if refusal:
            self._refused(mirror, key, original, copy, refusal)
        elif omission := mirror.omission(tenant, original, copy):
            self._add("dropped", key, omission.message)
        if self._checks_sharing:
            for claim, holder in self._others.holders(key, mirror.claims(copy)):
                what = "has a backend named" if claims.is_joined(claim) else "serves"
                shared = f"On the host, {holder} also {what} {claims.shown(claim)}."
                self._add("shared-host", key, f"{shared} Remove one of the two.")

    def _wanted(
        self, mirror: Mirror, key: Key, original: Object, copy: Object
    ) -> tuple[Object, Refusal | None]:
        """The copy as a pass would make it, and why it leaves paths out."""
        secrets = issuers.secrets_to_issue(self._tenant, key, original)
        if secrets and not self._copied_secrets.isdisjoint(secrets):
            original = acme.without_issuer(original)
        wanted = mirror.wanted(self._tenant, original, copy, self._cluster_uid)
        if not (self._exposure and isinstance(mirror, Site)):
            return wanted, None
        withheld = self._exposure.withheld_from(mirror, original, wanted)
        return mirror.without(wanted, withheld), exposure.refusal(withheld)

    def _examine_notice(
        self, mirror: Mirror, key: Key, original: Object, copy: Object | None
    ) -> None:
        if isinstance(mirror, Site) and not mirror.is_told(self._tenant, original, None, copy):
            self._add("metadata", key, "The original shows a refusal or a status that is past.")

    def _obstacle(
        self, mirror: Mirror, key: Key, wanted: Object, copy: Object | None
    ) -> Refusal | None:
        claimed = mirror.new_claims(wanted, copy)
        if claimed and (refusal := self._others.refusal(key, claimed)):
            return refusal
        if key.namespace not in self._namespace_refusals:
            found = self._host.namespace(key)
            self._namespace_refusals[key.namespace] = (
                rules.namespace_taken(name_of(found))
                if found and not rules.owns_namespace(self._tenant.installation, key, found)
                else None
            )
        return self._namespace_refusals[key.namespace]

    def _add_drift(self, key: Key, found: Iterable[drift.Drift], maker: Maker) -> None:
        for kind, message, fields in found:
            self._add(kind, key, message, fields, maker)

    def _examine_backends(self) -> None:
        for key, uid, uses, maker in self._sites if self._settings.check_backends else ():
            self.check_deadline()
            if problem := self._backends.problem(key.host_namespace, uses):
                self.differences.append(
                    Difference("backend", key, str(problem), [], maker, cause=problem, uid=uid)
                )

    def _examine_ignored(self) -> None:
        if not HTTP_ROUTE.is_on(self._tenant.policy) and (
            route := self.cluster.any_visible(names.HTTP_ROUTES)
        ):
            key = Key(self._tenant.name, namespace_of(route), name_of(route), HTTP_ROUTE.kind)
            self._add(
                "ignored", key, "No HTTPRoute of this tenant is copied: it has no `gateways`."
            )

    def _stale(
        self, mirror: Mirror, key: Key, original: Object | None, copy: Object, maker: Maker
    ) -> None:
        if maker == "kubetend":  # until it is deleted, it serves
            self._needs[key.namespace] |= mirror.needs(copy)
        if original and maker == "kubetend" and mirror.exposes(self._tenant, original, copy):
            self._add("exposed", key, findings.MORE_OPEN)
        kind, message = findings.why_stale(key, original, copy)
        if is_terminating(copy):
            message += " The copy is being deleted, and waits for its finalizers."
        self.differences.append(Difference(kind, key, message, managed_by=maker, copy=copy))

    def _refused(
        self, mirror: Mirror, key: Key, original: Object, copy: Object | None, refusal: Refusal
    ) -> None:
        told = not isinstance(mirror, Site) or mirror.is_told(self._tenant, original, refusal, copy)
        needs_pass = not told or bool(copy and rules.is_reserving(copy))
        exposed = copy is not None and self._is_exposed(mirror, original, copy, refusal)
        for kind, message in findings.of_refusal(refusal, copy, exposed=exposed):
            self.differences.append(
                Difference(kind, key, message, cause=refusal, needs_pass=needs_pass)
            )

    def _is_exposed(self, mirror: Mirror, original: Object, copy: Object, why: Refusal) -> bool:
        if why.reason != rules.PATH_WITHHELD and mirror.exposes(self._tenant, original, copy):
            return True
        if not (self._exposure and isinstance(mirror, Site)):
            return False
        return bool(self._exposure.withheld(mirror.served_paths(self._tenant, copy)))

    def _add(
        self,
        kind: Kind,
        key: Key,
        message: str,
        fields: Iterable[Object] = (),
        maker: Maker = "kubetend",
    ) -> None:
        self.differences.append(Difference(kind, key, message, list(fields), maker))


def _packed(obj: Object) -> bytes:
    obj["metadata"].pop("managedFields", None)
    return bytes(memoryview(orjson.dumps(obj)))  # orjson leaves spare room behind its output
