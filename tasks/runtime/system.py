"""How a system declares itself: its jobs, watches, schedule, permissions and reports."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from tasks.runtime.context import Runtime
from tasks.runtime.findings.finding import Code
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.metrics import Metric
from tasks.runtime.outcome import Outcome
from tasks.runtime.permissions import Permission as Permission
from tasks.runtime.retry import Backoff
from tasks.runtime.settings import Section, Settings
from tasks.runtime.values.objects import Object, Resource, stamp_of

if TYPE_CHECKING:
    from tasks.runtime.kube import Kube
    from tasks.runtime.reading.reader import Reader

# The key that beat sends, and that a task called with no key gets.
EVERYTHING = "*"


@dataclass(frozen=True)
class Request:
    """Names what one pass is about."""

    key: str
    failures: int = 0
    preloaded: Any = None
    parsed: Any = None  # what the job's `parse` made of the key


@dataclass(frozen=True)
class Job:
    """A Celery task that runs one pass per key, under the ledger.

    A pass that raises `Refused` ends refused; any other exception fails it.
    """

    name: str  # kubetend.<system>.<verb>
    run: Callable[[Runtime, Request], Outcome]
    help: str
    # Raises BadInput for a key that names nothing that this fleet serves, which is then ignored.
    # It asks no cluster. If it gives an ObjectRef, the key's failures concern only that namespace.
    parse: Callable[[Runtime, str], Any] = lambda _runtime, key: key
    # Every key that there is now. With this, `*` queues them all, and `run` never sees it.
    keys: Callable[[Runtime], Iterable[str]] | None = None
    batch: int = 1  # the most keys in one message, under a backlog
    threads: int = 1  # passes of one message that run side by side
    share: float = 0.5  # the part of the fleet's slots that one lane may fill
    lane: Callable[[str], str] = lambda _key: ""  # keys that may stall together share a lane
    backoff: Backoff = field(default_factory=Backoff)
    time_limit: float = 60.0  # for one message; the lease is renewed until then
    pausable: bool = True  # if not, the pass writes nothing or checks the pause itself
    # Fetches something for all keys of a message at once; each pass finds it in `preloaded`.
    preload: Callable[[Runtime, Sequence[str]], Mapping[str, Any]] | None = None

    @property
    def system(self) -> str:
        return self.name.split(".")[1]


@dataclass(frozen=True)
class Call:
    """A Celery task that runs at once, outside the ledger, and whose result the caller may read.

    `run` takes the runtime and the task's arguments. It must not write to a cluster.
    """

    name: str
    run: Callable[..., Any]
    help: str


@dataclass(frozen=True)
class Periodic:
    """Beat adds EVERYTHING to this job at each interval. So do a new leader and `resume`."""

    job: Job
    interval: Callable[[Settings], float]


@dataclass(frozen=True)
class Change:
    type: Literal["LISTED", "ADDED", "MODIFIED", "DELETED"]
    object: Object

    @property
    def stamp(self) -> str:
        """What `Ledger.notice` needs to know an echo; empty where this cannot be one."""
        return stamp_of(self.object) if self.type in ("ADDED", "MODIFIED") else ""


Handler = Callable[[Runtime, Sequence[Change]], None]


@dataclass(frozen=True)
class RetryAfter:
    """A server's Retry-After, shared with the passes that use the same server."""

    remaining: Callable[[], float]
    note: Callable[[float], None]


@dataclass(frozen=True)
class Watch:
    """A list and watch that the leader keeps open. If `handle` raises, it lists again.

    Deletions that fall between two lists are not reported: a periodic job must cover them.
    """

    resource: Resource
    handle: Handler = field(compare=False)
    labels: str = ""
    fields: str = ""
    namespaces: tuple[str | None, ...] | None = None  # by default, those in the settings
    cluster: Kube | None = None  # by default the fleet's own; a new client restarts the watch
    retry_after: RetryAfter | None = field(default=None, compare=False)


def enqueue(job: Job, keys_of: Callable[[Object], Iterable[str]]) -> Handler:
    """The usual handler: a changed object adds its keys, unless their own pass changed it."""

    def handle(runtime: Runtime, changes: Sequence[Change]) -> None:
        runtime.ledger.notice(job, ((key, c.stamp) for c in changes for key in keys_of(c.object)))

    return handle


@dataclass(frozen=True)
class System:
    name: str
    settings: type[Section]
    jobs: Sequence[Job]
    permissions: Callable[[Settings], Sequence[Permission]]
    # One line for `kubetend status`, from Redis and the settings alone. It says so when idle.
    summary: Callable[[Runtime], str]
    # Asked every few seconds, so the set of watches can follow the world.
    watches: Callable[[Runtime], Iterable[Watch]] = lambda _runtime: ()
    periodic: Sequence[Periodic] = ()
    calls: Sequence[Call] = ()
    metrics: Sequence[Metric] = ()
    custom_resources: Sequence[Resource] = ()  # used where installed; `doctor` reports on them
    findings: Iterable[Code] = ()  # all that it can report
    # Its part of `kubetend check`: it subscribes, and returns what judges after the read.
    check: Callable[[Runtime, Reader], Callable[[], Report]] | None = None
    # What the fleet leaves out because of its settings. Passes report what they could not read.
    not_checked: Callable[[Runtime], Iterable[NotChecked]] = lambda _runtime: ()
