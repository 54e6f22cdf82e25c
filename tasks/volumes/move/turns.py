"""One replica's turn: copy while it serves, stop it, copy the rest, switch, and start it again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tasks.runtime.errors import Throttled
from tasks.runtime.outcome import Outcome
from tasks.runtime.values import clock
from tasks.runtime.values.objects import (
    CLAIMS,
    VOLUMES,
    Object,
    annotations_of,
    dig,
    is_terminating,
    name_of,
    uid_of,
)
from tasks.volumes.annotations import NUDGED_AT
from tasks.volumes.claims import is_bound
from tasks.volumes.keys import CLAIM
from tasks.volumes.move import bindings, manifests, movers, rules
from tasks.volumes.move.floors import lower_floors
from tasks.volumes.move.holds import hold_for
from tasks.volumes.move.manifests import Copy
from tasks.volumes.move.movers import Setback
from tasks.volumes.move.state import Disk, Kept, Turn
from tasks.volumes.move.stepping import Stepper
from tasks.volumes.move.switch import Switch
from tasks.volumes.rules import is_ready
from tasks.volumes.statefulsets import ordinal_in, ordinals_of
from tasks.volumes.workloads.evictions import Handshake, evict
from tasks.volumes.workloads.statefulset import StatefulSet

_POD_AWAITED = 60.0  # a lone claim's workload may have been scaled to zero meanwhile


class TurnPass:
    def __init__(self, stepper: Stepper, turn: Turn) -> None:
        self._step, self._seen, self._turn = stepper, stepper.seen, turn
        self._kube, self._move = stepper.seen.kube, stepper.record.move
        self._hold = hold_for(self._seen, stepper.record, turn)
        self._is_lone = self._seen.key.kind == CLAIM
        self._names = [disk.name for disk in turn.disks]

    def run(self) -> Outcome:
        turn = self._turn
        if turn.stage == "starting":
            return self._start()
        if turn.stage in ("switching", "undoing"):
            return self._switch()
        if self._move.ending or not self._is_wanted():
            return self._step.advance(stage="undoing")
        try:
            if not self._has_its_copies():
                raise Setback("its temporary claim was deleted")
            return self._copy() if turn.stage == "copying" else self._copy_the_rest()
        except Setback as setback:
            movers.delete_all(self._seen)
            if (self._is_lone and turn.is_down) or not self._has_its_copies():
                return self._step.set_back(setback, stage="undoing")
            return self._step.set_back(setback, stage="copying", held=None)

    def _is_wanted(self) -> bool:
        """Whether the replica and its claims are still the ones that the turn began with."""
        live = [self._seen.claims.get(name) for name in self._names]
        pairs = zip(live, self._turn.disks, strict=True)
        are_same = all(c and uid_of(c) == disk.uid and not is_terminating(c) for c, disk in pairs)
        return are_same and (self._is_lone or self._is_a_replica())

    def _has_its_copies(self) -> bool:
        made = (n for n, disk in enumerate(self._turn.disks) if disk.new)
        claims = (self._seen.claims.get(name_of(self._temporary(number))) for number in made)
        return all(claim and not is_terminating(claim) for claim in claims)

    def _is_a_replica(self) -> bool:
        live, ordinal = self._seen.stateful_set, ordinal_in(self._turn.replica, self._seen.key.name)
        return bool(live and not is_terminating(live) and ordinal in ordinals_of(live))

    @property
    def _pod(self) -> Object | None:
        if self._is_lone:
            return max(self._seen.users_of(self._turn.replica), key=is_ready, default=None)
        return self._seen.pods.get(self._turn.replica)

    def _copy(self) -> Outcome:
        turn, pod = self._turn, self._pod
        if not self._is_lone:
            self._hold.release()  # after a setback
        if not is_ready(pod) and (pod or not self._is_lone):
            movers.delete_all(self._seen)  # it may be what keeps the disk from the pod's next node
            return self._step.blocked(f"waiting for the pod of {turn.replica} to be ready")
        for disk in turn.disks:
            bindings.set_policy(self._kube, self._volume(disk), bindings.RETAIN)
        if (disks := self._with_new_disks(pod)) != turn.disks:
            return self._step.advance(disks=disks)
        if not (turn.is_warm and all(disk.new for disk in disks)):
            return self._copy_warm(pod)
        movers.delete_all(self._seen)
        if why := self._disturbance(pod):
            self._handshake.release_all(filter(None, [pod]))
            return self._step.blocked(f"waiting to stop {turn.replica}: {why}")
        if pod and not self._has_given_up_leaders(pod):
            return self._step.blocked(f"evicting the leaders of {turn.replica}")
        self._step.emit("StoppingReplica", f"Stopping {turn.replica} for its final copy.")
        held = None if self._is_lone or not pod else [uid_of(pod)]
        taken = pod and manifests.taken_from(pod, self._names)
        return self._step.advance(stage="holding", held=held, pod=taken, disks=self._as_they_are())

    def _with_new_disks(self, pod: Object | None) -> list[Disk]:
        disks = []
        for number, disk in enumerate(self._turn.disks):
            claim = self._seen.claims.get(name_of(wanted := self._temporary(number)))
            if not claim:
                self._kube.create(CLAIMS, wanted)
            elif is_bound(claim) and not disk.new:
                volume = self._kube.get(VOLUMES, None, claim["spec"]["volumeName"])
                if node := self._seen.node(dig(pod, "spec", "nodeName")):
                    rules.check_reach(volume, node)
                disk = replace(disk, new=bindings.as_found(volume))
            disks.append(disk)
        return disks

    def _copy_warm(self, pod: Object | None) -> Outcome:
        sources = [None if rules.is_exclusive(d.claim) else d.name for d in self._turn.disks]
        taken = pod and manifests.taken_from(pod, self._names)
        answer = self._run_mover("warm", sources, taken, uid_of(pod) if pod else "")
        if isinstance(answer, Outcome):
            return answer
        used = {name: size for name, size in zip(sources, answer, strict=True) if name}
        return self._step.advance({"used": self._move.used | used}, is_warm=True)

    def _disturbance(self, pod: Object | None) -> str:
        if shared := [user for name in self._names for user in self._seen.sharing(name, pod)]:
            return f"pod {shared[0]} uses its disk too"
        if why := rules.disturbance(self._seen.survey):
            return why
        try:
            if pod:
                self._seen.require_reachable(pod["spec"].get("nodeName"))
                evict(self._kube, pod, dry_run=True)
        except Throttled as error:
            return error.detail
        return ""

    @property
    def _handshake(self) -> Handshake:
        settings, live = self._step.settings, self._seen.stateful_set
        is_wanted = self._move.evicts
        if live and not is_wanted:
            workload = StatefulSet(self._kube, settings, live)
            workload.survey = self._seen.survey
            is_wanted = workload.eviction.is_wanted
        return Handshake(self._kube, settings.eviction_timeout, is_wanted=is_wanted)

    def _has_given_up_leaders(self, pod: Object) -> bool:
        handshake = self._handshake
        if handshake.is_wanted and not handshake.is_asked(pod):
            handshake.ask(pod, clock.now())
            return False
        return not handshake.is_wanted or handshake.has_answered(pod, clock.now())

    def _copy_the_rest(self) -> Outcome:
        turn, seen = self._turn, self._seen
        if why := rules.disturbance(seen.survey, spared=turn.replica):
            raise Setback(why)
        if waiting := self._hold.take():
            return self._step.down(waiting)
        sources = [self._hold.source(disk) for disk in turn.disks]
        answer = self._run_mover("final", sources, turn.pod, "".join(turn.held or ()))
        if isinstance(answer, Outcome):
            return answer
        if not all(self._hold.stands(disk, self._volume(disk)) for disk in turn.disks):
            raise Setback(f"another pod used the disk of {turn.replica}")
        for disk in turn.disks:
            if disk.new:  # it must outlive its temporary claim
                new = bindings.get_volume(self._kube, seen.key, disk.name, disk.new)
                bindings.set_policy(self._kube, new, bindings.RETAIN)
        if seen.stateful_set:
            lower_floors(self._kube, self._step.settings, seen.survey, self._move.wants)
        # This write is the proof. From here on, a cancel waits for the replica to be switched.
        used = self._move.used | dict(zip(self._names, answer, strict=True))
        disks = self._as_they_are()
        return self._step.advance({"used": used}, stage="switching", replaces=True, disks=disks)

    def _as_they_are(self) -> list[Disk]:
        """Their marks and their sizes may have changed during a long copy."""
        return [
            replace(
                disk,
                claim=manifests.inheritance(self._seen.claims[disk.name]),
                old=replace(disk.old, capacity=bindings.as_found(self._volume(disk)).capacity),
            )
            for disk in self._turn.disks
        ]

    def _switch(self) -> Outcome:
        switch = Switch(self._seen, self._turn, self._hold)
        if not (self._turn.replaces or self._is_lone):
            self._hold.release()
        try:
            if waiting := switch.settle():
                return self._step.down(waiting)
        except Setback as setback:
            return self._step.set_back(setback, stage="undoing")
        result, move = switch.tidy(), self._move
        unmoved = set(self._names) - set(result.moved) if self._turn.replaces else set()
        changes: dict[str, Any] = {
            "kept": [*move.kept, *result.kept],
            "unfinished": sorted({*move.unfinished, *unmoved} - set(result.moved)),
            "setbacks": 0 if result.moved else move.setbacks,
        }
        for name in result.moved:
            self._step.emit("VolumeMoved", f"Moved claim {name}. Its old disk is kept.")
        self._hold.release()
        return self._step.advance(changes, stage="starting")

    def _start(self) -> Outcome:
        turn, pod = self._turn, self._pod
        if self._is_lone:
            is_awaited = pod or (turn.pod and clock.now() - self._move.since < _POD_AWAITED)
        else:
            is_awaited = self._is_a_replica()
        if is_awaited and not (is_ready(pod) or self._move.ending):
            return self._step.down(f"waiting for the pod of {turn.replica} to be ready")
        self._handshake.release_all(filter(None, [pod]))
        kept = [each for disk in turn.disks if (each := self._hand_over(disk))]
        return self._step.progress(turn=None, kept=[*self._move.kept, *kept])

    def _hand_over(self, disk: Disk) -> Kept | None:
        """A new disk gets its own reclaim policy back, unless its claim has gone meanwhile."""
        claim = self._seen.claims.get(disk.name)
        if claim and NUDGED_AT in annotations_of(claim):
            self._kube.patch(CLAIMS, claim, {"metadata": {"annotations": {NUDGED_AT: None}}})
        new = disk.new and bindings.find_volume(self._kube, self._seen.key, disk.name, disk.new)
        if not (disk.new and new and dig(new, "spec", "claimRef", "name") == disk.name):
            return None
        if not claim or is_terminating(claim) or bindings.holder_of(new) != uid_of(claim):
            return Kept(disk.name, disk.new)
        bindings.set_policy(self._kube, new, disk.new.reclaim_policy)
        return None

    def _run_mover(
        self, task: manifests.Task, sources: Sequence[str | None], taken: Object | None, under: str
    ) -> list[int] | Outcome:
        turn = self._turn
        copies = [
            Copy(source, name_of(self._temporary(number)), disk.most_bytes)
            for number, (source, disk) in enumerate(zip(sources, turn.disks, strict=True))
        ]
        return self._step.run_mover(task, self._names, copies, taken, under, turn.token)

    def _temporary(self, number: int) -> Object:
        metadata = self._seen.metadata(f"{self._turn.token}-{number}")
        return manifests.temporary_claim(metadata, self._turn.disks[number])

    def _volume(self, disk: Disk) -> Object:
        return bindings.get_volume(self._kube, self._seen.key, disk.name, disk.old)
