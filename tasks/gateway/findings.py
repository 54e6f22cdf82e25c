"""Statuses that are not what was published, as findings. An object's state is its code."""

from functools import partial

from tasks.gateway.intent import Head
from tasks.gateway.kinds import Target
from tasks.runtime.findings import Code, Finding

_code = partial(Code, "gateway")

NO_SNAPSHOT = _code(
    "no-snapshot", "error", "A controller has published nothing, or Redis has lost its statuses."
)
REFUSED = _code(
    "refused", "error", "A list is full, the class is another's, or the server rejects the status."
)
STALE = _code("stale", "warning", "The status was published for another UID or generation.")
CONTESTED = _code("contested", "warning", "Another writer keeps overwriting the status.")
NOT_PRUNING = _code(
    "not-pruning", "warning", "Redis has restarted since the last complete document."
)
NO_ADDRESS = _code("no-address", "warning", "The Service that a Gateway follows has no address.")
CODES = (NO_SNAPSHOT, REFUSED, STALE, CONTESTED, NOT_PRUNING, NO_ADDRESS)

_ACTIONS = {
    NO_ADDRESS: "Give the Service a load balancer or externalIPs, or publish `addresses`.",
    REFUSED: "Remove the cause and publish again; `kubetend gateway publish --dry-run` shows what "
    "is left to write.",
    STALE: "Check that the controller is running, and have it publish this object again.",
    CONTESTED: "Find the other writer in the object's metadata.managedFields, and stop it.",
}


def about_object(code: Code, target: Target, cause: str) -> Finding:
    return code.about(target.address.lower(), f"{target.controller}: {cause}", _ACTIONS[code])


def about_snapshot(controller: str, head: Head | None, run: str, computes: bool) -> list[Finding]:
    # A slash in the subject would make the name's domain read as a namespace.
    subject = f"controller/{controller.replace('/', ':')}"
    if head is None and computes:
        cause = f"{controller} has published nothing, or Redis lost it. Programmed is not kept."
        return [NO_SNAPSHOT.about(subject, cause, "Have the data plane publish.", severity="info")]
    if head is None:
        cause = f"{controller} has published nothing, or Redis lost it. No status is repaired."
        return [NO_SNAPSHOT.about(subject, cause, "Have the controller publish again.")]
    if not computes and head.complete_at and head.complete_run != run:
        cause = f"Redis has restarted, so {controller}'s snapshot may be old. Nothing is removed."
        return [NOT_PRUNING.about(subject, cause, "Publish a complete document again.")]
    return []
