"""Tenants' trouble as findings. A difference's kind is its code, and so is a tenant's health."""

from functools import partial

from tasks.runtime.findings import Code, Finding
from tasks.runtime.objects import Object
from tasks.runtime.outcome import Outcome, refused
from tasks.runtime.text import plural
from tasks.tenants import rules
from tasks.tenants.differences import Kind
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.names import Key
from tasks.tenants.rules import Refusal

_code = partial(Code, "tenants")

FAILING = _code("failing", "error", "The tenant cannot be read, so nothing of it is synced.")
STOPPED = _code("stopped", "error", "The tenant's kubeconfig leads to another cluster than before.")
CAPPED = _code("capped", "error", "A patrol found more stale copies than it may delete.")
DEPARTED = _code("departed", "warning", "A former tenant's copies are still on the host.")
NOT_PATROLLED = _code(
    "not-patrolled", "warning", "The tenant has no result, or one older than three intervals."
)
CONTESTED = _code("contested", "warning", "Another writer keeps changing a copy's keys.")
UNCHECKED = _code("unchecked", "info", "A check is left out, for want of a permission.")

MORE_OPEN = "An older copy goes on serving, and may admit requests that the tenant now bars."

_REPAIRING = "The fleet is repairing it. If it lasts, see `kubetend status`."
_DELETING = "Patrols delete the copy. If it lasts, check the copy's finalizers on the host."
_ABOUT_OBJECTS = (
    (_code("missing", "info", "The host has no copy of an object."), _REPAIRING),
    (_code("spec", "info", "A copy's spec differs."), _REPAIRING),
    (_code("metadata", "info", "A copy's labels or annotations differ."), _REPAIRING),
    (_code("status", "info", "The tenant lacks a copy's status."), _REPAIRING),
    (_code("transparent", "info", "The tenant lacks a copy's transparent keys."), _REPAIRING),
    (_code("orphan", "info", "A copy's original is gone, or nothing needs it."), _DELETING),
    (_code("uid-mismatch", "info", "A copy's original was made again."), _DELETING),
    (
        _code("refused", "warning", "The policy, the host or another owner forbids a copy."),
        "Have the tenant correct the object, or change what on the host forbids it.",
    ),
    (
        _code(
            "exposed", "error", "A refused object's older copy is served more openly than asked."
        ),
        "Resolve the refusal, or delete the copy to take the site down; it is not made again.",
    ),
    (
        _code("backend", "warning", "A copy's Service, port, endpoints or certificate is amiss."),
        "Correct it where it is made. `endpoint_cidrs` and `copy_certificates` copy the tenant's.",
    ),
    (
        _code("shared-host", "error", "Another owner has a copy's host name or backend name."),
        "Delete the later of the two on the host. A tenant's copy is then refused.",
    ),
    (
        _code("stray", "warning", "A host object has our label, but is not kept in step."),
        "Delete it, remove its kubetend.io labels, or switch its kind on again.",
    ),
    (
        _code("dropped", "warning", "A copy lacks annotations or endpoints that are not allowed."),
        "Allow them in the tenant's policy, have them removed, or list them in `opaque_prefixes`.",
    ),
    (
        _code("ignored", "info", "The tenant has HTTPRoutes, and none is copied."),
        "If the host should serve them, set the tenant's `gateways`.",
    ),
)
_BY_KIND = {code.name: (code, action) for code, action in _ABOUT_OBJECTS}

CODES = (
    *(FAILING, STOPPED, CAPPED, DEPARTED, NOT_PATROLLED, CONTESTED, UNCHECKED),
    *(code for code, _ in _ABOUT_OBJECTS),
)


def about_object(kind: Kind, key: Key, message: str) -> Finding:
    code, action = _BY_KIND[kind]
    if kind == "stray":  # its key already names its place on the host
        return code.about(f"{key.kind}/{key.namespace}/{key.name}", message, action)
    return _about_copy(code, key, message, action)


def contested(key: Key, keys: list[str]) -> Finding:
    return _about_copy(
        CONTESTED,
        key,
        f"Something on the host keeps changing {', '.join(keys)}, so repairs are slowed.",
        "List the key in `opaque_prefixes`, or find the writer in metadata.managedFields.",
    )


def _about_copy(code: Code, key: Key, message: str, action: str) -> Finding:
    """The subject is the copy's place on the host, which is what `-n` selects."""
    subject = f"{key.kind}/{key.host_namespace}/{key.name}"
    origin = f"Tenant {key.tenant}, {key.namespace}/{key.name}"
    return code.about(subject, f"{origin}: {message}", action)


def refusal(key: Key, why: Refusal, *, exposed: bool = False) -> Outcome:
    found = [about_object("refused", key, str(why))]
    if exposed:
        found.append(about_object("exposed", key, MORE_OPEN))
    return refused(str(why), reason=why.reason).with_findings(found)


def why_stale(key: Key, original: Object | None, copy: Object) -> tuple[Kind, str]:
    kind = MIRRORS[key.kind].resource.kind
    if original is None:
        return "orphan", f"The tenant no longer has this {kind}."
    if rules.is_copy_of(original, copy):
        return "orphan", f"The host no longer has a use for this {kind}."
    return "uid-mismatch", f"The copy was made from an earlier {kind} of this name."


def stale(key: Key, original: Object | None, copy: Object) -> Outcome:
    kind, why = why_stale(key, original, copy)
    outcome = refused(f"{why} See the next patrol.", reason="StaleCopy")
    return outcome.with_findings([about_object(kind, key, why)])


def unchecked(what: str, missed: str) -> Finding:
    return UNCHECKED.about(
        f"check/{what}",
        f"The fleet may not list the host's {what}, so it cannot see {missed}.",
        f"Set `tenants.check_{what}: true`, and apply `kubetend rbac` or the chart again.",
    )


def unhealthy(code: Code, tenant: str, error: str) -> Finding:
    action = {
        FAILING: "Check its API server and kubeconfig; the fleet keeps trying. To try from here,",
        STOPPED: "Correct its kubeconfig, or repin it. To see which cluster answers,",
        CAPPED: "Make sure that the tenant has not lost objects by accident:",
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
