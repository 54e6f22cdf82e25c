"""The volumes system's names and wiring."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from tasks.runtime.context import Runtime
from tasks.runtime.errors import Conflict, NotServed, Refused
from tasks.runtime.kube import events
from tasks.runtime.metrics import Gauge, Sample
from tasks.runtime.objects import (
    REVISIONS,
    STATEFUL_SETS,
    Object,
    Resource,
    annotations_of,
    name_of,
    namespace_of,
)
from tasks.runtime.outcome import Outcome, done, refused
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
from tasks.volumes import reconciler
from tasks.volumes.annotations import JOB, wants_in
from tasks.volumes.keys import STATEFUL_SET, TIDB_CLUSTER, Key
from tasks.volumes.recreation import backups
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb import layout
from tasks.volumes.tidb.layout import TIDB_CLUSTERS

# Where work is found: each kind with the label selector that narrows it.
_SOURCES: dict[Resource, str] = {STATEFUL_SETS: "", REVISIONS: backups.LABEL, TIDB_CLUSTERS: ""}
_STATES = {"wait": "in progress", "done": "done", "refused": "refused"}


@dataclass(frozen=True)
class LastPass:
    state: str
    message: str


def _results(runtime: Runtime) -> Snapshots[LastPass]:
    return runtime.snapshots("volumes", LastPass)


def _sets_named_by(key: Key) -> list[Key]:
    if key.kind == STATEFUL_SET:
        return [key]
    return [Key(STATEFUL_SET, key.namespace, f"{key.name}-{c}") for c in layout.COMPONENTS]


def _serves(settings: Settings, key: Key) -> bool:
    only = settings.section(VolumesSettings).only
    return settings.serves(key.namespace) and (not only or key in _sets_named_by(Key.parse(only)))


def _keys_of(settings: Settings, obj: Object) -> list[str]:
    annotations = annotations_of(obj)
    names = []
    if obj["kind"] == REVISIONS.kind and backups.STATEFUL_SET in annotations:
        names = [annotations[backups.STATEFUL_SET]]
    elif obj["kind"] == TIDB_CLUSTERS.kind and layout.is_driven(obj):
        names = [f"{name_of(obj)}-{component}" for component in layout.components_in(obj)]
    elif obj["kind"] == STATEFUL_SETS.kind and (
        JOB in annotations or wants_in(annotations) or layout.component_of(obj)
    ):
        names = [name_of(obj)]
    keys = (Key(STATEFUL_SET, namespace_of(obj), name) for name in names)
    return [str(key) for key in keys if _serves(settings, key)]


def _reconcile(runtime: Runtime, request: Request) -> Outcome:
    if request.key == EVERYTHING:
        return _resync(runtime, request)
    key = Key.parse(request.key)
    if key.kind == TIDB_CLUSTER:
        runtime.ledger.add(RECONCILE, map(str, _sets_named_by(key)))
        return done("queued its components")
    if not _serves(runtime.settings, key):
        return refused("This fleet does not serve it. See the `namespaces` setting.")
    try:
        outcome = read_modify_write(partial(reconciler.reconcile, runtime, key), on=Conflict)
    except Refused as refusal:
        outcome = refused(str(refusal))
    results = _results(runtime)
    if outcome is None:
        results.drop(request.key)
        return done("nothing is asked of it")
    results.put(request.key, LastPass(_STATES[outcome.verdict], outcome.message))
    return outcome


def _resync(runtime: Runtime, _request: Request) -> Outcome:
    keys = set(_results(runtime).all())  # so that a deleted set's result is dropped
    for resource, labels in _SOURCES.items():
        for scope in runtime.settings.scopes:
            with suppress(NotServed):
                for obj in runtime.kube.list(resource, scope, labels=labels):
                    keys.update(_keys_of(runtime.settings, obj))
    runtime.ledger.add(RECONCILE, sorted(keys))
    return done(f"queued {len(keys)}")


RECONCILE = Job(
    "kubetend.volumes.reconcile",
    _reconcile,
    "Takes a volume change one step further. Keys: `statefulset/NAMESPACE/NAME` or "
    "`tidbcluster/NAMESPACE/NAME`.",
    batch=5,
    backoff=Backoff(cap=30),
    pausable=False,
)
RESYNC = Job(
    "kubetend.volumes.resync",
    _resync,
    "Queues every StatefulSet that has a request, a job or a record. No key.",
    pausable=False,
)


def _watches(runtime: Runtime) -> Iterator[Watch]:
    handle = enqueue(RECONCILE, partial(_keys_of, runtime.settings))
    for resource, labels in _SOURCES.items():
        yield Watch(resource, handle, labels=labels)


def _permissions(_settings: Settings) -> list[Permission]:
    read = ("get", "list", "watch")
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
    jobs=(RECONCILE, RESYNC),
    permissions=_permissions,
    summary=_summary,
    watches=_watches,
    periodic=(Periodic(RESYNC, lambda settings: settings.section(VolumesSettings).interval),),
    metrics=(
        Gauge(
            "kubetend_volumes_statefulsets",
            "StatefulSets with a volume request: `in_progress`, `done` or `refused`.",
            ("state",),
            _samples,
        ),
    ),
    custom_resources=(TIDB_CLUSTERS,),
)
