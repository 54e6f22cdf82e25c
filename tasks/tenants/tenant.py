"""A tenant as plain values, from the settings or from a VirtualCluster."""

from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path

from tasks.runtime.values import dns
from tasks.runtime.values.objects import (
    Object,
    annotations_of,
    dig,
    is_terminating,
    name_of,
    namespace_of,
    uid_of,
)
from tasks.tenants import controllers, names
from tasks.tenants.controllers import Controller, HostClasses
from tasks.tenants.metadata import KeyRules
from tasks.tenants.settings import ClusterSettings, Policy, TenantsSettings

_SERVING_PHASES = ("Running", "Updating")


@dataclass(frozen=True)
class InSecret:
    namespace: str
    name: str
    key: str | None

    def __str__(self) -> str:
        return f"in Secret {self.namespace}/{self.name}"


@dataclass(frozen=True)
class InAnnotation:
    encoded: str = field(repr=False)

    def __str__(self) -> str:
        return f"in the annotation {names.INLINE_KUBECONFIG}"


Source = Path | InSecret | InAnnotation


@dataclass(frozen=True)
class Tenant:
    name: str
    installation: str
    policy: Policy
    kubeconfig: Source
    context: str | None = None
    # The annotations that name its VirtualCluster, if it has one.
    virtual_cluster: dict[str, str] = field(default_factory=dict)
    # Read for the passes and patrols that judge its sites.
    host_classes: HostClasses = field(default_factory=HostClasses)

    @cached_property
    def keys(self) -> KeyRules:
        """For whatever does not depend on a site's controller."""
        return self.keys_behind(controllers.SERVICES)

    def keys_behind(self, controller: Controller) -> KeyRules:
        if controller not in self._keys:
            self._keys[controller] = KeyRules(self.policy, controller)
        return self._keys[controller]

    @cached_property
    def _keys(self) -> dict[Controller, KeyRules]:
        return {}

    @cached_property
    def allowed_classes(self) -> frozenset[str]:
        """The host classes that it is limited to, if any."""
        return frozenset((*self.policy.classes, *self.policy.class_map.values()))

    @cached_property
    def owner(self) -> str:
        return names.owner_label(self.installation, self.name)

    @cached_property
    def domain_endings(self) -> tuple[str, ...]:
        short_name = self.virtual_cluster.get(names.VC_NAME, self.name)
        return tuple(
            "." + domain.format(tenant=self.name, name=short_name) for domain in self.policy.domains
        )

    @cached_property
    def networks(self) -> tuple[IPv4Network | IPv6Network, ...]:
        return tuple(map(ip_network, self.policy.endpoint_cidrs))

    @cached_property
    def namespace_prefix(self) -> str:
        """How each of its host namespaces begins. Another tenant's may begin so too."""
        return f"{self.name}-"[:57]

    @cached_property
    def annotations(self) -> dict[str, str]:
        """What marks each of its copies."""
        origin = {k: v for k, v in self.virtual_cluster.items() if k != names.VC_UID}
        return {names.CLUSTER: self.name, **origin}

    @cached_property
    def labels(self) -> dict[str, str]:
        origin = {
            key: value
            for key, value in self.virtual_cluster.items()
            if key != names.VC_UID and len(value) <= dns.LONGEST_LABEL
        }
        return {names.INSTALLATION: self.installation, names.OWNER: self.owner, **origin}

    def host_namespace(self, namespace: str) -> str:
        return names.host_namespace(self.name, namespace)


def from_settings(cluster: ClusterSettings, settings: TenantsSettings, home: str) -> Tenant:
    source: Source
    if secret := cluster.secret:
        source = InSecret(secret.namespace or home, secret.name, secret.data_key)
    else:
        source = Path(str(cluster.kubeconfig))
    policy = cluster.over(settings.defaults)
    return Tenant(cluster.name, settings.installation, policy, source, cluster.context)


def is_serving(virtual_cluster: Object) -> bool:
    phase = dig(virtual_cluster, "status", "phase")
    return phase in _SERVING_PHASES and not is_terminating(virtual_cluster)


def from_virtual_cluster(obj: Object, settings: TenantsSettings) -> Tenant:
    """Its owner may be able to edit it, so nothing in it can widen the policy."""
    key, annotations = names.cluster_key(obj), annotations_of(obj)
    source: Source
    if encoded := annotations.get(names.INLINE_KUBECONFIG):
        source = InAnnotation(encoded)
    elif secret := annotations.get(names.KUBECONFIG_SECRET):
        source = InSecret(key, secret, "value")
    else:
        source = InSecret(key, "admin-kubeconfig", "admin-kubeconfig")
    own = settings.virtual_cluster_policies.get(f"{namespace_of(obj)}/{name_of(obj)}", Policy())
    policy = own.over(settings.defaults)
    prefixes = {
        setting: [*getattr(policy, setting), *(dig(obj, "spec", spec_field) or [])]
        for setting, spec_field in (
            ("opaque_prefixes", "opaqueMetaPrefixes"),
            ("transparent_prefixes", "transparentMetaPrefixes"),
        )
    }
    origin = {
        names.VC_NAME: name_of(obj),
        names.VC_NAMESPACE: namespace_of(obj),
        names.VC_UID: uid_of(obj),
    }
    policy = policy.model_copy(update=prefixes)
    return Tenant(key, settings.installation, policy, source, virtual_cluster=origin)
