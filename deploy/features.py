"""Splits the systems' permissions by the settings that call for them.

Helm cannot run Python, so the chart gets each feature's rules from here, and decides in
`templates/_features.tpl` which features are on. A test compares the result with the code's.
"""

from typing import Any

from tasks.runtime.config.loading import settings_model
from tasks.runtime.system import Permission
from workers.rbac import needs
from workers.systems import NAMES, SYSTEMS

# The least that wakes a system which idles, and so needs nothing, by default.
_AWAKE: dict[str, dict[str, Any]] = {
    "volumes": {"read_events": False},
    "gateway": {"controllers": ["example.com/edge"], "gateway_class_status": False, "audit": False},
    "tenants": {
        "clusters": [{"name": "a", "kubeconfig": "a"}],
        "check_backends": False,
        "check_endpoints": False,
    },
    "routing": {"read_pods": False},
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "volumes.read_events": {"read_events": True},
    "gateway.audit": {"audit": True},
    "gateway.audit_secrets": {"audit": True, "read_secrets": True},
    "gateway.compute": {"compute": ["example.com/edge"]},
    "gateway.compute_secrets": {"compute": ["example.com/edge"], "read_secrets": True},
    "volumes.usage.source": {"usage": {"source": "kubelet"}},
    "volumes.move.image": {"move": {"image": "kubetend"}},
    "gateway.gateway_class_status": {"gateway_class_status": True},
    "routing.read_pods": {"read_pods": True},
    "tenants.check_backends": {"check_backends": True},
    "tenants.check_certificates": {"check_certificates": True},
    "tenants.check_endpoints": {"check_endpoints": True},
    "tenants.copy_certificates": {"defaults": {"copy_certificates": True}},
    "tenants.endpoint_cidrs": {"defaults": {"endpoint_cidrs": ["192.0.2.0/24"]}},
    "tenants.gateways": {"defaults": {"gateways": ["infra/edge"]}},
    "tenants.virtual_clusters": {"virtual_clusters": True},
    "tenants.secret_at_home": {"clusters": [{"name": "a", "secret": {"name": "NAME"}}]},
    "tenants.secret_elsewhere": {
        "clusters": [{"name": "a", "secret": {"name": "NAME", "namespace": "elsewhere"}}]
    },
}


def permissions_by_feature() -> dict[str, list[Permission]]:
    model = settings_model([system.settings for system in SYSTEMS])

    def needed(sections: dict[str, Any]) -> dict[str, list[Permission]]:
        return needs(model.model_validate({"systems": NAMES, **sections}))

    features = needed(_AWAKE)
    for feature, change in _OPTIONS.items():
        system = feature.partition(".")[0]
        with_it = needed({system: _AWAKE.get(system, {}) | change})[system]
        features[feature] = [each for each in with_it if each not in features[system]]
    return dict(sorted(features.items()))
