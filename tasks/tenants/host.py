"""The host cluster, as the tenants system reads it and deletes from it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from tasks.runtime import dns
from tasks.runtime.context import Runtime
from tasks.runtime.errors import NotFound
from tasks.runtime.objects import (
    INGRESSES,
    NAMESPACES,
    SECRETS,
    SERVICES,
    Object,
    is_terminating,
    name_of,
    namespace_of,
)
from tasks.tenants import names, rules
from tasks.tenants.names import IngressKey
from tasks.tenants.settings import TenantsSettings

_BACKENDS = {"Service": SERVICES, "Secret": SECRETS}


class Host:
    def __init__(self, runtime: Runtime) -> None:
        self.kube = runtime.kube
        self.serves = runtime.settings.serves
        self.installation = runtime.settings.section(TenantsSettings).installation

    def occupant(self, key: IngressKey) -> Object | None:
        """Whatever Ingress lies where this one's copy belongs."""
        return self.kube.find(INGRESSES, names.host_namespace(key.tenant, key.namespace), key.name)

    def is_ours(self, key: IngressKey, occupant: Object) -> bool:
        return rules.own_origin(self.installation, occupant) == key

    def namespace(self, key: IngressKey) -> Object | None:
        return self.kube.find(NAMESPACES, None, names.host_namespace(key.tenant, key.namespace))

    def owns_namespace(self, key: IngressKey) -> bool:
        namespace = self.namespace(key)
        return namespace is not None and rules.owns_namespace(self.installation, key, namespace)

    def labelled(self, tenant: str) -> Iterator[Object]:
        """The Ingresses that bear a tenant's label. `rules.own_origin` says which are copies."""
        owner = names.owner_label(self.installation, tenant)
        for obj in self.kube.list(INGRESSES, labels=f"{names.OWNER}={owner}"):
            if self.serves(namespace_of(obj)):
                yield obj

    def copies_by_tenant(self) -> dict[str, list[IngressKey]]:
        found = defaultdict(list)
        for obj in self.kube.list(INGRESSES, labels=f"{names.INSTALLATION}={self.installation}"):
            origin = rules.own_origin(self.installation, obj)
            if origin and self.serves(namespace_of(obj)):
                found[origin.tenant].append(origin)
        return dict(found)

    def delete(self, key: IngressKey, copy: Object) -> bool:
        """Delete this very copy. False if it is already going, or not in the tenant's namespace."""
        if is_terminating(copy) or not (self.is_ours(key, copy) and self.owns_namespace(key)):
            return False
        with suppress(NotFound):
            self.kube.delete(INGRESSES, copy)
        return True

    def backend_names(self, kind: str, namespace: str, only: str = "") -> set[str]:
        """The names of a namespace's Services or Secrets. No Secret's data is sent."""
        fields = only and f"metadata.name={only}"
        pages = self.kube.pages(_BACKENDS[kind], namespace, fields=fields, metadata_only=True)
        return {name_of(item) for page in pages for item in page["items"]}

    def has_backend(self, kind: str, namespace: str, name: str) -> bool:
        return dns.is_name(name) and bool(self.backend_names(kind, namespace, name))


def lacking(namespace: str, backends: list[tuple[str, str]]) -> str:
    listed = ", ".join(f"{kind} {name}" for kind, name in sorted(backends))
    return f"The host namespace {namespace} lacks {listed}. Have that created or synced there."
