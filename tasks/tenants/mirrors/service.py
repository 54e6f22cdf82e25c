"""Services, which become plain ClusterIP Services with no selector, and their EndpointSlices."""

from ipaddress import ip_address

from tasks.runtime.values.objects import (
    ENDPOINT_SLICES,
    SERVICES,
    Object,
    annotations_of,
    labels_of,
)
from tasks.tenants import names, rules
from tasks.tenants.mirrors.contract import Backend, Need
from tasks.tenants.rules import Refusal
from tasks.tenants.tenant import Tenant

_PORT_FIELDS = ("name", "protocol", "appProtocol", "port", "targetPort")
_SET_BY_HOST = (
    "clusterIP",
    "clusterIPs",
    "ipFamilies",
    "ipFamilyPolicy",
    "internalTrafficPolicy",
    "sessionAffinity",
)
_MANAGED_BY = "endpointslice.kubernetes.io/managed-by"
_MOST_NAMED = 5


class ServiceMirror(Backend):
    resource = SERVICES
    setting = "endpoint_cidrs"

    def needs(self, copy: Object) -> set[Need]:
        return {("endpointslice", copy["metadata"]["name"])}

    def refusal(
        self, tenant: Tenant, original: Object, copy: Object | None = None
    ) -> Refusal | None:
        if original["spec"].get("type") == "ExternalName":
            return Refusal(
                "ExternalNameNotAllowed",
                "A Service of type ExternalName is not copied to the host. Use one with endpoints.",
            )
        return rules.annotations_refusal(tenant.keys, original)

    def omission(
        self, tenant: Tenant, original: Object, copy: Object | None = None
    ) -> Refusal | None:
        return rules.dropped_annotations(tenant.keys, original)

    def _metadata(
        self, tenant: Tenant, original: Object, copy: Object
    ) -> tuple[dict[str, str], dict[str, str]]:
        annotations = tenant.keys.annotations_down(annotations_of(original), annotations_of(copy))
        return dict(labels_of(copy)), annotations

    def _content(self, tenant: Tenant, original: Object, copy: Object) -> Object:
        held = copy.get("spec") or {}
        spec = {"type": "ClusterIP", **{key: held[key] for key in _SET_BY_HOST if key in held}}
        if ports := original["spec"].get("ports"):
            spec["ports"] = [{key: p[key] for key in _PORT_FIELDS if key in p} for p in ports]
        return {"spec": spec}


class EndpointSliceMirror(Backend):
    """Wanted only while the host's Service is a copy too, so that no other gains endpoints."""

    resource = ENDPOINT_SLICES
    setting = "endpoint_cidrs"
    content = ("addressType", "ports", "endpoints")

    def need(self, obj: Object) -> Need:
        return self.kind, labels_of(obj).get(names.SERVICE_NAME, "")

    def refusal(
        self, tenant: Tenant, original: Object, copy: Object | None = None
    ) -> Refusal | None:
        if original.get("addressType") in ("IPv4", "IPv6"):
            return None
        return Refusal(
            "AddressTypeNotAllowed",
            "Only EndpointSlices of IPv4 or IPv6 addresses are copied to the host. Use those.",
        )

    def omission(
        self, tenant: Tenant, original: Object, copy: Object | None = None
    ) -> Refusal | None:
        addresses = (a for each in original.get("endpoints") or () for a in each["addresses"])
        if not (outside := sorted(a for a in addresses if not _is_inside(tenant, a))):
            return None
        more = ", and more" if outside[_MOST_NAMED:] else ""
        return Refusal(
            "EndpointsNotAllowed",
            f"These addresses lie outside {', '.join(tenant.policy.endpoint_cidrs)}, and get no "
            f"requests from the host: {', '.join(outside[:_MOST_NAMED])}{more}. If they are your "
            "pods', ask the host's operator to change the tenant's `endpoint_cidrs`.",
        )

    def _metadata(
        self, tenant: Tenant, original: Object, copy: Object
    ) -> tuple[dict[str, str], dict[str, str]]:
        labels, annotations = super()._metadata(tenant, original, copy)
        labels.update({names.SERVICE_NAME: self.need(original)[1], _MANAGED_BY: "kubetend.io"})
        return labels, annotations

    def _content(self, tenant: Tenant, original: Object, copy: Object) -> Object:
        """Node names, zones, hints and `targetRef` mean nothing on the host."""
        endpoints = [
            {"addresses": inside, "conditions": each.get("conditions") or {}}
            for each in original.get("endpoints") or ()
            if (inside := [a for a in each["addresses"] if _is_inside(tenant, a)])
        ]
        return {
            "addressType": original["addressType"],
            "ports": original.get("ports") or None,
            "endpoints": endpoints or None,
        }

    def has_content(self, wanted: Object, copy: Object) -> bool:
        """An empty list comes back from the server as null, or as it was sent."""
        return all(wanted[part] == (copy.get(part) or None) for part in self.content)


def _is_inside(tenant: Tenant, text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    # Whatever the ranges say: these are the host's own, or an IPv4 address in disguise.
    if address.is_loopback or address.is_link_local or address.is_unspecified or "%" in text:
        return False
    if getattr(address, "ipv4_mapped", None):
        return False
    return any(address in network for network in tenant.networks)
