"""Decides which claims a move copies, and why it may not."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.values import selectors
from tasks.runtime.values.objects import (
    Object,
    annotations_of,
    condition_of,
    dig,
    finalizers_of,
    is_terminating,
    labels_of,
    name_of,
)
from tasks.runtime.values.quantity import format_bytes
from tasks.runtime.values.text import did_you_mean, format_size
from tasks.volumes.annotations import MOVED_FROM, Wants
from tasks.volumes.claims import PROTECTION, capacity_bytes, class_of, is_bound, requested_bytes
from tasks.volumes.deploys.managers import manager_of, manifest_of, operator_of
from tasks.volumes.deploys.manifest_sizes import raised_sizes
from tasks.volumes.job import quotas
from tasks.volumes.keys import CLAIM, VOLUME
from tasks.volumes.rules import Survey, is_ready, size_in
from tasks.volumes.statefulsets import controller_of, is_observed, ordinals_of, templates_of
from tasks.volumes.usage.options import policy_of

_FULLEST = 0.8  # how much of a smaller disk the data may fill
_BELOW_TRIGGER = 0.9  # of `grow-at`, since a file system is smaller than its disk
_RECREATE_THEIR_PODS = ("ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController")


@dataclass(frozen=True)
class ClaimMove:
    claim: Object
    template: str
    size: int
    storage_class: str | None
    most_bytes: int  # of data; 0 unless it shrinks
    is_done: bool

    @property
    def name(self) -> str:
        return name_of(self.claim)


@dataclass(frozen=True)
class Replica:
    name: str  # a set's pod, or a lone claim
    pod: Object | None
    claims: Sequence[ClaimMove]

    @property
    def unmoved(self) -> list[ClaimMove]:
        return [each for each in self.claims if not each.is_done]


def replicas_of(survey: Survey, wants: Wants, unfinished: Sequence[str] = ()) -> list[Replica]:
    """In their order: from the highest ordinal, as in a rollout."""
    subject = survey.subject

    def planned(claim: Object, template: str) -> ClaimMove:
        held = max(capacity_bytes(claim), requested_bytes(claim))
        size = size_in(template, wants[template]) or held
        storage_class = wants[template].storage_class or class_of(claim)
        # A driver may round the size up.
        is_rounded = MOVED_FROM in annotations_of(claim) and requested_bytes(claim) == size
        is_done = (held == size or is_rounded) and storage_class == class_of(claim)
        policy = policy_of(subject, template)
        share = min(_FULLEST, _BELOW_TRIGGER * policy.grow_at) if policy else _FULLEST
        most = int(share * size) if size < held else 0
        is_done = is_done and name_of(claim) not in unfinished
        return ClaimMove(claim, template, size, storage_class, most, is_done)

    if subject["kind"] == CLAIM:
        return [Replica(name_of(subject), survey.pods.get(0), [planned(subject, VOLUME)])]
    templates = templates_of(subject)
    if unknown := wants.keys() - templates.keys():
        name = min(unknown)
        raise Refused(f"It has no volume template {name!r}. {did_you_mean(name, templates)}")
    claims = {template: survey.claims_of(template) for template in wants}
    return [
        Replica(
            f"{name_of(subject)}-{ordinal}",
            survey.pods.get(ordinal),
            [planned(its[ordinal], template) for template, its in claims.items() if ordinal in its],
        )
        for ordinal in reversed(ordinals_of(subject))
    ]


def check_request(survey: Survey, wants: Wants, *, allow_owned: bool) -> None:
    """What is wrong with the request, or with its object, whatever state the replicas are in."""
    subject = survey.subject
    if not wants:
        raise BadInput("Say what it moves to, such as data=20Gi or --storage-class data=gp3.")
    if operator := operator_of(subject):
        raise Refused(
            f"It belongs to {operator}, and an operator may replace a disk that is not the one it "
            "made. Change it in the operator's resource, and let that refill each replica."
        )
    for name, want in wants.items():
        classes = survey.storage_classes
        if want.storage_class and classes is not None and want.storage_class not in classes:
            advice = did_you_mean(want.storage_class, classes)
            raise Refused(f"There is no StorageClass {want.storage_class!r}. {advice}")
        floor = raised_sizes(subject).get(name, 0)
        if (size := size_in(name, want)) and floor > size:
            raise Refused(
                f"Its manifest asks for {format_bytes(floor)} of {name}, so git first would grow "
                "the claims back. Put the live template's size into the manifest first."
            )
    if subject["kind"] == CLAIM:
        _check_lone_claim(subject, survey.pods.get(0), allow_owned=allow_owned)
    elif not ordinals_of(subject):
        raise Refused("It has no replica. Scale it up, or move each claim by itself: pvc/NAME.")


def _check_lone_claim(claim: Object, pod: Object | None, *, allow_owned: bool) -> None:
    if dig(controller_of(claim), "kind") == "Pod":
        raise Refused("It is deleted with its pod. Change the pod's template instead.")
    owner = pod and controller_of(pod)
    if pod and not (owner and owner["kind"] in _RECREATE_THEIR_PODS):
        raise Refused(
            f"Pod {name_of(pod)} uses it, and nothing would create that pod again after an "
            "eviction. Wait until it has ended, or delete it."
        )
    if pod and owner and owner["kind"] == "StatefulSet" and name_of(claim).endswith(name_of(pod)):
        raise Refused(f"It is a replica's claim. Name its set: statefulset/{owner['name']}.")
    if (manager := manager_of(claim)) and not allow_owned:
        raise Refused(
            f"It is managed by {manager}, whose next write of the old values would grow it back "
            "or fail, and delete it if forced. Suspend those deploys, pass --allow-owned, and put "
            f"the new values in {manifest_of(claim)} before you resume them."
        )


def check_claim(move: ClaimMove, users: Sequence[str], used: int | None) -> None:
    """`users` are the pods that name it, other than its replica's."""
    claim, named = move.claim, f"Claim {move.name}"
    if claim["spec"].get("volumeMode") == "Block":
        raise Refused(f"{named} is a raw block device, and only files can be copied.")
    if not is_bound(claim) or is_terminating(claim):
        raise Refused(f"{named} is not bound to a disk, or is being deleted. Mend that first.")
    if operator := operator_of(claim):
        raise Refused(f"{named} belongs to {operator}. Change it in the operator's resource.")
    if others := set(finalizers_of(claim)) - {PROTECTION}:
        raise Refused(
            f"{named} has the finalizer {min(others)}, which could keep its replica down. Wait "
            "until its owner has removed it."
        )
    if users:
        raise Refused(f"{named} is shared with pod {min(users)}, which would go on writing to it.")
    if used is not None and 0 < move.most_bytes < used:
        needed = -(-used * move.size // move.most_bytes // 2**20) * 2**20
        raise Refused(
            f"{named} holds {format_size(used)}, which does not fit in {format_bytes(move.size)} "
            f"with room to spare. Ask for at least {format_bytes(needed)}, or delete data."
        )


def disturbance(survey: Survey, spared: str = "") -> str:
    """Why no replica may be stopped now. `spared` names one that we have stopped ourselves."""
    subject = survey.subject
    if subject["kind"] == CLAIM:
        pod = survey.pods.get(0)
        return f"pod {name_of(pod)} is not ready" if pod and not (spared or is_ready(pod)) else ""
    partition = dig(subject, "spec", "updateStrategy", "rollingUpdate", "partition") or 0
    for number, ordinal in enumerate(ordinals_of(subject)):
        name, pod = f"{name_of(subject)}-{ordinal}", survey.pods.get(ordinal)
        if name == spared:
            continue
        if not (pod and is_ready(pod)):
            return f"pod {name} is not ready"
        revision = labels_of(pod).get("controller-revision-hash")
        if number >= partition and revision != dig(subject, "status", "updateRevision"):
            return f"pod {name} has yet to be rolled"
    return "" if is_observed(subject) or spared else "its controller has yet to see its last change"


def check_budgets(pod: Object, budgets: Iterable[Object]) -> None:
    own = [b for b in budgets if selectors.matches(b["spec"].get("selector"), labels_of(pod))]
    if own[1:]:
        raise Refused(
            f"Pod {name_of(pod)} has two disruption budgets, {name_of(own[0])} and "
            f"{name_of(own[1])}, and Kubernetes evicts no such pod. Keep one."
        )
    if own and not dig(own[0], "status", "disruptionsAllowed"):
        raise Refused(
            f"Disruption budget {name_of(own[0])} allows no eviction of pod {name_of(pod)}. "
            "Let it allow one for as long as the move takes."
        )


def check_quotas(replicas: Iterable[Replica], found: Iterable[Object]) -> None:
    """A replica's old claims count until its new ones have taken their place."""
    held, most = Counter[str](), Counter[str]()
    for replica in replicas:
        for move in replica.unmoved:
            held.update(dict.fromkeys(quotas.resources_of(move.storage_class), move.size))
        most |= held
        for move in replica.unmoved:
            freed = requested_bytes(move.claim)
            held.subtract(dict.fromkeys(quotas.resources_of(class_of(move.claim)), freed))
    if obstacle := next(quotas.shortfalls(most, found), None):
        raise Refused(f"The old and the new disks exist side by side. {obstacle}")


def check_zone(storage_class: Object | None, node: Object) -> None:
    terms = [
        [{"operator": "In", **each} for each in term.get("matchLabelExpressions") or ()]
        for term in dig(storage_class, "allowedTopologies") or ()
    ]
    if storage_class and not _reaches(node, terms):
        raise Refused(
            f"Class {name_of(storage_class)} makes no disk in the zone of node {name_of(node)}, "
            "and one pod must mount both disks. Choose a class that allows that zone."
        )


def check_reach(volume: Object, node: Object) -> None:
    required = dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms") or ()
    if not _reaches(node, [term.get("matchExpressions") or [] for term in required]):
        raise Refused(
            f"The new disk was made in another zone than node {name_of(node)}, and one pod must "
            "mount both disks. Use a class with `volumeBindingMode: WaitForFirstConsumer`."
        )


def _reaches(node: Object, terms: Sequence[list[Object]]) -> bool:
    labels = labels_of(node)
    return not terms or any(selectors.matches({"matchExpressions": t}, labels) for t in terms)


def is_unreachable(node: Object | None) -> bool:
    """If so, the phase of its pods is a guess."""
    conditions = dig(node, "status", "conditions") or ()
    return node is None or any(c["type"] == "Ready" and c["status"] != "True" for c in conditions)


def is_exclusive(claim: Object) -> bool:
    """No mover can mount it beside its pod."""
    return "ReadWriteOncePod" in claim["spec"]["accessModes"]


def has_started(pod: Object) -> bool:
    states = (s.get("state") or {} for s in dig(pod, "status", "initContainerStatuses") or ())
    return dig(pod, "status", "phase") != "Pending" or any("waiting" not in s for s in states)


def was_given_up(pod: Object) -> bool:
    """The pod collector sets a phase without hearing from the kubelet."""
    return (condition_of(pod, "DisruptionTarget") or {}).get("reason") == "DeletionByPodGC"


def advice(survey: Survey, wants: Wants) -> Iterator[str]:
    """What the user must still do, once the claims have moved."""
    subject = survey.subject
    if subject["kind"] == CLAIM:
        if manager_of(subject):
            yield f"Put the new values in {manifest_of(subject)} before its next deploy."
        return
    edits: Mapping[str, object] = {
        f"{name}'s {field}": new
        for name, template in templates_of(subject).items()
        if name in wants
        for field, old, new in (
            ("size", format_bytes(requested_bytes(template)), wants[name].size),
            ("class", class_of(template), wants[name].storage_class),
        )
        if new not in (None, old)
    }
    if edits:
        changes = " and ".join(f"{field} to {new}" for field, new in edits.items())
        yield (
            "Its manifest still applies, and a new replica is still born from it. To change that, "
            f"run `kubectl delete statefulset {name_of(subject)} --cascade=orphan`, and deploy "
            f"with {changes}."
        )
    spare = [
        c for name in wants for n, c in survey.claims_of(name).items() if survey.is_leftover(n)
    ]
    if spare:
        yield f"No replica uses {', '.join(map(name_of, spare))}, which stay as they are."
