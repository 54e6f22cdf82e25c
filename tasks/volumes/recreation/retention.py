"""Takes the claims out of the garbage collector's reach before their StatefulSet is deleted.

Only the `orphan` finalizer protects what a deleted set owns, and `kubectl replace`, a plain delete
or a person may remove it. So the set must own no claim by then.
"""

from contextlib import suppress

from tasks.runtime.errors import Forbidden, NotFound
from tasks.runtime.kube import Kube, events
from tasks.runtime.values import clock
from tasks.runtime.values.objects import (
    CLAIMS,
    STATEFUL_SETS,
    Object,
    name_of,
    namespace_of,
    owners_of,
    uid_of,
)
from tasks.volumes.deploys.managers import manager_of
from tasks.volumes.deploys.writes import give_back_fields
from tasks.volumes.recreation.rules import RETAINED, RETENTION, deletes_claims, is_told_to_retain


def retain(kube: Kube, live: Object) -> None:
    """Under whenDeleted: Delete, the controller would own the claims again at once."""
    live = _set(kube, live, "Retain", clock.format_time(clock.now()))
    give_back_fields(kube, STATEFUL_SETS, live)


def put_back(kube: Kube, live: Object) -> None:
    """A managed set is left to its next deploy, since its manifest may say Retain by now."""
    if deletes_claims(live) or is_told_to_retain(live):
        _set(kube, live, None, None)
    elif manager_of(live):
        message = "Its recreation was interrupted. Until its next deploy, whenDeleted is Retain."
        events.emit(kube, live, "ClaimsRetained", message)
        _set(kube, live, None, None)
    else:
        _set(kube, live, "Delete", None)


def release_claims(kube: Kube, live: Object) -> str:
    """Returns what is in the way. The controller releases only the claims of pods it has seen."""
    for claim in list(kube.list(CLAIMS, namespace_of(live))):
        others = [owner for owner in owners_of(claim) if owner["uid"] != uid_of(live)]
        if others != owners_of(claim):
            try:
                with suppress(NotFound):
                    kube.patch(CLAIMS, claim, {"metadata": {"ownerReferences": others or None}})
            except Forbidden as error:
                return (
                    f"claim {name_of(claim)} still names the set as its owner. {error} "
                    "Remove that owner reference by hand"
                )
    return ""


def _set(kube: Kube, live: Object, when_deleted: str | None, mark: str | None) -> Object:
    spec = {"spec": {RETENTION: {"whenDeleted": when_deleted}}} if when_deleted else {}
    return kube.patch(STATEFUL_SETS, live, {"metadata": {"annotations": {RETAINED: mark}}, **spec})
