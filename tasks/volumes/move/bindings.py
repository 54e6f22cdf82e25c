"""The writes to PersistentVolumes, which decide whose disk is whose."""

from tasks.runtime.errors import Refused
from tasks.runtime.kube import Kube
from tasks.runtime.values import clock
from tasks.runtime.values.objects import CLAIMS, VOLUMES, Object, dig, name_of, uid_of
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.annotations import NUDGED_AT
from tasks.volumes.claims import is_bound
from tasks.volumes.move import records
from tasks.volumes.move.manifests import reference_to
from tasks.volumes.move.state import Volume

RETAIN = "Retain"


def as_found(volume: Object) -> Volume:
    spec = volume["spec"]
    return Volume(
        name_of(volume), spec["persistentVolumeReclaimPolicy"], spec["capacity"]["storage"]
    )


def find_volume(kube: Kube, key: ObjectRef, claim: str, volume: Volume) -> Object | None:
    """Raises unless it is that claim's or the move's own, whatever the record says."""
    if not (found := kube.find(VOLUMES, None, volume.name)):
        return None
    holder = dig(found, "spec", "claimRef") or {}
    is_own = holder.get("name") == claim or holder.get("name", "").startswith(
        records.prefix_for(key)
    )
    if holder.get("namespace") != key.namespace or not is_own:
        raise Refused(
            f"Volume {volume.name} is no longer reserved for claim {claim}. If nobody else has "
            "used it, point its claimRef at that claim again."
        )
    return found


def get_volume(kube: Kube, key: ObjectRef, claim: str, volume: Volume) -> Object:
    if found := find_volume(kube, key, claim, volume):
        return found
    raise Refused(f"Volume {volume.name} of claim {claim} has been deleted. Restore it.")


def holder_of(volume: Object) -> str | None:
    """The UID of its claim; None while any claim of that name may take it."""
    return dig(volume, "spec", "claimRef", "uid") or None


def set_policy(kube: Kube, volume: Object, policy: str) -> Object:
    if volume["spec"]["persistentVolumeReclaimPolicy"] == policy:
        return volume
    return kube.patch(VOLUMES, volume, {"spec": {"persistentVolumeReclaimPolicy": policy}})


def point(kube: Kube, volume: Object, claim: Object, capacity: str) -> None:
    spec = {"claimRef": reference_to(claim), "capacity": {"storage": capacity}}
    if holder_of(volume) != uid_of(claim) or volume["spec"]["capacity"] != spec["capacity"]:
        kube.patch(VOLUMES, volume, {"spec": spec})


def bind(kube: Kube, volume: Object, claim: Object, capacity: str) -> bool:
    """For a claim that names this volume. Returns whether the two are bound."""
    point(kube, volume, claim, capacity)
    if holder_of(volume) == uid_of(claim) and is_bound(claim):
        return True
    nudge(kube, claim)
    return False


def nudge(kube: Kube, claim: Object) -> None:
    """The binder looks at a claim when that changes, and else only every 15 s."""
    kube.patch(CLAIMS, claim, {"metadata": {"annotations": {NUDGED_AT: f"{clock.now():.3f}"}}})
