"""The rights that the settings call for, on the host and in a tenant."""

from collections.abc import Collection, Iterator

from tasks.runtime.context import Runtime
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.kube import events
from tasks.runtime.settings import Settings
from tasks.runtime.system import Permission
from tasks.runtime.values.objects import ENDPOINT_SLICES, INGRESSES, Resource
from tasks.tenants import names
from tasks.tenants.clusters.rights import may_list
from tasks.tenants.mirrors.contract import Mirror, Site
from tasks.tenants.mirrors.kinds import INGRESS, MIRRORS
from tasks.tenants.settings import Policy, TenantsSettings

_COPYING = ("get", "watch", "create", "update", "delete")
_HOLDERS = tuple(resource.plural for resource in (*names.ROUTES, names.GATEWAYS))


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
        Permission(INGRESSES.group, (names.INGRESS_CLASSES.plural,), ("list", "watch"), "cluster"),
        Permission("", ("namespaces",), ("get", "create"), "cluster"),
        Permission("", ("configmaps",), ("get", "create"), "home"),
        Permission(names.GATEWAYS.group, _HOLDERS, ("list",), "cluster"),
    ]
    for mirror in _switched_on(section.policies().values()):
        if mirror is not INGRESS:
            reserving = ("patch",) if isinstance(mirror, Site) else ()
            needed.append(_on(mirror.resource, "list", *_COPYING, *reserving))
    if section.check_backends:
        needed.append(Permission("", ("services",), ("list",)))
    if section.check_certificates:
        needed.append(Permission("", ("secrets",), ("list",)))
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


def unchecked(runtime: Runtime, settings: TenantsSettings) -> Iterator[NotChecked]:
    """The checks that are made only where the host allows them, and that it does not allow."""
    kube, scopes = runtime.kube, runtime.settings.scopes

    def gap(what: str, missed: str, grant: str) -> NotChecked:
        action = f"{grant}. For the fleet, apply `kubetend rbac` or the chart again."
        return NotChecked("tenants", f"The host's {what}", f"{missed} would be missed.", action)

    if settings.check_backends and not all(may_list(kube, ENDPOINT_SLICES, s) for s in scopes):
        yield gap("endpoints", "A Service with none ready", "Allow listing EndpointSlices")
    copying = all(policy.copy_certificates for policy in settings.policies().values())
    if settings.check_backends and not (settings.check_certificates or copying):
        yield gap("certificates", "A missing or expiring one", "Set `tenants.check_certificates`")
    if any(not may_list(kube, each) and kube.serves(each) for each in names.ROUTES):
        yield gap("routes", "An Ingress that takes a route's name", "Allow listing routes")


def _switched_on(policies: Collection[Policy]) -> list[Mirror]:
    return [m for m in MIRRORS.values() if m is INGRESS or any(map(m.is_on, policies))]


def _on(resource: Resource, *verbs: str) -> Permission:
    return Permission(resource.group, (resource.plural,), verbs)
