"""Replaces a StatefulSet with one that has new templates, under its running pods.

    save a backup -> release the claims -> orphan-delete -> create -> confirm -> restore
    -> await adoption -> discard

Any worker may take up the job after any of these steps, and one that was paused may repeat a step
at any later time. So each step is chosen from live reads, and each write is guarded or harmless.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tasks.runtime.errors import AlreadyExists, Conflict, Refused
from tasks.runtime.kube import Kube, events
from tasks.runtime.outcome import Outcome, done, wait
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_time, parse_time
from tasks.runtime.values.objects import (
    REVISIONS,
    STATEFUL_SETS,
    Object,
    annotations_of,
    finalizers_of,
    is_terminating,
    name_of,
    namespace_of,
    owners_of,
    uid_of,
)
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes import findings
from tasks.volumes.annotations import NUDGED_AT, JobState, job_of
from tasks.volumes.deploys.managers import manifest_of
from tasks.volumes.deploys.writes import give_back_fields
from tasks.volumes.reasons import BLOCKED, PROGRESSING
from tasks.volumes.recreation import backups, retention, rules
from tasks.volumes.recreation.backups import Backup
from tasks.volumes.recreation.preflight import check_successor, find_owner
from tasks.volumes.recreation.rules import (
    PROVISIONAL,
    RETAIN_ALL,
    RETAINED,
    RETENTION,
    ROLLOUT_HELD,
)
from tasks.volumes.rules import Survey
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import is_observed, templates_of
from tasks.volumes.survey import dependents_of, selected, take_survey

_SOON = 0.1  # the set is away, so lost pods are not being replaced
_UNHURRIED = 2.0
_NUDGE_EVERY = 10.0
_STUCK_AFTER = 120.0
_RELEASING = "the old StatefulSet is releasing its claims"


def stuck_after(settings: VolumesSettings) -> float:
    """A recreation is never left unreported for longer than any other part of a job."""
    return min(_STUCK_AFTER, settings.stall_after)


def begin(kube: Kube, survey: Survey, templates: Sequence[Object]) -> Outcome:
    stateful_set = survey.subject
    revisions = selected(kube, REVISIONS, stateful_set)
    reason = rules.rollout_pending(survey) or rules.scaling_pending(survey)
    if not reason and (reason := rules.adoption_pending(survey, revisions)):
        _nudge(kube, stateful_set)
    if reason:
        return _blocked(reason)
    check_successor(kube, stateful_set, templates)
    backup = backups.new_backup(stateful_set, templates, [*survey.pods.values(), *revisions])
    if rules.deletes_claims(stateful_set):
        backups.save(kube, backup)
        retention.retain(kube, stateful_set)
        return _goes_on(_SOON, _RELEASING)
    if reason := retention.release_claims(kube, stateful_set):
        return _blocked(reason)
    return _delete(kube, backup)


def resume(
    kube: Kube, live: Object | None, found: Sequence[Backup], patience: float
) -> Outcome | None:
    """Take the next step of a recreation; None if none is under way. Read `live` first."""
    if live is None:
        return _bring_back(kube, found) if found else None
    if is_terminating(live):
        return _await_deletion(kube, live, found[-1], patience) if found else None
    provisional = PROVISIONAL in annotations_of(live)
    is_retained = RETAINED in annotations_of(live)
    if not found:
        if provisional:
            return _withdraw_late_create(kube, live)
        return _start_over(kube, live) if is_retained else None
    newest = found[-1]
    if newest.version > backups.version_of(live):
        raise Conflict(f"StatefulSet {name_of(live)} changed while it was being read.")
    if uid_of(newest.predecessor) == uid_of(live):
        if is_retained:
            return _release_and_delete(kube, live, newest, patience)
        # No delete can succeed at an older version. At this one, a paused worker's still can.
        backups.discard(kube, [r for r in found if r.version < backups.version_of(live)])
        return None
    if newest.is_in_doubt and not provisional:  # its owner has answered with a new set
        backups.discard(kube, found)
        return None
    if newest.successor is None:
        newest = backups.name_successor(kube, newest, live)
    if provisional and newest.successor != uid_of(live):
        backups.discard(kube, [*found[:-1], newest])
        return _withdraw_late_create(kube, live)
    if provisional:
        live = _restore(kube, live, newest)
    elif job_of(live) is None:  # someone else created it first
        job = _job_for(kube, live, newest)
        live = kube.patch(STATEFUL_SETS, live, {"metadata": job.metadata(live)})
    if reason := _adoption_pending(kube, live):
        _nudge(kube, live)
        return _awaiting(newest, f"recreated; {reason}", patience)
    backups.discard(kube, [*found[:-1], newest])
    return _goes_on(0, "recreated")


def _release_and_delete(kube: Kube, live: Object, saved: Backup, patience: float) -> Outcome:
    """For a set that we have told to retain its claims. `saved` has what it said before."""
    predecessor = saved.predecessor
    if not rules.is_only_retained(live, predecessor):
        return _start_over(kube, live)
    if rules.deletes_claims(live):
        # Paced, since an operator may answer each write at once.
        if abs(clock.now() - (parse_time(annotations_of(live)[RETAINED]) or 0)) > _UNHURRIED:
            retention.retain(kube, live)
        message = "something keeps setting whenDeleted back to Delete; have it set Retain for now"
        return _awaiting(saved, message, patience)
    if give_back_fields(kube, STATEFUL_SETS, live) or not is_observed(live):
        return _awaiting(saved, _RELEASING, patience)
    if reason := retention.release_claims(kube, live):
        return _awaiting(saved, reason, patience)
    # The backup may be old, so what was checked before it is checked again.
    survey, revisions = take_survey(kube, live), selected(kube, REVISIONS, live)
    if (
        rules.rollout_pending(survey)
        or rules.scaling_pending(survey)
        or rules.adoption_pending(survey, revisions)
    ):
        return _start_over(kube, live)
    try:
        check_successor(kube, predecessor, saved.templates)
    except Refused:
        return _start_over(kube, live)
    version = {"resourceVersion": live["metadata"]["resourceVersion"]}
    predecessor["metadata"] = predecessor["metadata"] | version
    dependents = [*survey.pods.values(), *revisions]
    return _delete(kube, backups.new_backup(predecessor, saved.templates, dependents))


def _start_over(kube: Kube, live: Object) -> Outcome:
    retention.put_back(kube, live)
    return _goes_on(0, "the StatefulSet changed before it could be recreated")


def _delete(kube: Kube, backup: Backup) -> Outcome:
    saved = backups.save(kube, backup)
    kube.delete(STATEFUL_SETS, backup.predecessor, unchanged=True, propagation="Orphan")
    if saved:
        backups.note_orphaning(kube, saved)
    return _goes_on(_SOON, "recreating the StatefulSet")


def _await_deletion(kube: Kube, live: Object, newest: Backup, patience: float) -> Outcome:
    is_orphaning = "orphan" in finalizers_of(live)
    is_unnoted = uid_of(newest.predecessor) == uid_of(live) and not newest.is_orphaning
    # An earlier release deleted it with its claims still owned.
    if is_orphaning and is_unnoted and not retention.release_claims(kube, live):
        backups.note_orphaning(kube, newest)
    return _awaiting(newest, "the old StatefulSet is releasing its pods", patience)


def _bring_back(kube: Kube, found: Sequence[Backup]) -> Outcome:
    newest = found[-1]
    predecessor = newest.predecessor
    # The dependents only tell whose delete it was if they are read while the set is away.
    _confirm_absence(kube, found)
    dependents = dependents_of(kube, predecessor)
    _confirm_absence(kube, found)
    was_orphaned = rules.was_orphaned(predecessor, newest.dependents, dependents)
    if newest.successor:
        backups.discard(kube, found)
        return done("its owner deleted the StatefulSet, so it stays deleted")
    if not (was_orphaned or newest.is_orphaning):
        # Or we did, died before noting it, and someone removed the finalizer. Only they know.
        if not newest.is_in_doubt:
            backups.note_orphaning(kube, newest, in_doubt=True)
        finding = backups.about_doubt(found)
        return done(finding.message).with_findings([finding])
    with suppress(AlreadyExists):
        successor = _successor(newest)
        # The preflight cannot see a webhook that is newer, or whose result a full quota hid.
        admitted = kube.create(STATEFUL_SETS, successor, dry_run=True)
        if admitted["spec"]["template"] != successor["spec"]["template"]:
            successor = rules.with_rollout_held(successor)
        created = kube.create(STATEFUL_SETS, successor)
        if not was_orphaned:
            message = (
                "The old StatefulSet lost its orphan finalizer, so its pods restart. Its claims "
                "are kept."
            )
            events.emit(kube, created, "PodsRestarted", message, warning=True)
    return _goes_on(0, "created the new StatefulSet")


def _goes_on(delay: float, message: str) -> Outcome:
    return wait(delay, message, reason=PROGRESSING)


def _blocked(cause: str) -> Outcome:
    message = f"the claims are done; recreation waits because {cause}"
    return wait(_UNHURRIED, message, reason=BLOCKED)


def _awaiting(backup: Backup, message: str, patience: float) -> Outcome:
    """Waits for a controller of Kubernetes, which normally takes under a second."""
    if clock.now() - backup.saved_at < patience:
        return _goes_on(_SOON * 3, message)
    finding = findings.recreation_stuck(ObjectRef.of(backup.predecessor), f"It waits: {message}.")
    return wait(_UNHURRIED, message, reason=BLOCKED).with_findings([finding])


def _confirm_absence(kube: Kube, found: Sequence[Backup]) -> None:
    place = namespace_of(found[-1].predecessor), name_of(found[-1].predecessor)
    if backups.read_backups(kube, *place) != list(found) or kube.find(STATEFUL_SETS, *place):
        raise Conflict(f"Another worker is recreating StatefulSet {place[1]}.")


def _successor(backup: Backup) -> Object:
    return rules.successor_of(backup.predecessor, backup.templates, backup.name)


def _restore(kube: Kube, live: Object, backup: Backup) -> Object:
    predecessor = backup.predecessor
    if annotations_of(live)[PROVISIONAL] != backup.name:
        live = kube.json_patch(STATEFUL_SETS, live, rules.correction(live, _successor(backup)))

    if ROLLOUT_HELD in annotations_of(live):
        live = _undo_mutation(kube, live, predecessor)

    risky: dict[str, object] = {}
    policy = rules.retention_after(predecessor, backup.templates)
    if live["spec"].get(RETENTION) == RETAIN_ALL != policy:
        risky[f"/spec/{RETENTION}"] = policy
    # A reference to an owner that is gone would have the set and its pods collected.
    owners = [o for o in owners_of(predecessor) if find_owner(kube, namespace_of(live), o)]
    if missing := [o for o in owners if o["uid"] not in {has["uid"] for has in owners_of(live)}]:
        risky["/metadata/ownerReferences"] = owners_of(live) + missing
    if risky:
        live = kube.json_patch(STATEFUL_SETS, live, risky)

    # Last and by itself, because every write before it takes the fields that it sets.
    state = _job_for(kube, live, backup).metadata(live)
    restored: dict[str, object] = {}
    for part, changes in state.items():
        merged = {
            **(live["metadata"].get(part) or {}),
            **changes,
            PROVISIONAL: None,
            ROLLOUT_HELD: None,
        }
        restored[f"/metadata/{part}"] = {k: v for k, v in merged.items() if v is not None}
    if managed := predecessor["metadata"].get("managedFields"):
        restored["/metadata/managedFields"] = managed
    events.emit(kube, live, "Recreated", "Recreated with new volume templates, under its pods.")
    return kube.json_patch(STATEFUL_SETS, live, restored)


def _undo_mutation(kube: Kube, live: Object, predecessor: Object) -> Object:
    """Puts back the pod template that admission changed, and only then lets rollouts go on."""

    def put_back(field: str) -> bool:
        nonlocal live
        if live["spec"][field] != (original := predecessor["spec"][field]):
            live = kube.json_patch(STATEFUL_SETS, live, {f"/spec/{field}": original})
        return bool(live["spec"][field] == original)

    if put_back("template") and put_back("updateStrategy"):
        return live
    message = (
        "Admission changed the pod template, so updateStrategy is left at OnDelete and no pod "
        "restarts. Set it back when the pods may roll."
    )
    events.emit(kube, live, "RolloutHeld", message, warning=True)
    return live


def _job_for(kube: Kube, successor: Object, backup: Backup) -> JobState:
    """The job goes on if the templates are right. Either way, it never deletes again."""
    job = job_of(backup.predecessor) or JobState("done")
    is_right = rules.summary(templates_of(successor).values()) == rules.summary(backup.templates)
    if is_right or not job.is_open:  # git first recreates after its job, and git has the last word
        return job
    message = (
        "The claims are changed, but the StatefulSet was created again with other templates "
        f"before we could. Update {manifest_of(successor)}, then run "
        "`kubetend volumes modify` again."
    )
    events.emit(kube, successor, "VolumesStopped", message, warning=True)
    return replace(job, phase="stopped", message=message)


def _withdraw_late_create(kube: Kube, live: Object) -> Outcome:
    """A paused worker's create brought back a set that its owner had deleted meanwhile."""
    born = live["metadata"]["creationTimestamp"]
    older = [d for d in dependents_of(kube, live) if d["metadata"]["creationTimestamp"] < born]
    if any(not is_terminating(dependent) for dependent in older):
        raise Refused(
            "It was created from a backup that is gone, and pods that are not ours to delete "
            f"depend on it. Check its spec, set its {RETENTION} as you want it, and remove "
            f"the annotation {PROVISIONAL}."
        )
    kube.delete(STATEFUL_SETS, live, unchanged=True)  # it retains every claim
    return done("withdrew a late copy of a StatefulSet that its owner had deleted")


def _adoption_pending(kube: Kube, live: Object) -> str:
    return rules.adoption_pending(take_survey(kube, live), selected(kube, REVISIONS, live))


def _nudge(kube: Kube, live: Object) -> None:
    """The controller watches neither revisions nor claims. If its cache of them lagged when it
    last looked, it adopts them only at the next change to the set.
    """
    last = annotations_of(live).get(NUDGED_AT) or live["metadata"]["creationTimestamp"]
    if (now := clock.now()) - (parse_time(last) or 0) > _NUDGE_EVERY:
        kube.patch(
            STATEFUL_SETS, live, {"metadata": {"annotations": {NUDGED_AT: format_time(now)}}}
        )
