"""Keeps a replica's disks free of writers, without scaling anything."""

from abc import ABC, abstractmethod
from contextlib import suppress

from tasks.runtime.errors import Refused, Throttled
from tasks.runtime.values.objects import (
    CLAIMS,
    PODS,
    Object,
    dig,
    finalizers_of,
    is_terminating,
    name_of,
    uid_of,
)
from tasks.volumes.keys import CLAIM
from tasks.volumes.move import bindings, manifests, rules
from tasks.volumes.move.movers import Setback
from tasks.volumes.move.observed import Observed
from tasks.volumes.move.records import Record
from tasks.volumes.move.state import Disk, Turn
from tasks.volumes.survey import has_ended
from tasks.volumes.workloads.evictions import evict

FINALIZER = "kubetend.io/volume-move"


class Hold(ABC):
    def __init__(self, seen: Observed, record: Record, turn: Turn) -> None:
        self._seen, self._kube, self._record, self._turn = seen, seen.kube, record, turn

    @abstractmethod
    def take(self) -> str:
        """What it still waits for; empty once nothing can write. Raises Setback if it is lost."""

    @abstractmethod
    def stands(self, disk: Disk, old: Object) -> bool:
        """Whether nothing can have written to the old disk since the hold was taken."""

    @abstractmethod
    def release(self) -> None:
        """Safe until the first claim is deleted, and again once all are settled."""

    def source(self, disk: Disk) -> str:
        """The claim through which the final copy reads."""
        return disk.name

    def stop(self, pod: Object) -> None:
        if not is_terminating(pod):
            evict(self._kube, pod)

    def _stopping(self, pod: Object) -> str:
        try:
            self.stop(pod)
        except Throttled as error:
            raise Setback(f"pod {name_of(pod)} may not be evicted: {error.detail}") from error
        return f"stopping pod {name_of(pod)}"


class PodHold(Hold):
    """A dead pod keeps its name while it has our finalizer, so its set creates no pod or claim."""

    def take(self) -> str:
        pod = self._held_pod()
        if not pod or (is_terminating(pod) and FINALIZER not in finalizers_of(pod)):
            raise Setback(f"pod {self._turn.replica} was replaced")
        self._seen.require_reachable(pod["spec"].get("nodeName"))
        if rules.was_given_up(pod):
            raise Refused(f"No kubelet has confirmed that pod {name_of(pod)} stopped. Try again.")
        has_stopped = has_ended(pod) and pod["metadata"].get("deletionGracePeriodSeconds") == 0
        return "" if has_stopped else self._stopping(pod)

    def stands(self, disk: Disk, old: Object) -> bool:
        is_ours = bindings.holder_of(old) in (None, disk.uid)
        return bool(is_ours and self._held_pod() and not self._seen.users_of(disk.name))

    def stop(self, pod: Object) -> None:
        is_replica = name_of(pod) == self._turn.replica
        if is_replica and not (is_terminating(pod) or FINALIZER in finalizers_of(pod)):
            pod = self._set_finalizers(pod, [*finalizers_of(pod), FINALIZER])
        super().stop(pod)

    def release(self) -> None:
        pod = self._seen.pods.get(self._turn.replica)
        if pod and FINALIZER in finalizers_of(pod):
            self._set_finalizers(pod, [name for name in finalizers_of(pod) if name != FINALIZER])

    def _held_pod(self) -> Object | None:
        pod = self._seen.pods.get(self._turn.replica)
        return pod if pod and uid_of(pod) in (self._turn.held or ()) else None

    def _set_finalizers(self, pod: Object, names: list[str]) -> Object:
        return self._kube.patch(PODS, pod, {"metadata": {"finalizers": names}})


class ClaimHold(Hold):
    """A Deployment replaces its pod under another name, so the disk is lent to a claim of ours.

    The user's claim keeps its name and is Lost meanwhile, and no new pod can mount it.
    """

    def take(self) -> str:
        (disk,), seen = self._turn.disks, self._seen
        claim = seen.claims.get(disk.name)
        if not claim or uid_of(claim) != disk.uid or is_terminating(claim):
            raise Setback(f"claim {disk.name} was deleted")
        if not (loan := seen.claims.get(self.source(disk))):
            loan = self._kube.create(CLAIMS, manifests.loan_claim(self._loan_metadata, disk))
        old = bindings.get_volume(self._kube, seen.key, disk.name, disk.old)
        if self._turn.held is not None and bindings.holder_of(old) != uid_of(loan):
            raise Setback(f"volume {disk.old.name} was given back")
        is_lent = bindings.bind(self._kube, old, loan, disk.old.capacity)
        if not (is_lent and dig(claim, "status", "phase") == "Lost"):
            bindings.nudge(self._kube, claim)
            return f"closing claim {disk.name} to new pods"
        users = seen.users_of(disk.name)
        if self._turn.held is None:
            self._record.save_turn(self._kube, held=[uid_of(pod) for pod in users])
            return f"closed claim {disk.name} to new pods"
        seen.require_reachable(dig(self._turn.pod, "node"))
        return next((self._stopping(pod) for pod in users if self._may_write(pod)), "")

    def stands(self, disk: Disk, old: Object) -> bool:
        loan = self._seen.claims.get(self.source(disk))
        is_ours = bindings.holder_of(old) in (None, loan and uid_of(loan))
        return is_ours and not any(map(self._may_write, self._seen.users_of(disk.name)))

    def release(self) -> None:
        (disk,), key = self._turn.disks, self._seen.key
        claim = self._seen.claims.get(disk.name)
        if claim and uid_of(claim) == disk.uid:
            with suppress(Refused):
                old = bindings.get_volume(self._kube, key, disk.name, disk.old)
                bindings.bind(self._kube, old, claim, disk.old.capacity)

    def source(self, disk: Disk) -> str:
        return str(self._loan_metadata["name"])

    @property
    def _loan_metadata(self) -> Object:
        return self._seen.metadata(f"{self._turn.token}-old")

    def _may_write(self, pod: Object) -> bool:
        return uid_of(pod) in (self._turn.held or ()) or rules.has_started(pod)


def hold_for(seen: Observed, record: Record, turn: Turn) -> Hold:
    return (ClaimHold if seen.key.kind == CLAIM else PodHold)(seen, record, turn)
