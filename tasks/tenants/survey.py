"""Compares all of one tenant's Ingresses with the host. It writes nothing."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

import orjson

from tasks.runtime.context import Runtime
from tasks.runtime.objects import (
    Object,
    annotations_of,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
)
from tasks.tenants import hostnames, rules
from tasks.tenants.arbitration import Others, is_syncers
from tasks.tenants.cluster import TenantError
from tasks.tenants.directory import directory_of
from tasks.tenants.host import Host, lacking
from tasks.tenants.identity import Pin
from tasks.tenants.names import IngressKey
from tasks.tenants.rules import Refusal
from tasks.tenants.tenant import Tenant

Kind = Literal[
    "missing",
    "spec",
    "metadata",
    "status",
    "transparent",
    "orphan",
    "uid-mismatch",
    "refused",
    "backend",
    "shared-host",
    "stray",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
DOWNWARD_KINDS = ("missing", "spec", "metadata")
UPWARD_KINDS = ("status", "transparent")
STALE_KINDS = ("orphan", "uid-mismatch")
DRIFT_KINDS = DOWNWARD_KINDS + UPWARD_KINDS + STALE_KINDS

Maker = Literal["kubetend", "virtualcluster"]


@dataclass(slots=True)
class Difference:
    kind: Kind
    key: IngressKey
    message: str
    fields: list[Object] = field(default_factory=list)
    managed_by: Maker = "kubetend"
    # The copy to delete, or one with a reservation to withdraw.
    copy: Object | None = None
    reason: str = ""  # of a refusal

    def as_json(self) -> Object:
        return {
            "kind": self.kind,
            "namespace": self.key.namespace,
            "name": self.key.name,
            "managedBy": self.managed_by,
            "message": self.message,
            "fields": self.fields,
        }


class Survey:
    """One run. A dry one records no pin, and also looks at what no patrol would change."""

    def __init__(self, runtime: Runtime, tenant: Tenant, *, dry_run: bool) -> None:
        directory = directory_of(runtime)
        self._settings = directory.settings
        self._deadline = time.monotonic() + self._settings.deadline
        self._tenant = tenant
        self._dry_run = dry_run
        self._backends: dict[tuple[str, str], set[str]] = {}
        self._namespace_refusals: dict[str, Refusal | None] = {}
        self._cluster_uid = ""
        self.host = Host(runtime)
        self.cluster = directory.connect(tenant, fresh=True)
        self.pin = Pin(runtime, tenant.name)
        self.differences: list[Difference] = []
        self.ingresses = 0
        self.copies = 0

    def run(self) -> None:
        """Raises unless both lists were complete, and the tenant was the pinned one throughout."""
        self._cluster_uid = self.pin.verify(self.cluster, record=not self._dry_run)
        # The host comes first: then a copy that was made meanwhile cannot look like an orphan.
        unmatched = self._read_copies()
        for page in self.cluster.pages():
            for ingress in page:
                self.check_deadline()
                key = IngressKey(self._tenant.name, namespace_of(ingress), name_of(ingress))
                if self.host.serves(self._tenant.host_namespace(key.namespace)):
                    self.ingresses += 1
                    packed, maker = unmatched.pop(key, (b"null", "kubetend"))
                    self._examine(key, ingress, orjson.loads(packed), maker)
        self.pin.verify(self.cluster, record=not self._dry_run)
        for key, (packed, maker) in unmatched.items():
            copy = orjson.loads(packed)
            self._stale("orphan", key, "The tenant no longer has this Ingress.", copy, maker)
        self.differences.sort(key=lambda difference: difference.key)

    def check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise TenantError(
                f"Tenant {self._tenant.name}: the patrol passed its deadline of "
                f"{self._settings.deadline:g} s. Check the tenant, or raise `tenants.deadline`."
            )

    def counts(self) -> dict[str, int]:
        found = Counter(difference.kind for difference in self.differences)
        totals = {"ingresses": self.ingresses, "copies": self.copies}
        return totals | {kind: found[kind] for kind in KINDS}

    @cached_property
    def _others(self) -> Others:
        """Read only when needed, so that a quiet patrol's cost does not grow with other tenants."""
        return Others.read(self.host.kube, self._tenant)

    def _read_copies(self) -> dict[IngressKey, tuple[bytes, Maker]]:
        """Held as JSON, which is small and which the garbage collector need not walk."""
        tenant = self._tenant
        copies: dict[IngressKey, tuple[bytes, Maker]] = {}
        for obj in self.host.labelled(tenant.name):
            self.check_deadline()
            if origin := rules.own_origin(tenant.installation, obj):
                copies[origin] = _packed(obj), "kubetend"
            else:
                self._add(
                    "stray",
                    IngressKey(tenant.name, namespace_of(obj), name_of(obj)),
                    "This host Ingress has the tenant's label, but not a copy's marks and place. "
                    "It is left alone: delete it if it is not wanted.",
                )
        self.copies = len(copies)
        for obj in self._others.nearby.values() if self._dry_run else ():
            origin = rules.origin_of(obj)
            if origin and is_syncers(tenant, obj) and self.host.serves(namespace_of(obj)):
                copies[origin] = _packed(obj), "virtualcluster"
        return copies

    def _examine(self, key: IngressKey, ingress: Object, copy: Object | None, maker: Maker) -> None:
        if copy and not rules.is_copy_of(ingress, copy):
            message = "The copy was made from an earlier Ingress of this name."
            self._stale("uid-mismatch", key, message, copy, maker)
        elif copy is None or rules.is_placeholder(copy):
            self._examine_missing(key, ingress, copy)
        else:
            if maker == "kubetend":
                self._examine_downward(key, ingress, copy)
            else:
                self._compare(key, rules.syncers_copy(self._tenant, ingress, copy), copy, maker)
            self._examine_upward(key, ingress, copy, maker)
            self._examine_backends(key, copy, maker)

    def _examine_missing(self, key: IngressKey, ingress: Object, held: Object | None) -> None:
        tenant = self._tenant
        occupant = self._others.nearby.get((tenant.host_namespace(key.namespace), key.name))
        if occupant and is_syncers(tenant, occupant):
            return
        if refusal := (
            (rules.name_taken(occupant) if occupant else None)
            or rules.policy_refusal(tenant, ingress)
            or self._obstacle(key, ingress, None)
        ):
            self._refused(key, refusal, held)
        else:
            self._add("missing", key, "The host has no copy.")

    def _examine_downward(self, key: IngressKey, ingress: Object, copy: Object) -> None:
        refusal = rules.policy_refusal(self._tenant, ingress)
        wanted = rules.wanted_copy(self._tenant, ingress, copy, self._cluster_uid)
        if refusal or not rules.is_in_step(wanted, copy):
            if refusal := refusal or self._obstacle(key, ingress, copy):
                self._refused(key, refusal, copy if rules.reserved_by(copy) else None)
            else:
                self._compare(key, wanted, copy, "kubetend")
        if self._dry_run:
            for host, holder in self._others.served.colliding(hostnames.served_by(copy["spec"])):
                message = f"On the host, {holder} also serves {host}. Remove one of the two."
                self._add("shared-host", key, message)

    def _obstacle(self, key: IngressKey, ingress: Object, copy: Object | None) -> Refusal | None:
        hosts = rules.new_hosts(ingress, copy)
        if hosts and (refusal := self._others.refusal(hosts)):
            return refusal
        if key.namespace not in self._namespace_refusals:
            found = self.host.namespace(key)
            self._namespace_refusals[key.namespace] = (
                rules.namespace_taken(name_of(found))
                if found and not rules.owns_namespace(self._tenant.installation, key, found)
                else None
            )
        return self._namespace_refusals[key.namespace]

    def _compare(self, key: IngressKey, wanted: Object, copy: Object, maker: Maker) -> None:
        if fields := list(rules.differences("spec", wanted["spec"], copy["spec"])):
            self._add("spec", key, "The copy's spec differs.", fields, maker)
        if fields := [
            *rules.differences("metadata.labels", labels_of(wanted), labels_of(copy)),
            *rules.differences(
                "metadata.annotations", annotations_of(wanted), annotations_of(copy)
            ),
        ]:
            self._add("metadata", key, "The copy's metadata differs.", fields, maker)

    def _examine_upward(self, key: IngressKey, ingress: Object, copy: Object, maker: Maker) -> None:
        wanted, actual = rules.status_of(copy), rules.status_of(ingress)
        if wanted != actual:
            fields = rules.differences("status", wanted, actual)
            self._add("status", key, "The tenant's status differs from the copy's.", fields, maker)
        if changes := rules.metadata_up(self._tenant, ingress, copy):
            present = {part: ingress["metadata"].get(part) or {} for part in changes}
            merged = {part: present[part] | keys for part, keys in changes.items()}
            fields = rules.differences("metadata", merged, present)
            self._add("transparent", key, "The tenant lacks the host's keys.", fields, maker)

    def _examine_backends(self, key: IngressKey, copy: Object, maker: Maker) -> None:
        if not self._settings.check_backends:
            return
        namespace, missing = namespace_of(copy), []
        for kind, name in rules.backends_of(copy["spec"]):
            if (kind, namespace) not in self._backends:
                self._backends[kind, namespace] = self.host.backend_names(kind, namespace)
            if name not in self._backends[kind, namespace]:
                missing.append((kind, name))
        if missing:
            self._add("backend", key, lacking(namespace, missing), (), maker)

    def _stale(self, kind: Kind, key: IngressKey, message: str, copy: Object, maker: Maker) -> None:
        if is_terminating(copy):
            message += " The copy is being deleted, and waits for its finalizers."
        self.differences.append(Difference(kind, key, message, managed_by=maker, copy=copy))

    def _refused(self, key: IngressKey, refusal: Refusal, reserving: Object | None) -> None:
        self.differences.append(
            Difference("refused", key, str(refusal), copy=reserving, reason=refusal.reason)
        )

    def _add(
        self,
        kind: Kind,
        key: IngressKey,
        message: str,
        fields: Iterable[Object] = (),
        maker: Maker = "kubetend",
    ) -> None:
        self.differences.append(Difference(kind, key, message, list(fields), maker))


def _packed(obj: Object) -> bytes:
    obj["metadata"].pop("managedFields", None)
    return bytes(memoryview(orjson.dumps(obj)))  # orjson leaves spare room behind its output
