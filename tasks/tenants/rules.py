"""What holds for every kind: whose a copy is, its marks, and the refusals that kinds share."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from tasks.runtime.values import dns
from tasks.runtime.values.objects import (
    Object,
    annotations_of,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from tasks.tenants import claims, names
from tasks.tenants.claims import CATCH_ALL
from tasks.tenants.metadata import KeyRules
from tasks.tenants.names import Key
from tasks.tenants.tenant import Tenant

PATH_WITHHELD = "PathWithheld"

_PLACEHOLDER_DOMAIN = ".reserved.kubetend.invalid"
_SPECIAL_IN_PATH = re.compile(r"""[\s\x00-\x1f\x7f-\x9f"'\\;#{}]""")


@dataclass(frozen=True)
class Refusal:
    """The tenant reads `message`, so only `detail` may name other people's objects."""

    reason: str
    message: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.message} {self.detail}".rstrip()


def origin_of(obj: Object) -> Key | None:
    """The original that a host object says it copies, if it lies where that one's copy would."""
    annotations = annotations_of(obj)
    tenant, namespace = annotations.get(names.CLUSTER), annotations.get(names.NAMESPACE)
    if tenant and namespace and namespace_of(obj) == names.host_namespace(tenant, namespace):
        return Key(tenant, namespace, name_of(obj), obj["kind"].lower())
    return None


def own_origin(installation: str, obj: Object) -> Key | None:
    """Like `origin_of`, but only for a copy that this installation made."""
    origin, labels = origin_of(obj), labels_of(obj)
    if (
        origin
        and labels.get(names.INSTALLATION) == installation
        and labels.get(names.OWNER) == names.owner_label(installation, origin.tenant)
    ):
        return origin
    return None


def is_copy_of(original: Object | None, copy: Object) -> bool:
    return original is not None and annotations_of(copy).get(names.UID) == uid_of(original)


def owns_namespace(installation: str, key: Key, namespace: Object) -> bool:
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


def is_syncers(tenant: Tenant, obj: Object) -> bool:
    """Whether VirtualCluster's own syncer made this copy for the tenant."""
    origin = origin_of(obj)
    is_tenants = origin is not None and origin.tenant == tenant.name
    return is_tenants and not labels_of(obj).keys() & {names.INSTALLATION, names.OWNER}


def blank_copy(tenant: Tenant, original: Object) -> Object:
    place = tenant.host_namespace(namespace_of(original))
    return {"metadata": {"name": name_of(original), "namespace": place}}


def marks(tenant: Tenant, original: Object, cluster_uid: str) -> dict[str, str]:
    metadata = original["metadata"]
    return {
        **tenant.annotations,
        names.NAMESPACE: metadata["namespace"],
        names.UID: metadata["uid"],
        names.OWNER_REFERENCES: orjson.dumps(metadata.get("ownerReferences")).decode(),
        names.CLUSTER_UID: cluster_uid,
    }


def placeholder_host(copy: Object) -> str:
    return annotations_of(copy).get(names.UID, "") + _PLACEHOLDER_DOMAIN


def is_placeholder(copy: Object) -> bool:
    spec, host = copy.get("spec") or {}, placeholder_host(copy)
    return spec.get("rules") == [{"host": host}] or spec.get("hostnames") == [host]


def serving(copy: Object | None) -> Object | None:
    return None if copy is None or is_placeholder(copy) or withheld(copy) == "all" else copy


def withheld(copy: Object | None) -> str:
    """Whether "some" or "all" of its paths are out of service."""
    return annotations_of(copy).get(names.WITHHELD, "") if copy else ""


def reserved_by(copy: Object) -> list[str]:
    return annotations_of(copy).get(names.RESERVED_HOSTS, "").split()


def is_reserving(copy: Object) -> bool:
    return is_placeholder(copy) or bool(reserved_by(copy))


def metadata_up(tenant: Tenant, original: Object, copy: Object) -> Object:
    """The transparent labels and annotations that the original lacks."""
    changes, host, own = {}, copy["metadata"], original["metadata"]
    for part in ("labels", "annotations"):
        if keys := tenant.keys.up(host.get(part) or {}, own.get(part) or {}):
            changes[part] = keys
    return changes


def notice(refusal: Refusal | None, copy: Object | None) -> str | None:
    """What the original's annotation `kubetend.io/refused` should say."""
    if refusal is None:
        return None
    if refusal.reason == PATH_WITHHELD:
        older = ""
    elif serving(copy):
        but = ", without the paths that would answer for a restricted one" if withheld(copy) else ""
        older = f" An older version goes on being served{but}."
    else:
        older = " The older version is withheld, as it was more open." if withheld(copy) else ""
    return f"{refusal.reason}: {refusal.message}{older}"


def annotations_refusal(keys: KeyRules, original: Object) -> Refusal | None:
    if not (forbidden := keys.forbidden(annotations_of(original))):
        return None
    advice = (
        "Remove them, or ask the host's operator which annotations and values its controller "
        "obeys, and to add those to the tenant's `extra_annotations`."
    )
    if restricting := [key for key in forbidden if keys.restricts(key)]:
        return Refusal(
            "AccessAnnotationNotAllowed",
            f"These annotations restrict access, but would have no effect on the host: "
            f"{', '.join(restricting)}. So the requests that they cover are withheld. {advice}",
        )
    return Refusal(
        "RoutingAnnotationNotAllowed",
        f"These annotations change which requests go where, but would have no effect on the host: "
        f"{', '.join(forbidden)}. {advice}",
    )


def dropped_annotations(keys: KeyRules, original: Object) -> Refusal | None:
    if not (dropped := keys.dropped(annotations_of(original))):
        return None
    return Refusal(
        "AnnotationsNotAllowed",
        f"These annotations are not copied to the host, and have no effect there: "
        f"{', '.join(dropped)}. Ask the host's operator to allow those that you need.",
    )


def hosts_refusal(tenant: Tenant, hosts: Iterable[str]) -> Refusal | None:
    for host in sorted(hosts):
        # A controller pastes the name into its rules, and the host may not validate a route's.
        if not (claims.is_covered(tenant, host) and dns.is_name(host.removeprefix("*."))):
            domains = ", ".join(ending[1:] for ending in tenant.domain_endings)
            advice = f"Use a name under {domains}" if domains else "Remove it"
            return not_allowed("Domain", f"The host {host}", advice, "domains")
        if host.startswith("*") and not tenant.policy.allow_wildcards:
            return not_allowed(
                "Wildcard", f"The wildcard {host}", "Name each host", "allow_wildcards"
            )
    return None


def match_refusal(text: str) -> Refusal | None:
    """Some controllers paste a match between backticks, where one more would add any host."""
    if "`" not in text:
        return None
    return Refusal("MatchNotAllowed", "A path or a match has a backtick. Write it as %60.")


def paths_refusal(tenant: Tenant, paths: Iterable[str]) -> Refusal | None:
    """In ingress-nginx, these can end a `location` and begin other configuration."""
    for path in () if tenant.policy.allow_special_paths else paths:
        if special := _SPECIAL_IN_PATH.search(path):
            what = f"The character {special[0]!a} in a path"
            return not_allowed("Path", what, "Remove it", "allow_special_paths")
    return None


def not_allowed(kind: str, what: str, advice: str, setting: str) -> Refusal:
    return Refusal(
        f"{kind}NotAllowed",
        f"{what} is not allowed for this tenant. {advice}, "
        f"or ask the host's operator to change the tenant's `{setting}`.",
    )


def claim_taken(claim: str, holder: str) -> Refusal:
    detail = f"On the host, {holder} has it."
    if claims.is_joined(claim):
        return Refusal(
            "BackendNameTaken",
            f"The host's controller would know a backend as {claims.shown(claim)}, and that name "
            "is in use. Give the Service or the Secret another name.",
            detail,
        )
    host = claims.shown(claim)
    what = "Requests that match no host are" if host == CATCH_ALL else f"The host {host} is"
    message = f"{what} already served by another owner. Choose another host name."
    return Refusal("HostTaken", message, detail)


def namespace_taken(name: str) -> Refusal:
    return Refusal(
        "NamespaceTaken",
        f"The host namespace {name} belongs to another owner. Use another namespace.",
    )


def name_taken(occupant: Object) -> Refusal:
    return Refusal(
        "NameTaken",
        f"The host's {occupant['kind']} {namespace_of(occupant)}/{name_of(occupant)} was not made "
        "by this installation of kubetend. Use another name, or have that one removed.",
    )


def over_quota(tenant: Tenant, kind: str) -> Refusal:
    return Refusal(
        "QuotaExceeded",
        f"This tenant may have {tenant.policy.max_objects:,} copies of the kind {kind}. "
        "Delete one, or ask the host's operator to raise the tenant's `max_objects`.",
    )


def rejected_by_host(detail: str, *, confidential: bool) -> Refusal:
    """An admission rule's own words may name another tenant's object, or quote a Secret."""
    if confidential or "denied the request" in detail or "denied request" in detail:
        message = "The host rejected the copy. Ask the host's operator why."
        hint = "The host's audit log has the cause." if confidential else detail
        return Refusal("RejectedByHost", message, hint)
    return Refusal("RejectedByHost", f"The host rejected the copy: {detail}")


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
