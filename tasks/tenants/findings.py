"""Tenants' trouble as findings. A difference's kind is its code, and so is a tenant's health."""

from functools import partial

from tasks.runtime.findings import Code, Finding
from tasks.runtime.text import plural
from tasks.tenants import names
from tasks.tenants.names import IngressKey
from tasks.tenants.survey import Kind

_code = partial(Code, "tenants")

FAILING = _code("failing", "error", "The tenant cannot be read, so nothing of it is synced.")
STOPPED = _code("stopped", "error", "The tenant's kubeconfig leads to another cluster than before.")
CAPPED = _code("capped", "error", "A patrol found more stale copies than it may delete.")
DEPARTED = _code("departed", "warning", "A former tenant's copies are still on the host.")
NOT_PATROLLED = _code(
    "not-patrolled", "warning", "The tenant has no result, or one older than three intervals."
)

_REPAIRING = "The fleet is repairing it. If it lasts, see `kubetend status`."
_DELETING = "Patrols delete the copy. If it lasts, check the copy's finalizers on the host."
_ABOUT_INGRESSES = (
    (_code("missing", "info", "The host has no copy of an Ingress."), _REPAIRING),
    (_code("spec", "info", "A copy's spec differs."), _REPAIRING),
    (_code("metadata", "info", "A copy's labels or annotations differ."), _REPAIRING),
    (_code("status", "info", "The tenant lacks a copy's status."), _REPAIRING),
    (_code("transparent", "info", "The tenant lacks a copy's transparent keys."), _REPAIRING),
    (_code("orphan", "info", "A copy's original is gone."), _DELETING),
    (_code("uid-mismatch", "info", "A copy's original was made again."), _DELETING),
    (
        _code("refused", "warning", "The policy, the host or another owner forbids a copy."),
        "Have the tenant correct the Ingress, or change what on the host forbids it.",
    ),
    (
        _code("backend", "warning", "The host lacks a copy's Service or TLS Secret."),
        "Create or sync it in the host namespace, or set `tenants.check_backends: false`.",
    ),
    (
        _code("stray", "warning", "A host Ingress has our label, but no copy's marks and place."),
        "Delete it, or remove its kubetend.io labels.",
    ),
)
_BY_KIND = {code.name: (code, action) for code, action in _ABOUT_INGRESSES}

CODES = (FAILING, STOPPED, CAPPED, DEPARTED, NOT_PATROLLED, *(c for c, _ in _ABOUT_INGRESSES))


def about_ingress(kind: Kind, key: IngressKey, message: str) -> Finding:
    """The subject is the copy's place on the host, which is what `-n` selects."""
    code, action = _BY_KIND[kind]
    if kind == "stray":  # its key already names that place
        return code.about(f"ingress/{key.namespace}/{key.name}", message, action)
    subject = f"ingress/{names.host_namespace(key.tenant, key.namespace)}/{key.name}"
    return code.about(
        subject, f"Tenant {key.tenant}, {key.namespace}/{key.name}: {message}", action
    )


def unhealthy(code: Code, tenant: str, error: str) -> Finding:
    action = {
        FAILING: "Check its API server and kubeconfig; the fleet keeps trying. To try from here,",
        STOPPED: "Correct its kubeconfig, or repin it. To see which cluster answers,",
        CAPPED: "Make sure that the tenant has not lost Ingresses by accident:",
    }[code]
    action += f" run `kubetend tenants patrol {tenant} --dry-run`."
    return code.about(f"tenant/{tenant}", error, action)


def departed(tenant: str, copies: int) -> Finding:
    return DEPARTED.about(
        f"tenant/{tenant}",
        f"It is no longer a tenant, and has left {plural(copies, 'copy', 'copies')} on the host.",
        f"Run `kubetend tenants offboard {tenant}`, or make it a tenant again.",
    )


def not_patrolled(tenant: str) -> Finding:
    return NOT_PATROLLED.about(
        f"tenant/{tenant}",
        "No patrol has ended lately, so its copies may have drifted.",
        "See `kubetend status` for a backlog or a lack of workers.",
    )
