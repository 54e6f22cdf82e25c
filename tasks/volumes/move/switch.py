"""Replaces a replica's claims with ones on the new disks, or puts them back on the old.

Each step is read from the cluster. The old disk is the truth until a claim of the old name is
created on the new one, which happens only while the hold stands.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from tasks.runtime.errors import AlreadyExists, NotFound, Throttled
from tasks.runtime.values.objects import (
    CLAIMS,
    VOLUMES,
    Object,
    annotations_of,
    dig,
    finalizers_of,
    is_terminating,
    labels_of,
    name_of,
    uid_of,
)
from tasks.runtime.values.quantity import format_bytes, parse_bytes
from tasks.volumes.claims import PROTECTION, requested_bytes
from tasks.volumes.move import bindings, manifests, movers, records, rules
from tasks.volumes.move.holds import Hold
from tasks.volumes.move.movers import Setback
from tasks.volumes.move.observed import Observed
from tasks.volumes.move.state import Disk, Kept, Turn, Volume
from tasks.volumes.statefulsets import templates_of


@dataclass
class Result:
    moved: list[str] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)


class Switch:
    def __init__(self, seen: Observed, turn: Turn, hold: Hold) -> None:
        self._seen, self._kube, self._turn, self._hold = seen, seen.kube, turn, hold

    def settle(self) -> str:
        """What it waits for; empty once every claim is bound to one disk or the other."""
        movers.delete_all(self._seen)
        return next(filter(None, [self._settle(disk) for disk in self._turn.disks]), "")

    def tidy(self) -> Result:
        """Once they are settled: keeps each old disk that was left, and drops each unused copy."""
        result = Result()
        for disk in self._turn.disks:
            claim = self._seen.claims.get(disk.name)
            old, new = self._find(disk, disk.old), self._find(disk, disk.new)
            if claim and old and _is_on(claim, disk.old) and not is_terminating(claim):
                bindings.set_policy(self._kube, old, disk.old.reclaim_policy)
            elif old:
                self._keep(disk, old, disk.old)
                result.kept.append(Kept(disk.name, disk.old))
            if claim and _is_on(claim, disk.new):
                result.moved.append(disk.name)
            elif new and disk.new:
                bindings.set_policy(self._kube, new, disk.new.reclaim_policy)
                if disk.new.reclaim_policy == bindings.RETAIN:
                    result.kept.append(Kept(disk.name, disk.new))
        self._delete_own_claims()
        return result

    def _settle(self, disk: Disk) -> str:
        claim = self._seen.claims.get(disk.name)
        if claim and disk.new and _is_on(claim, disk.new):
            return "" if is_terminating(claim) else self._bind(disk, claim, disk.new)
        if not self._turn.replaces:  # so it was not we who deleted it
            is_ours = claim and uid_of(claim) == disk.uid and not is_terminating(claim)
            return self._bind(disk, claim, disk.old) if claim and is_ours else ""
        old = self._get(disk, disk.old)
        new = self._find(disk, disk.new)
        was_switched = dig(new, "spec", "claimRef", "name") == disk.name
        goes_on = self._turn.stage == "switching" and not was_switched
        is_original = claim is None or uid_of(claim) == disk.uid
        if goes_on and not (new and is_original and self._hold.stands(disk, old)):
            raise Setback(f"the hold on {self._turn.replica} was broken")
        if claim is None:
            return self._create(disk, name_of(new if new and (goes_on or was_switched) else old))
        if is_terminating(claim):
            return self._finish_deleting(claim)
        if goes_on:
            return self._begin(disk, claim, old)
        if not claim["spec"].get("volumeName") and not was_switched:  # before it is given a disk
            self._kube.patch(CLAIMS, claim, {"spec": {"volumeName": disk.old.name}})
        elif _is_on(claim, disk.old) and not was_switched:
            return self._restore_marks(disk, claim) or self._bind(disk, claim, disk.old)
        return f"claim {disk.name} was created again by someone else"

    def _begin(self, disk: Disk, claim: Object, old: Object) -> str:
        """If our hold is stripped, the set creates the claim from its template. It gets this disk.

        The binder gives a claim only a reserved volume that is large enough, so this one may have
        to say that it is.
        """
        live = self._seen.stateful_set
        template = templates_of(live).get(disk.template) if live else None
        size = max(parse_bytes(disk.old.capacity), requested_bytes(template or {}))
        spec = {
            "claimRef": manifests.reference_to(claim, any_uid=True),
            "capacity": {"storage": format_bytes(size)},
            "persistentVolumeReclaimPolicy": bindings.RETAIN,
        }
        if bindings.holder_of(old):
            self._kube.patch(VOLUMES, old, {"spec": spec})
        self._delete_own_claims()  # a quota then has room for the claim that replaces this one
        self._kube.delete(CLAIMS, claim)
        return f"replacing claim {disk.name}"

    def _finish_deleting(self, claim: Object) -> str:
        """Even a dead pod keeps its claim from going, so its protection is ours to remove."""
        for pod in filter(rules.has_started, self._seen.users_of(name_of(claim))):
            if why := self._seen.stateful_set and rules.disturbance(
                self._seen.survey, name_of(pod)
            ):
                return f"pod {name_of(pod)} must stop once more, but {why}"
            with suppress(Throttled):
                self._hold.stop(pod)
            return f"stopping pod {name_of(pod)}, whose claim is being deleted"
        finalizers = finalizers_of(claim)
        if PROTECTION in finalizers:
            others = [name for name in finalizers if name != PROTECTION]
            self._kube.patch(CLAIMS, claim, {"metadata": {"finalizers": others}})
        return f"replacing claim {name_of(claim)}"

    def _create(self, disk: Disk, volume: str) -> str:
        self._delete_own_claims()
        with suppress(AlreadyExists):  # the next pass sees whose it is
            self._kube.create(CLAIMS, manifests.claim_on(disk, volume, self._seen.stateful_set))
        return f"replacing claim {disk.name}"

    def _bind(self, disk: Disk, claim: Object, volume: Volume) -> str:
        found = self._get(disk, volume)
        # Growth on usage may have enlarged a disk that we have not touched.
        capacity = volume.capacity if self._turn.replaces else bindings.as_found(found).capacity
        is_bound = bindings.bind(self._kube, found, claim, capacity)
        return "" if is_bound else f"binding claim {disk.name}"

    def _restore_marks(self, disk: Disk, claim: Object) -> str:
        """A claim that was made from the template lacks what its users had put on the old one."""
        missing = {
            field: {key: value for key, value in read(disk.claim).items() if key not in read(claim)}
            for field, read in (("labels", labels_of), ("annotations", annotations_of))
        }
        if uid_of(claim) == disk.uid or not any(missing.values()):
            return ""
        self._kube.patch(CLAIMS, claim, {"metadata": missing})
        return f"binding claim {disk.name}"

    def _keep(self, disk: Disk, old: Object, was: Volume) -> None:
        """With the UID of a claim that is gone, it is Released, and nothing binds it."""
        labels = records.labels_for(self._seen.key)
        if labels.items() <= labels_of(old).items():
            return
        former = {"metadata": {**disk.claim["metadata"], "uid": disk.uid}}
        changes = {
            "metadata": {"labels": labels, "annotations": {records.SUBJECT: str(self._seen.key)}},
            "spec": {
                "claimRef": manifests.reference_to(former),
                "capacity": {"storage": was.capacity},
            },
        }
        self._kube.patch(VOLUMES, old, changes)

    def _delete_own_claims(self) -> None:
        for name, claim in list(self._seen.claims.items()):
            if self._seen.is_ours(claim) and not is_terminating(claim):
                del self._seen.claims[name]
                with suppress(NotFound):
                    self._kube.delete(CLAIMS, claim)

    def _find(self, disk: Disk, volume: Volume | None) -> Object | None:
        key = self._seen.key
        return bindings.find_volume(self._kube, key, disk.name, volume) if volume else None

    def _get(self, disk: Disk, volume: Volume) -> Object:
        return bindings.get_volume(self._kube, self._seen.key, disk.name, volume)


def _is_on(claim: Object, volume: Volume | None) -> bool:
    return bool(volume and claim["spec"].get("volumeName") == volume.name)
