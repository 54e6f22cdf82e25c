"""TLS Secrets. Only the key pair is copied: an annotation may hold anything, data included."""

from collections.abc import Callable

from tasks.runtime.values import certificates, dns
from tasks.runtime.values.certificates import BadCertificate, Certificate
from tasks.runtime.values.objects import SECRETS, Object
from tasks.tenants import claims
from tasks.tenants.mirrors import acme
from tasks.tenants.mirrors.contract import Backend, Need
from tasks.tenants.rules import Refusal, not_allowed
from tasks.tenants.tenant import Tenant

_KEYS = (certificates.CHAIN_KEY, certificates.PRIVATE_KEY)


class SecretMirror(Backend):
    resource = SECRETS
    setting = "copy_certificates"
    content = ("type", "data")
    fields = f"type={certificates.SECRET_TYPE}"
    confidential = True

    def is_wanted(
        self, tenant: Tenant, original: Object, copy: Object | None, needed: Callable[[Need], bool]
    ) -> bool:
        is_tls = original.get("type") == certificates.SECRET_TYPE
        return is_tls and super().is_wanted(tenant, original, copy, needed)

    def refusal(
        self, tenant: Tenant, original: Object, copy: Object | None = None
    ) -> Refusal | None:
        """Controllers choose a certificate by its names, from every namespace."""
        if copy and acme.is_issued(copy):
            return Refusal(
                "IssuedByHost",
                "The host's cert-manager writes this Secret, so yours is not copied. To have yours "
                "served, ask the host's operator to delete its Certificate and its Secret.",
            )
        try:
            certificate = certificates.in_secret(original)
        except BadCertificate as error:
            return Refusal("BadCertificate", f"The Secret is no key pair: {error}. Replace it.")
        for name in sorted(_names(certificate)):
            if not (dns.is_name(name.removeprefix("*.")) and claims.is_covered(tenant, name)):
                advice = "Use a certificate that has only names in your domains"
                return not_allowed("Domain", f"The certificate's name {name}", advice, "domains")
        return None

    def is_more_open(self, tenant: Tenant, original: Object, copy: Object) -> bool:
        return False

    def claims(self, copy: Object) -> set[str]:
        """A wildcard displaces no certificate for an exact name, so it is not claimed."""
        try:
            return {name for name in _names(certificates.in_secret(copy)) if "*" not in name}
        except BadCertificate:
            return set()

    def _content(self, tenant: Tenant, original: Object, copy: Object) -> Object:
        data = original.get("data") or {}
        return {"type": certificates.SECRET_TYPE, "data": {key: data.get(key) for key in _KEYS}}


def _names(certificate: Certificate) -> set[str]:
    """A common name that is a phrase matches no request, unless a proxy splits it at a comma."""
    common = (name for name in certificate.common_names if " " not in name.strip() or "," in name)
    return {*certificate.dns_names, *certificate.addresses, *common}
