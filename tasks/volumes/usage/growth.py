"""Grows the claims that are due, and asks the ordinary job to bring their peers along.

The claim that is filling is written at once, so that no peer, queue or stopped job holds it up. The
file system sizes that a growth was decided on are stored before it, or with it. So no crash and no
loss of Redis can repeat it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tasks.runtime.kube import Kube, events
from tasks.runtime.values import clock
from tasks.runtime.values.objects import CLAIMS, STATEFUL_SETS, Object, name_of, namespace_of
from tasks.runtime.values.quantity import format_bytes
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.annotations import Want, direct_job, job_of, wants_in
from tasks.volumes.claims import marks_for
from tasks.volumes.deploys import standing
from tasks.volumes.deploys.standing import StandingRequest
from tasks.volumes.deploys.writes import give_back_fields
from tasks.volumes.keys import CLAIM, VOLUME
from tasks.volumes.usage import options, rules
from tasks.volumes.usage.assessment import Assessment
from tasks.volumes.usage.groups import Group
from tasks.volumes.usage.rules import Decision


def grow(
    kube: Kube, group: Group, assessments: Sequence[Assessment], wake: Callable[[ObjectRef], None]
) -> None:
    """`wake` asks for a pass over an object that now has a job to run."""
    subject, claims, is_set = group.subject, group.claims, group.key.kind != CLAIM
    due = [(each, disk, decision) for each in assessments for disk, decision in each.due]
    due.sort(key=lambda found: -found[1].fullness)
    for _, disk, decision in due[:1]:  # nothing is recorded of a growth that would be refused
        kube.patch(CLAIMS, claims[disk.name], {"spec": _spec(decision.size)}, dry_run=True)
    growth = options.growth_of(subject) | {
        each.volume: rules.after_growth(each.disks, each.peers_size, each.grown, each.timing)
        for each in assessments
    }
    record = options.as_annotation(subject, growth)
    asked = standing.as_annotations(_with_peers_sizes(group, assessments)) if is_set else {}
    if is_set:
        _annotate_set(kube, subject, record | asked)
    for each, disk, decision in due:
        claim = claims[disk.name]
        if is_set and each.leads(disk):
            # With the request, so that a pass which read the set earlier cannot lower the claim.
            own = {(key := standing.REQUEST + each.volume): asked[key]}
            fits = disk.room is None or each.peers_size <= disk.requested + disk.room
            sized = replace(decision, size=each.peers_size) if fits else decision
            _send(kube, group, claim, sized, {"annotations": own})
        else:
            metadata = _own_job(claim, decision.size)
            metadata["annotations"] |= {} if is_set else record
            _send(kube, group, claim, decision, metadata)
            wake(ObjectRef.of(claim))
    if asked:
        wake(group.key)


def _annotate_set(kube: Kube, stateful_set: Object, marks: Mapping[str, str]) -> None:
    """A peer that keeps failing keeps changing the set's status, which must not hold growth up."""
    live = kube.get(STATEFUL_SETS, namespace_of(stateful_set), name_of(stateful_set))
    same = ("uid", "generation", "annotations")
    is_same = all(live["metadata"].get(key) == stateful_set["metadata"].get(key) for key in same)
    kube.patch(
        STATEFUL_SETS, live if is_same else stateful_set, {"metadata": {"annotations": marks}}
    )


def _with_peers_sizes(
    group: Group, assessments: Sequence[Assessment]
) -> Mapping[str, StandingRequest]:
    requests = standing.requests_of(group.subject, group.claims.values())
    return {
        each.volume: requests.get(each.volume, StandingRequest()).next(
            grown=format_bytes(each.peers_size)
        )
        for each in assessments
        if each.peers_size
    }


def _own_job(claim: Object, size: int) -> Object:
    """The metadata of a job that follows this claim alone. An open one keeps what it asks."""
    job = job_of(claim)
    want = wants_in(job.request if job and job.is_open else {}).get(VOLUME, Want())
    want = replace(want, size=standing.largest(want.size, format_bytes(size)))
    return direct_job(claim, {VOLUME: want}).metadata(claim)


def _send(kube: Kube, group: Group, claim: Object, decision: Decision, metadata: Object) -> None:
    spec, pod_uid = _spec(decision.size), group.mounts[name_of(claim)].pod_uid
    metadata["annotations"] |= marks_for(claim, spec, pod_uid, clock.now())
    sent = kube.patch(CLAIMS, claim, {"spec": spec, "metadata": metadata})
    give_back_fields(kube, CLAIMS, sent)
    message = f"{decision.cause}. Growing it to {format_bytes(decision.size)}."
    events.emit(kube, group.subject, "GrowingOnUsage", message)


def _spec(size: int) -> Object:
    return {"resources": {"requests": {"storage": format_bytes(size)}}}
