"""The volumes system's names and wiring."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput, Conflict
from tasks.runtime.kube import events
from tasks.runtime.metrics import Gauge, Sample
from tasks.runtime.objects import (
    REVISIONS,
    STATEFUL_SETS,
    Object,
    Resource,
)
from tasks.runtime.outcome import Outcome, done, ignored
from tasks.runtime.retry import Backoff, read_modify_write
from tasks.runtime.settings import Settings
from tasks.runtime.store.snapshots import Snapshots
from tasks.runtime.system import (
    EVERYTHING,
    Job,
    Periodic,
    Permission,
    Request,
    System,
    Watch,
    enqueue,
)
from tasks.volumes import discovery, findings, reasons, reconciler
from tasks.volumes.job.queue import Queue
from tasks.volumes.keys import STATEFUL_SET, TIDB_CLUSTER, Key
from tasks.volumes.recreation import backups
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb import layout
from tasks.volumes.tidb.layout import TIDB_CLUSTERS
from tasks.volumes.usage import codes as usage_codes
from tasks.volumes.usage import reconciler as usage

# What is watched: each kind with the label selector that narrows it.
_SOURCES: dict[Resource, str] = {STATEFUL_SETS: "", REVISIONS: backups.LABEL, TIDB_CLUSTERS: ""}
_STATES = {"wait": "in progress", "done": "done", "refused": "refused"}


@dataclass(frozen=True)
class LastPass:
    state: str
    message: str


def _results(runtime: Runtime) -> Snapshots[LastPass]:
    return runtime.snapshots("volumes", LastPass)


def _expanded(key: Key) -> list[Key]:
    if key.kind != TIDB_CLUSTER:
        return [key]
    return [Key(STATEFUL_SET, key.namespace, f"{key.name}-{c}") for c in layout.COMPONENTS]


def _serves(settings: Settings, key: Key) -> bool:
    only = settings.section(VolumesSettings).only
    named = (
        [each for text in only.split(",") for each in _expanded(Key.parse(text))] if only else [key]
    )
    return settings.serves(key.namespace) and key in named


def _keys_of(settings: Settings, obj: Object) -> list[str]:
    return [str(key) for key in discovery.keys_for_change(obj) if _serves(settings, key)]


def _reconcile(runtime: Runtime, request: Request) -> Outcome:
    if request.key == EVERYTHING:
        return _resync(runtime, request)
    try:
        key = Key.parse(request.key)
    except BadInput as error:
        return ignored(str(error))
    if key.kind == TIDB_CLUSTER:
        runtime.ledger.add(RECONCILE, map(str, _expanded(key)))
        return done("queued its components")
    outcome = ignored("this fleet does not serve it. See the `namespaces` setting.")
    try:
        if _serves(runtime.settings, key):
            outcome = read_modify_write(partial(reconciler.reconcile, runtime, key), on=Conflict)
    finally:
        _move_queue(runtime, key, outcome)
    if outcome.reason in (reasons.NOTHING_ASKED, "ignored"):
        _results(runtime).drop(request.key)
    else:
        state = _STATES.get(outcome.verdict, _STATES["wait"])
        _results(runtime).put(request.key, LastPass(state, outcome.message))
    return outcome


def _move_queue(runtime: Runtime, key: Key, outcome: Outcome) -> None:
    """Wakes the first in line if this key has left the line, or may have freed a slot."""
    if outcome.reason == reasons.QUEUED:
        return
    queue, last = Queue(runtime), _results(runtime).get(str(key))
    has_ended = outcome.verdict != "wait" and last and last.data.state == _STATES["wait"]
    if queue.leave(key) or has_ended:
        runtime.ledger.add(RECONCILE, queue.first())


def _resync(runtime: Runtime, _request: Request) -> Outcome:
    # These get a pass too, so that what is stored of a deleted object goes.
    keys = {
        *_results(runtime).all(),
        *runtime.findings.keys(RECONCILE.name),
        *Queue(runtime).keys(),
    }
    for scope in runtime.settings.scopes:
        found = discovery.find_keys(runtime.kube, scope)
        keys.update(str(key) for key in found if _serves(runtime.settings, key))
    runtime.ledger.add(RECONCILE, sorted(keys))
    return done(f"queued {len(keys)}")


RECONCILE = Job(
    "kubetend.volumes.reconcile",
    _reconcile,
    "Takes a volume change one step further. Keys: `statefulset/NAMESPACE/NAME`, "
    "`tidbcluster/NAMESPACE/NAME` or `persistentvolumeclaim/NAMESPACE/NAME`.",
    batch=5,
    backoff=Backoff(cap=30),
    pausable=False,
)
RESYNC = Job(
    "kubetend.volumes.resync",
    _resync,
    "Queues every object that has a request, a job, a backup or a finding. No key.",
    pausable=False,
)


def _sample(runtime: Runtime, request: Request) -> Outcome:
    if request.key != EVERYTHING:
        return ignored("sampling covers every claim, so it takes no key.")
    if runtime.settings.section(VolumesSettings).usage.source == "off":
        usage.stored(runtime).keep_only(())
        return done("idle: volumes.usage.source is off")

    def wake(key: Key) -> None:
        runtime.ledger.add(RECONCILE, [str(key)])

    known = [finding for _, each in runtime.findings.of(SAMPLE.name) for finding in each]
    return usage.run(runtime, known, wake)


SAMPLE = Job(
    "kubetend.volumes.sample",
    _sample,
    "Reads how full the claims are, and starts the jobs that are due. No key.",
    time_limit=300,
    pausable=False,  # it goes on sampling, and checks the pause before a write
)


def _sample_interval(settings: Settings) -> float:
    section = settings.section(VolumesSettings)
    return section.interval if section.usage.source == "off" else section.usage.interval


def _watches(runtime: Runtime) -> Iterator[Watch]:
    handle = enqueue(RECONCILE, partial(_keys_of, runtime.settings))
    for resource, labels in _SOURCES.items():
        yield Watch(resource, handle, labels=labels)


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
        Permission("pingcap.com", ("tidbclusters",), (*read, "patch")),
        # Some clusters require this to restore an owner reference that blocks deletion.
        Permission("pingcap.com", ("tidbclusters/finalizers",), ("update",)),
        Permission(
            "storage.k8s.io", ("storageclasses", "volumeattributesclasses"), ("list",), "cluster"
        ),
        events.PERMISSION,
        *([Permission("", ("events",), ("list",))] if section.read_events else []),
        *([proxy] if section.usage.source == "kubelet" else []),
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
    findings=(*findings.CODES, *usage_codes.CODES),
)
