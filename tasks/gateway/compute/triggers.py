"""Asks for a computation when something that statuses depend on has changed."""

from collections.abc import Iterator, Sequence
from functools import partial

from tasks.gateway.kinds import GRANTS, JUDGED, address_of
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.context import Runtime
from tasks.runtime.store.snapshots import Snapshots
from tasks.runtime.system import EVERYTHING, Change, Job, Watch
from tasks.runtime.values.objects import CONFIG_MAPS, NAMESPACES, SECRETS, SERVICES, uid_of

REFERENCES = "references"


def references(runtime: Runtime) -> Snapshots[set[str]]:
    return runtime.snapshots("gateway", set[str])


def watches(job: Job, runtime: Runtime) -> Iterator[Watch]:
    settings = runtime.settings.section(GatewaySettings)
    if not settings.compute:
        return
    for resource in (*(kind.resource for kind in JUDGED), GRANTS, NAMESPACES):
        yield Watch(resource, partial(on_specs, job, {}))
    for resource in (SERVICES, CONFIG_MAPS, *([SECRETS] if settings.read_secrets else [])):
        yield Watch(resource, partial(on_referenced, job))


def on_specs(job: Job, seen: dict[str, int], runtime: Runtime, changes: Sequence[Change]) -> None:
    """A new status leaves the generation alone, so our own writes ask for nothing."""
    is_news = False
    for change in changes:
        uid, generation = uid_of(change.object), change.object["metadata"].get("generation")
        is_news |= change.type != "MODIFIED" or not generation or seen.get(uid) != generation
        seen[uid] = generation
        if change.type == "DELETED":
            del seen[uid]
    if is_news:
        runtime.ledger.add(job, [EVERYTHING])


def on_referenced(job: Job, runtime: Runtime, changes: Sequence[Change]) -> None:
    used = references(runtime).get(REFERENCES)
    if not used or any(address_of(change.object) in used.data for change in changes):
        runtime.ledger.add(job, [EVERYTHING])
