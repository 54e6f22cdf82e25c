"""Finds out, without writing, whether a move could be carried out."""

import secrets
from collections.abc import Mapping
from contextlib import suppress

from tasks.runtime.errors import AlreadyExists, Denied, Invalid, Refused, Vetoed
from tasks.runtime.values.objects import (
    BUDGETS,
    CLAIMS,
    PODS,
    QUOTAS,
    VOLUMES,
    Object,
    dig,
    name_of,
    uid_of,
)
from tasks.runtime.values.quantity import format_bytes
from tasks.volumes.annotations import job_of
from tasks.volumes.keys import command_for
from tasks.volumes.move import bindings, manifests, rules
from tasks.volumes.move.observed import Observed
from tasks.volumes.move.rules import ClaimMove, Replica
from tasks.volumes.move.state import Disk, Move, Volume


def check_start(seen: Observed, move: Move, image: str, used: Mapping[str, int]) -> list[Replica]:
    """Raises Refused. What the caller has no right to ask is left to the fleet, which asks too."""
    survey = seen.with_classes()
    rules.check_request(survey, move.wants, allow_owned=move.allow_owned)
    replicas = rules.replicas_of(survey, move.wants, move.unfinished)
    if not (waiting := [replica for replica in replicas if replica.unmoved]):
        return replicas
    if (job := job_of(survey.subject)) and job.phase == "running":
        cancel = command_for("cancel", seen.key)
        raise Refused(f"Its volumes are being changed. Wait for that, or run `{cancel}`.")
    for replica in waiting:
        check_claims(seen, replica, used)
    if why := rules.disturbance(survey):
        raise Refused(f"No replica may be stopped while {why}. Wait for that to pass.")
    with suppress(Denied):
        rules.check_quotas(waiting, seen.kube.list(QUOTAS, seen.key.namespace))
    budgets: list[Object] = []
    with suppress(Denied):
        budgets += seen.kube.list(BUDGETS, seen.key.namespace)
    for replica in waiting:
        if replica.pod:
            rules.check_budgets(replica.pod, budgets)
        if node := seen.node(dig(replica.pod, "spec", "nodeName")):
            for each in replica.unmoved:
                rules.check_zone((survey.storage_classes or {}).get(each.storage_class or ""), node)
    try:
        _try_writes(seen, waiting[0], image)
    except (Vetoed, Invalid) as error:
        raise Refused(f"A dry run failed. {error} Remove that cause and ask again.") from error
    return replicas


def check_claims(seen: Observed, replica: Replica, used: Mapping[str, int]) -> None:
    for each in replica.unmoved:
        rules.check_claim(each, seen.sharing(each.name, replica.pod), used.get(each.name))


def disk_for(move: ClaimMove, old: Volume) -> Disk:
    claim, size = move.claim, format_bytes(move.size)
    inherited = manifests.inheritance(claim)
    return Disk(
        inherited, uid_of(claim), move.template, size, move.storage_class, move.most_bytes, old
    )


def _try_writes(seen: Observed, replica: Replica, image: str) -> None:
    kube, token, copies = seen.kube, secrets.token_hex(4), []
    for number, each in enumerate(replica.unmoved):
        disk = disk_for(each, Volume(each.claim["spec"]["volumeName"], "", ""))
        temporary = manifests.temporary_claim(seen.metadata(f"{token}-{number}"), disk)
        copies.append(manifests.Copy(each.name, name_of(temporary), each.most_bytes))
        for claim in (temporary, manifests.claim_on(disk, token, seen.stateful_set)):
            with suppress(Denied, AlreadyExists):  # the name is looked at only after admission
                kube.create(CLAIMS, claim, dry_run=True)
        with suppress(Denied):
            retained = {"spec": {"persistentVolumeReclaimPolicy": bindings.RETAIN}}
            kube.patch(VOLUMES, kube.get(VOLUMES, None, disk.old.name), retained, dry_run=True)
    names = [each.name for each in replica.unmoved]
    taken = replica.pod and manifests.taken_from(replica.pod, names)
    mover = manifests.mover(seen.metadata(token), image, "final", copies, taken)
    try:
        with suppress(Denied):
            kube.create(PODS, mover, dry_run=True)
    except Vetoed as error:
        if mover["spec"]["securityContext"]["runAsUser"] or "PodSecurity" not in str(error):
            raise
        raise Refused(
            "Its mover must run as root, since no single other user is known to write the disk, "
            f"and that is not allowed here. Give the workload one `runAsUser`. {error}"
        ) from error
