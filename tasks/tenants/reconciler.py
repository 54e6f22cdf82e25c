"""The two passes over one Ingress: downward to its copy, and upward from it."""

import time
from contextlib import suppress

from tasks.runtime import errors
from tasks.runtime.context import Runtime
from tasks.runtime.objects import (
    INGRESSES,
    NAMESPACES,
    Object,
    annotations_of,
    is_terminating,
    name_of,
    namespace_of,
)
from tasks.runtime.outcome import Outcome, done, refused, wait
from tasks.runtime.retry import read_modify_write
from tasks.tenants import arbitration, findings, names, rules
from tasks.tenants.arbitration import Lookout
from tasks.tenants.cluster import TenantCluster
from tasks.tenants.directory import directory_of
from tasks.tenants.host import Host, lacking
from tasks.tenants.identity import Pin
from tasks.tenants.names import IngressKey
from tasks.tenants.rules import Refusal
from tasks.tenants.state import State
from tasks.tenants.tenant import Tenant

# After this many failed passes, an older rival's reservation is taken to be abandoned.
_PATIENCE = 3


def delete_if_gone(
    host: Host, cluster: TenantCluster, pin: Pin, key: IngressKey, copy: Object
) -> bool:
    """Delete a copy if its original is gone from the pinned cluster, by live reads alone.

    UIDs are never reused and a copy never changes its original, so a stalled worker's answer stays
    right. The cluster's identity is checked before and after the read.
    """
    pin.verify(cluster)
    if rules.is_copy_of(cluster.ingress(key.namespace, key.name), copy):
        return False
    pin.verify(cluster)
    return host.delete(key, copy)


class Sync:
    """Each direction reads its target first, so that a stale source cannot overwrite it."""

    def __init__(
        self, runtime: Runtime, tenant: Tenant, key: IngressKey, lookout: Lookout, failures: int
    ) -> None:
        self._tenant = tenant
        self._key = key
        self._lookout = lookout
        self._failures = failures
        self._directory = directory_of(runtime)
        self._cluster = self._directory.connect(tenant, fresh=failures > 0)
        self._host = Host(runtime)
        self._pin = Pin(runtime, tenant.name)
        self._state = State(runtime)

    def downward(self) -> Outcome:
        return read_modify_write(self._downward, on=errors.Conflict)

    def upward(self) -> Outcome:
        return read_modify_write(self._upward, on=errors.Conflict)

    def _downward(self) -> Outcome:
        key = self._key
        copy = self._host.occupant(key)
        ingress = self._cluster.ingress(key.namespace, key.name)
        if copy and not self._host.is_ours(key, copy):
            if ingress is None or arbitration.is_syncers(self._tenant, copy):
                return done("the host's Ingress is not ours")
            return self._refuse(ingress, rules.name_taken(copy))
        if copy and is_terminating(copy):
            return wait(30, "the copy is being deleted on the host")
        if copy and not rules.is_copy_of(ingress, copy):
            # Unless a watch saw the deletion, leave it to the patrol, which has a cap.
            if not self._state.was_deleted(key.tenant, annotations_of(copy).get(names.UID, "")):
                return self._stale(ingress)
            if not delete_if_gone(self._host, self._cluster, self._pin, key, copy):
                return self._stale(ingress)
            if ingress is None:
                return done("deleted the copy")
            copy = None
        return self._bring_down(ingress, copy) if ingress else done()

    def _bring_down(self, ingress: Object, copy: Object | None) -> Outcome:
        tenant = self._tenant
        cluster_uid = self._pin.verify(self._cluster)
        if refusal := rules.policy_refusal(tenant, ingress):
            return self._refuse(ingress, refusal, copy)
        if dropped := tenant.keys.dropped(annotations_of(ingress)):
            self._cluster.warn(
                ingress,
                "AnnotationsNotAllowed",
                f"These annotations are not copied to the host, and have no effect there: "
                f"{', '.join(dropped)}. Ask the host's operator to allow those that you need.",
            )
        wanted = rules.wanted_copy(tenant, ingress, copy, cluster_uid)
        if copy and rules.is_in_step(wanted, copy):
            return done()
        hosts = rules.new_hosts(ingress, copy)
        if hosts and (refusal := self._lookout.others(tenant).refusal(hosts)):
            return self._refuse(ingress, refusal, copy)
        namespace = self._host.namespace(self._key) or self._create_namespace()
        if not rules.owns_namespace(tenant.installation, self._key, namespace):
            return self._refuse(ingress, rules.namespace_taken(name_of(namespace)))
        if is_terminating(namespace):
            return wait(5, f"the host namespace {name_of(namespace)} is being deleted")
        return self._write(ingress, copy, wanted, hosts)

    def _write(
        self, ingress: Object, copy: Object | None, wanted: Object, hosts: set[str]
    ) -> Outcome:
        kube, tenant = self._host.kube, self._tenant
        verb = "updated" if copy and not rules.is_placeholder(copy) else "created"
        try:
            if hosts and self._is_contested(hosts):
                copy = arbitration.reserve(kube, wanted, copy, hosts)
                others = self._lookout.others(tenant, since=time.monotonic())
                if refusal := others.refusal(hosts):
                    return self._refuse(ingress, refusal, copy)
                arbitration.clear_rivals(kube, others, copy, patient=self._failures < _PATIENCE)
                cluster_uid = annotations_of(wanted)[names.CLUSTER_UID]
                wanted = rules.wanted_copy(tenant, ingress, copy, cluster_uid)
            written = kube.update(INGRESSES, wanted) if copy else kube.create(INGRESSES, wanted)
        except (errors.AlreadyExists, errors.NotFound) as error:
            raise errors.Conflict(str(error)) from error
        except (errors.Invalid, errors.Vetoed) as error:  # an RBAC denial is not the tenant's news
            if "NamespaceTerminating" in error.causes:
                return wait(5, "the host namespace is being deleted")
            # A placeholder stays: deleting it would start this pass again, without end.
            if copy and rules.reserved_by(copy):
                arbitration.erase(kube, copy)
            rejection = Refusal("RejectedByHost", f"The host rejected the copy: {error.detail}")
            return self._refuse(ingress, rejection)
        self._report_backends(ingress, written)
        return done(f"{verb} the copy")

    def _is_contested(self, hosts: set[str]) -> bool:
        """Also if someone has reserved the name: that worker may know of newer tenants."""
        tenants = self._directory.tenants().values()
        return (
            arbitration.is_contested(self._tenant, hosts, tenants)
            or self._directory.incomplete is not None
            or bool(self._lookout.others(self._tenant).reserved.colliding(hosts))
        )

    def _create_namespace(self) -> Object:
        wanted = rules.new_namespace(self._tenant, self._cluster.namespace(self._key.namespace))
        with suppress(errors.AlreadyExists):
            return self._host.kube.create(NAMESPACES, wanted)
        return self._host.kube.get(NAMESPACES, None, name_of(wanted))

    def _refuse(self, ingress: Object, refusal: Refusal, copy: Object | None = None) -> Outcome:
        """The last accepted copy stays as it is: a bad edit must not take a site down."""
        reserving = copy and (rules.is_placeholder(copy) or rules.reserved_by(copy))
        if copy and reserving and self._host.owns_namespace(self._key):
            arbitration.withdraw(self._host.kube, copy)
        self._cluster.warn(ingress, refusal.reason, refusal.message)
        return self._refused(refusal)

    def _refused(self, refusal: Refusal) -> Outcome:
        finding = findings.about_ingress("refused", self._key, str(refusal))
        return refused(str(refusal), reason=refusal.reason).with_findings([finding])

    def _stale(self, ingress: Object | None) -> Outcome:
        why = "The tenant no longer has the Ingress that this copy was made from."
        finding = findings.about_ingress("uid-mismatch" if ingress else "orphan", self._key, why)
        return refused(f"{why} See the next patrol.", reason="StaleCopy").with_findings([finding])

    def _report_backends(self, ingress: Object, copy: Object) -> None:
        if not self._directory.settings.check_backends:
            return
        namespace = namespace_of(copy)
        if missing := [
            (kind, name)
            for kind, name in rules.backends_of(copy["spec"])
            if not self._host.has_backend(kind, namespace, name)
        ]:
            self._cluster.warn(ingress, "BackendMissing", lacking(namespace, missing))

    def _upward(self) -> Outcome:
        key = self._key
        ingress = self._cluster.ingress(key.namespace, key.name)
        copy = self._host.occupant(key) if ingress else None
        if not (ingress and copy and self._host.is_ours(key, copy)) or rules.is_placeholder(copy):
            return done()
        if not rules.is_copy_of(ingress, copy):
            return self._stale(ingress)
        metadata = rules.metadata_up(self._tenant, ingress, copy)
        status_differs = rules.status_of(ingress) != rules.status_of(copy)
        if not (metadata or status_differs):
            return done()
        self._pin.verify(self._cluster)
        if not self._host.owns_namespace(key):
            return self._refused(rules.namespace_taken(namespace_of(copy)))
        if metadata:
            ingress = self._cluster.add_metadata(ingress, metadata)
        if status_differs:
            self._cluster.set_status(ingress, rules.status_of(copy))
        return done("updated the tenant's Ingress")
