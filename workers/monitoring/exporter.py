"""`/metrics`. The numbers live in Redis and only the active leader shows them, so sums are true."""

from collections import Counter
from collections.abc import Iterator
from http import HTTPStatus

import structlog
from prometheus_client import generate_latest
from prometheus_client.core import Metric as Family

from tasks.runtime import passes
from tasks.runtime.context import Runtime
from tasks.runtime.fleet import findings, report
from tasks.runtime.metrics import Gauge
from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.members import Roster, active_leader
from workers.monitoring.server import Reply
from workers.systems import enabled

log = structlog.get_logger()

_SYSTEM = ("system",)
LEADER = Gauge("kubetend_leader", "1 on the active leader, 0 on a standby.")
REDIS_UP = Gauge("kubetend_redis_up", "Whether Redis answers this leader, active or standby.")
KUBERNETES_UP = Gauge("kubetend_kubernetes_up", "Whether the pause record can be read.")
WORKERS = Gauge("kubetend_workers", "Live workers.")
SLOTS = Gauge("kubetend_worker_slots", "Child processes of all live workers.")
DEPTH = Gauge("kubetend_queue_depth", "Keys that wait for a worker.", _SYSTEM)
AGE = Gauge("kubetend_queue_age_seconds", "How long the oldest of them has waited.", _SYSTEM)
RUNNING = Gauge("kubetend_running_keys", "Keys that a worker has in hand.", _SYSTEM)
FAILING = Gauge(
    "kubetend_failing_keys", "Keys whose last pass ended failed or refused.", ("system", "outcome")
)
PAUSED = Gauge("kubetend_paused", "1 while the system is paused.", _SYSTEM)
FINDINGS = Gauge(
    "kubetend_findings",
    "What `kubetend findings` lists. A code with none has no series.",
    ("system", "code", "severity"),
)
METRICS = (
    *(LEADER, REDIS_UP, KUBERNETES_UP, WORKERS, SLOTS),
    *(DEPTH, AGE, RUNNING, FAILING, PAUSED, FINDINGS),
)


class Exporter:
    def __init__(self, runtime: Runtime, leader_name: str) -> None:
        self._runtime = report.impatient(runtime)
        self._systems = enabled(runtime.settings)
        self._name = leader_name

    def page(self) -> Reply:
        return HTTPStatus.OK, generate_latest(self).decode()

    def collect(self) -> list[Family]:
        try:
            leading = active_leader(self._runtime.store) == self._name
            fleet = [*self._fleet(), *self._declared()] if leading else []
        except StoreError:
            return [LEADER.of(0), REDIS_UP.of(0)]
        return [LEADER.of(leading), REDIS_UP.of(1), *fleet]

    def _fleet(self) -> Iterator[Family]:
        runtime = self._runtime
        workers = Roster(runtime.store, "worker").live()
        yield WORKERS.of(len(workers))
        yield SLOTS.of(sum(worker.slots for worker in workers))

        backlogs = {(s.name,): report.backlog_of(runtime, s) for s in self._systems}
        yield DEPTH.showing((name, each.queued) for name, each in backlogs.items())
        yield AGE.showing((name, each.oldest_seconds) for name, each in backlogs.items())
        yield RUNNING.showing((name, each.running) for name, each in backlogs.items())

        failing = Counter(
            {(s.name, outcome): 0 for s in self._systems for outcome in ("failed", "refused")}
        )
        for system in self._systems:
            failing.update((system.name, key.outcome) for key in report.failing_in(runtime, system))
        yield FAILING.showing(failing.items())

        shown = findings.current(runtime, self._systems).findings
        yield FINDINGS.showing(Counter((f.system, f.code, f.severity) for f in shown).items())

        paused, _ = report.pauses(runtime)
        yield KUBERNETES_UP.of(paused is not None)
        if paused is not None:
            yield PAUSED.showing(([s.name], s.name in paused) for s in self._systems)

    def _declared(self) -> Iterator[Family]:
        for metric in (*passes.METRICS, *(m for system in self._systems for m in system.metrics)):
            try:
                yield metric.collect(self._runtime)
            except StoreError:
                raise
            except Exception as error:  # one system's fault must not blind every alert
                log.error("metric not collected", metric=metric.name, exc_info=error)
