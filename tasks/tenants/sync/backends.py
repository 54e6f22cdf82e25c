"""Whether the host can serve what a copy refers to, whoever made those objects."""

from collections import defaultdict
from collections.abc import Iterator

from tasks.runtime.kube import Kube
from tasks.runtime.values import certificates, clock, dns
from tasks.runtime.values.certificates import BadCertificate, Certificate
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.objects import (
    ENDPOINT_SLICES,
    SECRETS,
    SERVICES,
    Object,
    Resource,
    labels_of,
    name_of,
    namespace_of,
)
from tasks.tenants import names
from tasks.tenants.clusters.rights import may_list
from tasks.tenants.mirrors.contract import Uses
from tasks.tenants.mirrors.kinds import SECRET
from tasks.tenants.rules import Refusal
from tasks.tenants.settings import Policy, TenantsSettings

# A certificate is about to expire in its last quarter, and at most this long before its end.
_EXPIRY_WARNING = 14 * 86400.0

Place = tuple[str, str]  # a host namespace and a name


class Backends:
    """Keeps no key. What it is not told of, it lists, once for each namespace."""

    def __init__(self, kube: Kube, policy: Policy, settings: TenantsSettings) -> None:
        self._kube = kube
        self._policy = policy
        self._reads_secrets = settings.check_certificates or policy.copy_certificates
        self._now = clock.now()
        # From a port's number or name to its name. None for an ExternalName Service.
        self._ports: dict[Place, dict[int | str, str] | None] = {}
        self._ready: dict[Place, set[str]] = defaultdict(set)  # the names of ports that answer
        self._certificates: dict[Place, Certificate | str] = {}  # or why there is none
        self._listed: set[tuple[str, str, str]] = set()

    def learn(self, obj: Object) -> None:
        namespace = namespace_of(obj)
        if obj["kind"] == SERVICES.kind:
            self._ports[namespace, name_of(obj)] = _ports_of(obj)
        elif obj["kind"] == SECRETS.kind:
            try:
                self._certificates[namespace, name_of(obj)] = certificates.in_secret(obj)
            except BadCertificate as error:
                self._certificates[namespace, name_of(obj)] = str(error)
        elif any(_is_ready(endpoint) for endpoint in obj.get("endpoints") or ()):
            ready = self._ready[namespace, labels_of(obj).get(names.SERVICE_NAME, "")]
            ready.update(port.get("name") or "" for port in obj.get("ports") or ())

    def problem(self, namespace: str, uses: Uses) -> Refusal | None:
        missing, faults = set(), []
        for name, port in uses.services:
            if not self._has_service(namespace, name):
                missing.add(f"Service {name}")
            elif fault := self._service_fault(namespace, name, port):
                faults.append(f"Service {name} {fault}.")
        for name, hosts in uses.certificates if self._reads_secrets else ():
            if (found := self._certificate(namespace, name)) is None:
                missing.add(f"Secret {name}")
            elif fault := self._certificate_fault(found, hosts):
                faults.append(f"Secret {name} {fault}.")
        if missing:
            lack = f"The host namespace {namespace} lacks {', '.join(sorted(missing))}."
            advice = dict.fromkeys(self._advice(missing))
            return Refusal("BackendMissing", " ".join([lack, *advice, *dict.fromkeys(faults)]))
        return Refusal("BackendUnusable", " ".join(dict.fromkeys(faults))) if faults else None

    def _advice(self, missing: set[str]) -> Iterator[str]:
        for each in sorted(missing):
            if each.startswith("Service") and self._policy.endpoint_cidrs:
                yield "See that the tenant has the Service, and that it is not refused."
            elif each.startswith("Secret") and self._policy.copy_certificates:
                yield "See that the tenant has the Secret, of the type TLS and not refused."
            else:
                yield "Have that created there, or have the host's operator switch copying on."

    def _has_service(self, namespace: str, name: str) -> bool:
        if (namespace, name) not in self._ports:
            self._list(SERVICES, namespace)
        return (namespace, name) in self._ports

    def _service_fault(self, namespace: str, name: str, port: int | str) -> str:
        if (ports := self._ports[namespace, name]) is None:
            return ""
        if port not in ports:
            return f"has no port {port}: correct the one or the other"
        if ports[port] not in self._ready[namespace, name]:
            if not may_list(self._kube, ENDPOINT_SLICES, namespace):
                return ""  # the finding `unchecked` says so
            self._list(ENDPOINT_SLICES, namespace)
        if ports[port] in self._ready[namespace, name]:
            return ""
        return f"has no ready endpoint on the host for port {port}: check its pods"

    def _certificate(self, namespace: str, name: str) -> Certificate | str | None:
        """A Secret of another type is read only by its name, since it may be anything."""
        for fields in (SECRET.fields, f"metadata.name={name}"):
            if (namespace, name) not in self._certificates and dns.is_name(name):
                self._list(SECRETS, namespace, fields)
        return self._certificates.get((namespace, name))

    def _certificate_fault(self, found: Certificate | str, hosts: list[str]) -> str:
        if isinstance(found, str):
            return f"is no key pair, as {found}: replace it"
        if others := [host for host in hosts if not found.is_for(host)]:
            return f"has no certificate for {', '.join(others)}: have one issued"
        if self._now < found.not_before:
            return f"is not valid until {format_time(found.not_before)}: check the issuer's clock"
        margin = min(_EXPIRY_WARNING, (found.not_after - found.not_before) / 4)
        if self._now > found.not_after - margin:
            verb = "expired" if self._now > found.not_after else "expires"
            return f"{verb} at {format_time(found.not_after)}: renew it"
        return ""

    def _list(self, resource: Resource, namespace: str, fields: str = "") -> None:
        if (resource.kind, namespace, fields) not in self._listed:
            for obj in self._kube.list(resource, namespace, fields=fields):
                self.learn(obj)
            self._listed.add((resource.kind, namespace, fields))


def _ports_of(service: Object) -> dict[int | str, str] | None:
    if service["spec"].get("type") == "ExternalName":
        return None
    ports = service["spec"].get("ports") or ()
    return {key: p.get("name", "") for p in ports for key in (p["port"], p.get("name")) if key}


def _is_ready(endpoint: Object) -> bool:
    return (endpoint.get("conditions") or {}).get("ready") is not False
