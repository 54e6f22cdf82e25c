"""What a copy should be, whose it is, and what a tenant may ask for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from tasks.runtime.objects import (
    Object,
    annotations_of,
    dig,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from tasks.tenants import hostnames, names
from tasks.tenants.hostnames import CATCH_ALL
from tasks.tenants.names import IngressKey
from tasks.tenants.tenant import Tenant

_LEGACY_CLASS = "kubernetes.io/ingress.class"
_PLACEHOLDER_DOMAIN = ".reserved.kubetend.invalid"
_NO_STATUS: Object = {"loadBalancer": {}}


@dataclass(frozen=True)
class Refusal:
    """The tenant reads `message` in an Event, so only `detail` may name other people's objects."""

    reason: str
    message: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.message} {self.detail}".rstrip()


def origin_of(obj: Object) -> IngressKey | None:
    """The Ingress that a host object says it copies, if it lies where that one's copy would."""
    annotations = annotations_of(obj)
    tenant, namespace = annotations.get(names.CLUSTER), annotations.get(names.NAMESPACE)
    if tenant and namespace and namespace_of(obj) == names.host_namespace(tenant, namespace):
        return IngressKey(tenant, namespace, name_of(obj))
    return None


def own_origin(installation: str, obj: Object) -> IngressKey | None:
    """Like `origin_of`, but only for a copy that this installation made."""
    origin, labels = origin_of(obj), labels_of(obj)
    if (
        origin
        and labels.get(names.INSTALLATION) == installation
        and labels.get(names.OWNER) == names.owner_label(installation, origin.tenant)
    ):
        return origin
    return None


def is_copy_of(ingress: Object | None, copy: Object) -> bool:
    return ingress is not None and annotations_of(copy).get(names.UID) == uid_of(ingress)


def owns_namespace(installation: str, key: IngressKey, namespace: Object) -> bool:
    """Also true of the tenant's namespaces that VirtualCluster's syncer made, unlabelled."""
    annotations = annotations_of(namespace)
    return (
        annotations.get(names.CLUSTER) == key.tenant
        and annotations.get(names.NAMESPACE) == key.namespace
        and labels_of(namespace).get(names.INSTALLATION, installation) == installation
    )


def new_namespace(tenant: Tenant, original: Object) -> Object:
    marks = {names.NAMESPACE: name_of(original), names.UID: uid_of(original)}
    return {
        "metadata": {
            "name": tenant.host_namespace(name_of(original)),
            "labels": tenant.labels,
            "annotations": {**tenant.annotations, **tenant.virtual_cluster, **marks},
        }
    }


def wanted_copy(tenant: Tenant, ingress: Object, copy: Object | None, cluster_uid: str) -> Object:
    """The tenant's spec and ordinary keys, keeping the copy's identity, status and own keys."""
    if copy is None:
        place = tenant.host_namespace(namespace_of(ingress))
        copy = {"metadata": {"name": name_of(ingress), "namespace": place}, "spec": {}}
    annotations = tenant.keys.annotations_down(annotations_of(ingress), annotations_of(copy))
    annotations.pop(names.RESERVED_HOSTS, None)
    annotations.update(_marks(tenant, ingress, cluster_uid))
    labels = tenant.keys.ordinary_down(labels_of(ingress), labels_of(copy)) | tenant.labels
    metadata = {**copy["metadata"], "labels": labels, "annotations": annotations}
    return {**copy, "metadata": metadata, "spec": _wanted_spec(ingress, copy)}


def syncers_copy(tenant: Tenant, ingress: Object, copy: Object) -> Object:
    """What a copy of VirtualCluster's syncer should be: it has no allow-list, and its own marks."""
    metadata = {
        "labels": tenant.keys.ordinary_down(labels_of(ingress), labels_of(copy)),
        "annotations": tenant.keys.ordinary_down(annotations_of(ingress), annotations_of(copy)),
    }
    return {"metadata": metadata, "spec": _wanted_spec(ingress, copy)}


def is_in_step(wanted: Object, copy: Object) -> bool:
    return (
        wanted["spec"] == copy["spec"]
        and labels_of(wanted) == labels_of(copy)
        and annotations_of(wanted) == annotations_of(copy)
    )


def placeholder_for(wanted: Object) -> Object:
    """A marked Ingress that serves nothing. It carries a reservation until the copy is due."""
    marks = {
        key: value
        for key, value in annotations_of(wanted).items()
        if key.startswith((names.TENANCY, names.CLUSTER_UID))
    }
    spec = {**wanted["spec"], "rules": [{"host": marks[names.UID] + _PLACEHOLDER_DOMAIN}]}
    return {
        "metadata": {**wanted["metadata"], "annotations": marks},
        "spec": {key: spec[key] for key in ("ingressClassName", "rules") if key in spec},
    }


def is_placeholder(copy: Object) -> bool:
    host = annotations_of(copy).get(names.UID, "") + _PLACEHOLDER_DOMAIN
    return bool(copy["spec"].get("rules") == [{"host": host}])


def reserved_by(copy: Object) -> list[str]:
    return annotations_of(copy).get(names.RESERVED_HOSTS, "").split()


def new_hosts(ingress: Object, copy: Object | None) -> set[str]:
    served = hostnames.served_by(copy["spec"]) if copy else set()
    return hostnames.served_by(ingress["spec"]) - served


def metadata_up(tenant: Tenant, ingress: Object, copy: Object) -> Object:
    """The transparent labels and annotations that the tenant's Ingress lacks."""
    changes = {
        "labels": tenant.keys.up(labels_of(copy), labels_of(ingress)),
        "annotations": tenant.keys.up(annotations_of(copy), annotations_of(ingress)),
    }
    return {part: keys for part, keys in changes.items() if keys}


def status_of(ingress: Object) -> Object:
    return ingress.get("status") or _NO_STATUS


def backends_of(spec: Object) -> set[tuple[str, str]]:
    """The kind and name of everything that the host needs beside the copy."""
    backends = [spec.get("defaultBackend")]
    for rule in spec.get("rules") or ():
        backends += [path.get("backend") for path in dig(rule, "http", "paths") or ()]
    needed = {("Service", b["service"]["name"]) for b in backends if b and b.get("service")}
    needed.update(("Secret", t["secretName"]) for t in spec.get("tls") or () if t.get("secretName"))
    return needed


def policy_refusal(tenant: Tenant, ingress: Object) -> Refusal | None:
    policy, spec = tenant.policy, ingress["spec"]
    legacy = tenant.keys.is_allowed(_LEGACY_CLASS) and annotations_of(ingress).get(_LEGACY_CLASS)
    for name in (spec.get("ingressClassName"), legacy):
        if name and name not in policy.classes:
            others = f", or use one of: {', '.join(policy.classes)}" if policy.classes else ""
            return _not_allowed("Class", f"The class {name}", f"Name none{others}", "classes")
    if spec.get("defaultBackend") and not policy.allow_default_backend:
        advice = "Use a rule with a host"
        return _not_allowed("DefaultBackend", "A default backend", advice, "allow_default_backend")
    hosts = hostnames.served_by(spec)
    if CATCH_ALL in hosts and spec.get("rules") and not policy.allow_hostless_rules:
        advice = "Give every rule a host"
        return _not_allowed("HostlessRule", "A rule with no host", advice, "allow_hostless_rules")
    for host in sorted(hosts - {CATCH_ALL}):
        if not hostnames.is_covered(tenant, host):
            domains = ", ".join(ending[1:] for ending in tenant.domain_endings)
            advice = f"Use a name under {domains}" if domains else "Remove it"
            return _not_allowed("Domain", f"The host {host}", advice, "domains")
        if host.startswith("*") and not policy.allow_wildcards:
            advice = "Name each host"
            return _not_allowed("Wildcard", f"The wildcard {host}", advice, "allow_wildcards")
    return None


def host_taken(host: str, holder: str) -> Refusal:
    what = "Requests that match no host are" if host == CATCH_ALL else f"The host {host} is"
    message = f"{what} already served by another owner's Ingress. Choose another host name."
    return Refusal("HostTaken", message, f"On the host, {holder} has it.")


def namespace_taken(name: str) -> Refusal:
    return Refusal(
        "NamespaceTaken",
        f"The host namespace {name} belongs to another owner. Use another namespace.",
    )


def name_taken(occupant: Object) -> Refusal:
    return Refusal(
        "NameTaken",
        f"The host already has an Ingress {namespace_of(occupant)}/{name_of(occupant)} that this "
        "installation of kubetend did not make. Use another name, or have that one removed.",
    )


def differences(path: str, wanted: Any, actual: Any) -> Iterator[Object]:
    """Each field that differs. None stands for an absent one."""
    if wanted == actual:
        return
    if isinstance(wanted, dict) and isinstance(actual, dict):
        for key in sorted(wanted.keys() | actual.keys()):
            step = f".{key}" if key.isalnum() else f"[{key}]"
            yield from differences(path + step, wanted.get(key), actual.get(key))
    elif isinstance(wanted, list) and isinstance(actual, list):
        for index in range(max(len(wanted), len(actual))):
            pair = (side[index] if index < len(side) else None for side in (wanted, actual))
            yield from differences(f"{path}[{index}]", *pair)
    else:
        yield {"path": path, "wanted": wanted, "actual": actual}


def _marks(tenant: Tenant, ingress: Object, cluster_uid: str) -> dict[str, str]:
    metadata = ingress["metadata"]
    return {
        **tenant.annotations,
        names.NAMESPACE: metadata["namespace"],
        names.UID: metadata["uid"],
        names.OWNER_REFERENCES: orjson.dumps(metadata.get("ownerReferences")).decode(),
        names.CLUSTER_UID: cluster_uid,
    }


def _wanted_spec(ingress: Object, copy: Object) -> Object:
    """The host fills in its default class only on creation, so an update must keep it."""
    spec: Object = ingress["spec"]
    if not spec.get("ingressClassName") and (kept := copy["spec"].get("ingressClassName")):
        return {**spec, "ingressClassName": kept}
    return spec


def _not_allowed(kind: str, what: str, advice: str, setting: str) -> Refusal:
    return Refusal(
        f"{kind}NotAllowed",
        f"{what} is not allowed for this tenant. {advice}, "
        f"or ask the host's operator to change the tenant's `{setting}`.",
    )
