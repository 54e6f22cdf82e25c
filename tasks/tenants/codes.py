"""The kinds of finding about tenants. A difference's kind is its code, and so is a bad health."""

from tasks.runtime.findings.finding import Codes

CODES = Codes("tenants")
_add = CODES.add

_DRY_RUN = "run `kubetend tenants patrol --dry-run`."
_REPAIRING = "A running fleet repairs it. If it lasts, see `kubetend status`."
_DELETING = "Patrols delete the copy. If it lasts, check the copy's finalizers on the host."

FAILING = _add(
    "failing",
    "error",
    "The tenant cannot be read, so nothing of it is synced.",
    f"Check its API server and kubeconfig; the fleet keeps trying. To try from here, {_DRY_RUN}",
)
STOPPED = _add(
    "stopped",
    "error",
    "The tenant's kubeconfig leads to another cluster than before.",
    f"Correct its kubeconfig, or repin it. To see which cluster answers, {_DRY_RUN}",
)
CAPPED = _add(
    "capped",
    "error",
    "A patrol found more stale copies than it may delete.",
    f"Make sure that the tenant has not lost objects by accident: {_DRY_RUN}",
)
DEPARTED = _add("departed", "warning", "A former tenant's copies are still on the host.")
NOT_PATROLLED = _add(
    "not-patrolled",
    "warning",
    "The tenant has no result, or one older than three intervals.",
    "See `kubetend status` for a backlog or a lack of workers.",
)
NOT_REPAIRED = _add(
    "not-repaired", "error", "A repair that `tenants patrol` asked for failed.", _REPAIRING
)
CONTESTED = _add(
    "contested",
    "warning",
    "Another writer keeps changing a copy's keys or a Secret.",
    "Find the writer in metadata.managedFields. List a key of its own in `opaque_prefixes`.",
)
UNCHECKED = _add("unchecked", "info", "A check is left out, for want of a permission.")

_add("missing", "info", "The host has no copy of an object.", _REPAIRING)
_add("spec", "info", "A copy's spec differs.", _REPAIRING)
_add("metadata", "info", "A copy's labels or annotations differ.", _REPAIRING)
_add("status", "info", "The tenant lacks a copy's status.", _REPAIRING)
_add("transparent", "info", "The tenant lacks a copy's transparent keys.", _REPAIRING)
_add("orphan", "info", "A copy's original is gone, or nothing needs it.", _DELETING)
_add("uid-mismatch", "info", "A copy's original was made again.", _DELETING)
_add(
    "refused",
    "warning",
    "The policy, the host or another owner forbids a copy.",
    "Have the tenant correct the object, or change what on the host forbids it.",
)
_add(
    "exposed",
    "error",
    "A copy is served more openly than asked.",
    "The fleet withholds its own copies. If this lasts, delete the object on the host.",
)
_add(
    "withheld",
    "error",
    "Paths are out of service, as they would be too open.",
    "Resolve the refusal of the site that restricts them. They then return by themselves.",
)
_add(
    "backend",
    "warning",
    "A copy's Service, port, endpoints or certificate is amiss.",
    "Correct it where it is made. `endpoint_cidrs` and `copy_certificates` copy the tenant's.",
)
_add(
    "shared-host",
    "error",
    "Another owner has a copy's host name or backend name.",
    "Delete the later of the two on the host. A tenant's copy is then refused.",
)
_add(
    "stray",
    "warning",
    "A host object has our label, but is not kept in step.",
    "Delete it, remove its kubetend.io labels, or switch its kind on again.",
)
_add(
    "dropped",
    "warning",
    "A copy lacks annotations or endpoints that are not allowed.",
    "Allow them in the tenant's policy, have them removed, or list them in `opaque_prefixes`.",
)
_add(
    "ignored",
    "info",
    "The tenant has HTTPRoutes, and none is copied.",
    "If the host should serve them, set the tenant's `gateways`.",
)
