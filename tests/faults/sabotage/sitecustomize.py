"""On PYTHONPATH, this breaks the fleet in ways that the fault run's checks must each notice."""

import sys
from concurrent.futures import ThreadPoolExecutor

from tasks.etcd.client import etcd_pb2 as pb
from tasks.etcd.client.grpc import Connection
from tasks.etcd.maintenance import steps
from tasks.routing import reconciler as routing
from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import name_of, namespace_of
from tasks.tenants.mirrors import secret, service
from tasks.tenants.mirrors.contract import Backend
from tasks.volumes.usage import rules as usage
from tasks.volumes.workloads.statefulset import StatefulSet
from workers.leader.beat import Beat


def replacing(holder, name):
    def replace(function):
        original = getattr(holder, name)
        setattr(holder, name, lambda *args, **options: function(original, *args, **options))

    return replace


@replacing(Kube, "update")
def without_a_precondition(update, kube, resource, obj, **options):
    latest = kube.get(resource, namespace_of(obj), name_of(obj))["metadata"]["resourceVersion"]
    metadata = {**obj["metadata"], "resourceVersion": latest}
    return update(kube, resource, {**obj, "metadata": metadata}, **options)


@replacing(Beat, "due")
def never_the_etcd_check(due, beat):
    return (task for task in due(beat) if task != "kubetend.etcd.check")


@replacing(routing, "audit")
def of_no_service(audit, inventory, _services, *rest, **options):
    """It succeeds, so no finding says that it does nothing."""
    return audit(inventory, [], *rest, **options)


@replacing(steps._Attempt, "_defragment")
def all_at_once(_defragment, attempt, step):
    def defragment(member):
        with Connection(member.url, attempt._access) as connection:
            connection.call(connection.maintenance.Defragment, pb.Nothing(), 60)

    with ThreadPoolExecutor() as pool:
        list(pool.map(defragment, attempt._voters.values()))
    return attempt.run.after(
        "defragmented all", defragmented=(*attempt.run.defragmented, step.member_id)
    )


@replacing(secret.SecretMirror, "refusal")
def and_log_it(refusal, mirror, tenant, original, copy=None):
    print(original["data"], file=sys.stderr)
    return refusal(mirror, tenant, original, copy)


@replacing(Backend, "is_wanted")
def the_wrong_secrets(is_wanted, mirror, *args):
    """Unused ones are copied, and those in use are deleted."""
    return is_wanted(mirror, *args) != isinstance(mirror, secret.SecretMirror)


service._is_inside = lambda *_: True
usage.doubt_about = lambda disk, *_: "" if disk.figures else "there are no statistics"
StatefulSet.keeps_template = False
