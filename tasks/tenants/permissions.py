"""The rights that the settings call for, on the host and in a tenant."""

from collections.abc import Collection, Iterator

from tasks.runtime.context import Runtime
from tasks.runtime.findings import Finding
from tasks.runtime.kube import events
from tasks.runtime.objects import ENDPOINT_SLICES, INGRESSES, Resource
from tasks.runtime.settings import Settings
from tasks.runtime.system import Permission
from tasks.tenants import findings, names
from tasks.tenants.clusters.rights import may_list
from tasks.tenants.mirrors.contract import Mirror, Site
from tasks.tenants.mirrors.kinds import INGRESS, MIRRORS
from tasks.tenants.settings import Policy, TenantsSettings

_COPYING = ("get", "watch", "create", "update", "delete")
_HOLDERS = (*names.ROUTES, names.GATEWAYS)


def on_host(settings: Settings) -> list[Permission]:
    """Host names are compared across all of the host's namespaces, served or not."""
    section = settings.section(TenantsSettings)
    if section.idle:
        return []
    needed = [
        Permission(INGRESSES.group, ("ingresses",), ("list",), "cluster"),
        Permission(
            INGRESSES.group, ("ingresses",), ("get", "watch", "create", "update", "patch", "delete")
        ),
        Permission("", ("namespaces",), ("get", "create"), "cluster"),
        Permission("", ("configmaps",), ("get", "create"), "home"),
    ]
    for mirror in _switched_on(section.policies().values()):
        if mirror is not INGRESS:
            reserving = ("patch",) if isinstance(mirror, Site) else ()
            needed.append(_on(mirror.resource, "list", *_COPYING, *reserving))
    if section.reads_routes:
        plurals = tuple(resource.plural for resource in _HOLDERS)
        needed.append(Permission(names.GATEWAYS.group, plurals, ("list",), "cluster"))
    if section.check_backends:
        needed.append(Permission("", ("services", "secrets"), ("list",)))
    if section.check_endpoints:
        needed.append(_on(ENDPOINT_SLICES, "list"))
    if section.virtual_clusters:
        needed.append(Permission(names.TENANCY, (names.VIRTUAL_CLUSTERS.plural,), ("list",)))
        needed.append(Permission("", ("secrets",), ("get",), "cluster"))
    secrets = [cluster.secret for cluster in section.clusters if cluster.secret]
    at_home = {s.name for s in secrets if s.namespace in (None, settings.home_namespace)}
    elsewhere = {s.name for s in secrets if s.namespace not in (None, settings.home_namespace)}
    if at_home:
        needed.append(Permission("", ("secrets",), ("get",), "home", tuple(sorted(at_home))))
    if elsewhere:
        needed.append(Permission("", ("secrets",), ("get",), "cluster", tuple(sorted(elsewhere))))
    return needed


def in_tenant(policies: Collection[Policy]) -> list[Permission]:
    """Throughout a tenant's cluster, for any of those policies."""
    needed = [Permission("", ("namespaces",), ("get",)), events.PERMISSION]
    for mirror in _switched_on(policies):
        resource = mirror.resource
        if isinstance(mirror, Site):
            needed.append(_on(resource, "get", "list", "watch", "patch"))
            needed.append(Permission(resource.group, (f"{resource.plural}/status",), ("update",)))
        else:
            needed.append(_on(resource, "get", "list", "watch"))
    return needed


def unchecked(runtime: Runtime, settings: TenantsSettings) -> Iterator[Finding]:
    """The checks that are made only where the host allows them, and that it does not allow."""
    kube, scopes = runtime.kube, runtime.settings.scopes
    if settings.check_backends and not all(may_list(kube, ENDPOINT_SLICES, s) for s in scopes):
        yield findings.unchecked("endpoints", "a Service with no ready endpoint")
    if any(not may_list(kube, each) and kube.serves(each) for each in names.ROUTES):
        yield findings.unchecked("routes", "an Ingress that takes a host route's name")


def _switched_on(policies: Collection[Policy]) -> list[Mirror]:
    return [m for m in MIRRORS.values() if m is INGRESS or any(map(m.is_on, policies))]


def _on(resource: Resource, *verbs: str) -> Permission:
    return Permission(resource.group, (resource.plural,), verbs)
