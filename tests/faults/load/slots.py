"""Who holds the fleet's slots for volume jobs, as the cluster shows it."""

from tasks.runtime.values.objects import REVISIONS, STATEFUL_SETS, name_of, namespace_of
from tasks.volumes.annotations import IN_PROGRESS
from tests.faults.world import SLOTS


def place_of(kube, namespace, name):
    """A job that waits for a slot is not neglected while the slots change hands."""
    holders = sorted(
        (namespace_of(each), name_of(each))
        for resource in (STATEFUL_SETS, REVISIONS)
        for each in kube.list(resource, labels=IN_PROGRESS)
    )
    if (namespace, name) in holders:
        return "in a slot"
    return f"behind {[name for _, name in holders]}" if len(holders) >= SLOTS else "in no slot"
