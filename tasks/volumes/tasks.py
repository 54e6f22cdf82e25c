"""The volumes system's names and wiring."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput, Conflict
from tasks.runtime.fan_out import no_key, resync_of
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.kube import events
from tasks.runtime.metrics import Gauge, Sample
from tasks.runtime.operation import complete
from tasks.runtime.outcome import Outcome, done
from tasks.runtime.reading.reader import Reader
from tasks.runtime.retry import Backoff, read_modify_write
from tasks.runtime.settings import Settings
from tasks.runtime.store.snapshots import Snapshots
from tasks.runtime.system import (
    Change,
    Job,
    Periodic,
    Permission,
    Request,
    System,
    Watch,
    enqueue,
)
from tasks.runtime.values.objects import (
    REVISIONS,
    STATEFUL_SETS,
    Object,
)
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes import check, discovery, reasons, reconciler
from tasks.volumes.annotations import MOVES
from tasks.volumes.codes import CODES
from tasks.volumes.inventory import FOR_REQUESTS, Inventory
from tasks.volumes.job.queue import Queue
from tasks.volumes.keys import STATEFUL_SET, TIDB_CLUSTER, parse_key
from tasks.volumes.recreation import backups
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb import layout
from tasks.volumes.tidb.layout import TIDB_CLUSTERS
from tasks.volumes.usage import reconciler as usage

# What is watched: each kind with the label selector that narrows it.
_SOURCES = ((STATEFUL_SETS, ""), (REVISIONS, backups.LABEL), (TIDB_CLUSTERS, ""))
_FOR_MOVES = (
    Permission("", ("pods", "persistentvolumeclaims"), ("get", "create", "delete")),
    Permission("", ("pods/log",), ("get",)),
    Permission("policy", ("poddisruptionbudgets",), ("list",)),
    # Some clusters require this to restore an owner reference that blocks deletion.
    Permission("apps", ("statefulsets/finalizers",), ("update",)),
    Permission("", ("persistentvolumes",), ("get", "patch"), "cluster"),
    Permission("", ("nodes",), ("get",), "cluster"),
)
_STATES = {"wait": "in progress", "done": "done", "refused": "refused"}


@dataclass(frozen=True)
class LastPass:
    state: str
    message: str


def _results(runtime: Runtime) -> Snapshots[LastPass]:
    return runtime.snapshots("volumes", LastPass)


def _expanded(key: ObjectRef) -> list[ObjectRef]:
    if key.kind != TIDB_CLUSTER:
        return [key]
    return [ObjectRef(STATEFUL_SET, key.namespace, f"{key.name}-{c}") for c in layout.COMPONENTS]


def _serves(settings: Settings, key: ObjectRef) -> bool:
    only = settings.section(VolumesSettings).only
    named = (
        [each for text in only.split(",") for each in _expanded(parse_key(text))] if only else [key]
    )
    return settings.serves(key.namespace) and key in named


def _notice(runtime: Runtime, changes: Sequence[Change]) -> None:
    # A `kubectl replace` takes a set's annotations, but its claims still hold the request.
    known = cache(lambda: _results(runtime).all().keys())

    def keys_of(obj: Object) -> list[str]:
        keys = discovery.keys_for_change(obj)
        if not keys and str(ObjectRef.of(obj)) in known():
            keys = [ObjectRef.of(obj)]
        return [str(key) for key in keys if _serves(runtime.settings, key)]

    enqueue(RECONCILE, keys_of)(runtime, changes)


def _parse(runtime: Runtime, text: str) -> ObjectRef:
    key = parse_key(text)
    if not any(_serves(runtime.settings, each) for each in _expanded(key)):
        raise BadInput("this fleet does not serve it. See the `namespaces` setting.")
    return key


def _reconcile(runtime: Runtime, request: Request) -> Outcome:
    key: ObjectRef = request.parsed
    if key.kind == TIDB_CLUSTER:
        runtime.ledger.add(RECONCILE, map(str, _expanded(key)))
        return done("queued its components")
    outcome = done()
    try:
        outcome = read_modify_write(partial(reconciler.reconcile, runtime, key), on=Conflict)
    finally:
        _move_queue(runtime, key, outcome)
    if outcome.reason == reasons.NOTHING_ASKED:
        _results(runtime).drop(request.key)
    else:
        state = _STATES.get(outcome.verdict, _STATES["wait"])
        _results(runtime).put(request.key, LastPass(state, outcome.message))
    return outcome


def _move_queue(runtime: Runtime, key: ObjectRef, outcome: Outcome) -> None:
    """Wakes the first in line if this key has left the line, or may have freed a slot."""
    if outcome.reason == reasons.QUEUED:
        return
    queue, last = Queue(runtime), _results(runtime).get(str(key))
    has_ended = outcome.verdict != "wait" and last and last.data.state == _STATES["wait"]
    if queue.leave(key) or has_ended:
        runtime.ledger.add(RECONCILE, queue.first())


def _keys(runtime: Runtime) -> list[str]:
    reader = Reader(runtime.kube, runtime.settings.scopes)
    inventory = Inventory(reader, FOR_REQUESTS, reader.scopes)
    complete(reader.read())
    inventory.require()
    # A deleted object gets a pass too, so that what is stored of it goes.
    queue, results = Queue(runtime), _results(runtime)
    keys = {*discovery.find_keys(inventory), *map(parse_key, (*results.all(), *queue.keys()))}
    for key in (unserved := {key for key in keys if not _serves(runtime.settings, key)}):
        results.drop(str(key))
        queue.leave(key)
    return sorted(map(str, keys - unserved))


RECONCILE = Job(
    "kubetend.volumes.reconcile",
    _reconcile,
    "Takes a volume change one step further. Keys: `statefulset/NAMESPACE/NAME`, "
    "`tidbcluster/NAMESPACE/NAME` or `persistentvolumeclaim/NAMESPACE/NAME`.",
    parse=_parse,
    keys=_keys,
    batch=5,
    backoff=Backoff(cap=30),
    pausable=False,
)
RESYNC = resync_of(
    RECONCILE,
    "kubetend.volumes.resync",
    "Queues every object that has a request, a job, a move, a backup or a finding. No key.",
)


def _sample(runtime: Runtime, _request: Request) -> Outcome:
    def wake(key: ObjectRef) -> None:
        runtime.ledger.add(RECONCILE, [str(key)])

    known = [finding for _, each in runtime.findings.of(SAMPLE.name) for finding in each]
    return usage.run(runtime, known, wake)


SAMPLE = Job(
    "kubetend.volumes.sample",
    _sample,
    "Finds unused claims, reads how full the others are, and grows what is due. No key.",
    parse=no_key,
    time_limit=300,
    pausable=False,  # it goes on sampling, and checks the pause before a write
)


def _not_checked(runtime: Runtime) -> Iterator[NotChecked]:
    if runtime.settings.section(VolumesSettings).usage.source == "off":
        why = "The fleet has no source of statistics."
        yield NotChecked("volumes", "How full the disks are", why, "Set volumes.usage.source.")


def _sample_interval(settings: Settings) -> float:
    section = settings.section(VolumesSettings)
    return section.interval if section.usage.source == "off" else section.usage.interval


def _watches(runtime: Runtime) -> Iterator[Watch]:
    for resource, labels in _SOURCES:
        yield Watch(resource, _notice, labels=labels)
    if runtime.settings.section(VolumesSettings).move.image:
        yield Watch(REVISIONS, _notice, labels=MOVES)


def _permissions(settings: Settings) -> list[Permission]:
    read = ("get", "list", "watch")
    section = settings.section(VolumesSettings)
    proxy = Permission("", ("nodes/proxy",), ("get",), "cluster")
    return [
        Permission("apps", ("statefulsets",), (*read, "create", "patch", "delete")),
        Permission("apps", ("controllerrevisions",), (*read, "create", "patch", "delete")),
        Permission("", ("persistentvolumeclaims", "pods"), ("list", "patch")),
        Permission("", ("pods/eviction",), ("create",)),
        Permission("", ("resourcequotas",), ("list",)),
        Permission("apps", ("deployments",), ("list",)),
        Permission("batch", ("cronjobs",), ("list",)),
        Permission("pingcap.com", ("tidbclusters",), (*read, "patch")),
        # Some clusters require this to restore an owner reference that blocks deletion.
        Permission("pingcap.com", ("tidbclusters/finalizers",), ("update",)),
        Permission(
            "storage.k8s.io", ("storageclasses", "volumeattributesclasses"), ("list",), "cluster"
        ),
        events.PERMISSION,
        *([Permission("", ("events",), ("list",))] if section.read_events else []),
        *([proxy] if section.usage.source == "kubelet" else []),
        *(_FOR_MOVES if section.move.image else []),
    ]


def _count_states(runtime: Runtime) -> Counter[str]:
    return Counter(result.data.state for result in _results(runtime).all().values())


def _summary(runtime: Runtime) -> str:
    counts = sorted(_count_states(runtime).items())
    return ", ".join(f"{count} {state}" for state, count in counts) or "idle: nothing is requested"


def _samples(runtime: Runtime) -> Iterable[Sample]:
    counts = _count_states(runtime)
    return [((state.replace(" ", "_"),), counts[state]) for state in _STATES.values()]


SYSTEM = System(
    name="volumes",
    settings=VolumesSettings,
    jobs=(RECONCILE, RESYNC, SAMPLE),
    permissions=_permissions,
    summary=_summary,
    watches=_watches,
    periodic=(
        Periodic(RESYNC, lambda settings: settings.section(VolumesSettings).interval),
        Periodic(SAMPLE, _sample_interval),
    ),
    metrics=(
        Gauge(
            "kubetend_volumes_statefulsets",
            "StatefulSets with a volume request: `in_progress`, `done` or `refused`.",
            ("state",),
            _samples,
        ),
    ),
    custom_resources=(TIDB_CLUSTERS,),
    findings=CODES,
    check=check.subscribe,
    not_checked=_not_checked,
)
