"""The host cluster, as the tenants system reads it and deletes from it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tasks.runtime.context import Runtime
from tasks.runtime.errors import NotFound
from tasks.runtime.values.objects import NAMESPACES, Object, is_terminating
from tasks.tenants import names, rules
from tasks.tenants.clusters.rights import may_list
from tasks.tenants.controllers import HostClasses
from tasks.tenants.mirrors.contract import Mirror, Need
from tasks.tenants.mirrors.kinds import ENDPOINT_SLICE, INGRESS, MIRRORS, SERVICE, SITES
from tasks.tenants.names import Key
from tasks.tenants.settings import TenantsSettings
from tasks.tenants.tenant import Tenant


class Host:
    def __init__(self, runtime: Runtime) -> None:
        self.kube = runtime.kube
        self.serves = runtime.settings.serves
        self.installation = runtime.settings.section(TenantsSettings).installation
        self.unreadable: set[str] = set()  # the resources that a search was not allowed to list
        self._scopes = runtime.settings.scopes

    def with_classes(self, tenant: Tenant) -> Tenant:
        return replace(tenant, host_classes=HostClasses.of(self.kube.list(names.INGRESS_CLASSES)))

    def occupant(self, key: Key) -> Object | None:
        """Whatever lies where this object's copy belongs."""
        return self.kube.find(MIRRORS[key.kind].resource, key.host_namespace, key.name)

    def is_ours(self, key: Key, occupant: Object) -> bool:
        return rules.own_origin(self.installation, occupant) == key

    def namespace(self, key: Key) -> Object | None:
        return self.kube.find(NAMESPACES, None, key.host_namespace)

    def owns_namespace(self, key: Key) -> bool:
        namespace = self.namespace(key)
        return namespace is not None and rules.owns_namespace(self.installation, key, namespace)

    def labelled(self, mirror: Mirror, tenant: str, *, whole: bool = True) -> Iterator[Object]:
        """The objects that bear a tenant's label. `rules.own_origin` says which are copies."""
        return self._list(mirror, self._owned_by(tenant), whole=whole)

    def search(self, mirror: Mirror, tenant: str | None = None) -> Iterator[Object]:
        """The metadata of a kind's copies, which may date from when other settings held."""
        labels = self._owned_by(tenant) if tenant else f"{names.INSTALLATION}={self.installation}"
        resource = mirror.resource
        if not (resource.version or self.kube.serves(resource)):
            return
        if mirror is INGRESS or all(may_list(self.kube, resource, each) for each in self._scopes):
            found = self._list(mirror, labels, whole=False)
            yield from (obj for obj in found if rules.own_origin(self.installation, obj))
        else:
            self.unreadable.add(resource.plural)

    def search_all(self, tenant: str | None = None) -> Iterator[Object]:
        return (obj for mirror in MIRRORS.values() for obj in self.search(mirror, tenant))

    def copies_by_tenant(self) -> dict[str, list[Key]]:
        """Sites come before their backends."""
        found = defaultdict(list)
        for obj in self.search_all():
            if origin := rules.origin_of(obj):
                found[origin.tenant].append(origin)
        return dict(found)

    def beside(self, mirror: Mirror, key: Key) -> Iterator[Object]:
        """The copies of a kind in that key's namespace."""
        found = self.kube.list(
            mirror.resource, key.host_namespace, labels=self._owned_by(key.tenant)
        )
        return (copy for copy in found if rules.own_origin(self.installation, copy))

    def needs(self, tenant: Tenant, key: Key) -> set[Need]:
        """What the copied sites in that key's namespace refer to."""
        sites = (site for site in SITES if site.is_on(tenant.policy))
        return {need for s in sites for copy in self.beside(s, key) for need in s.needs(copy)}

    def has_service(self, key: Key, name: str) -> bool:
        """Whether the Service of that name, beside this key's copy, is a copy too."""
        service = Key(key.tenant, key.namespace, name, SERVICE.kind)
        occupant = self.occupant(service)
        return occupant is not None and self.is_ours(service, occupant)

    def slices_of(self, service: Key) -> Iterator[Object]:
        labels = f"{self._owned_by(service.tenant)},{names.SERVICE_NAME}={service.name}"
        return self.kube.list(ENDPOINT_SLICE.resource, service.host_namespace, labels=labels)

    def delete(self, key: Key, copy: Object) -> bool:
        """Delete this very copy. False if it is already going, or not in the tenant's namespace."""
        if is_terminating(copy) or not (self.is_ours(key, copy) and self.owns_namespace(key)):
            return False
        with suppress(NotFound):
            self.kube.delete(MIRRORS[key.kind].resource, copy)
        return True

    def _owned_by(self, tenant: str) -> str:
        return f"{names.OWNER}={names.owner_label(self.installation, tenant)}"

    def _list(self, mirror: Mirror, labels: str, *, whole: bool) -> Iterator[Object]:
        for scope in self._scopes:
            pages = self.kube.pages(mirror.resource, scope, labels=labels, metadata_only=not whole)
            for page in pages:
                yield from page["items"]
