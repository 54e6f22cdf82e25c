"""What a user can ask of the etcd system.

gRPC and the metrics parser are imported late, because `etcd status` needs neither.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tasks.etcd import checks, reconciler, tasks
from tasks.etcd.checks import WINDOW as WINDOW
from tasks.etcd.checks import Check as Check
from tasks.etcd.maintenance import job, session
from tasks.etcd.maintenance.job import require_allowed as require_allowed
from tasks.etcd.maintenance.rules import Run as Run
from tasks.etcd.maintenance.session import Here as Here
from tasks.etcd.report import ApiServerReport, ClustersReport
from tasks.etcd.rules import feature_named as feature_named
from tasks.etcd.settings import Cluster
from tasks.etcd.tasks import supports as supports
from tasks.runtime.context import Runtime
from tasks.runtime.fleet.client import Fleet
from tasks.runtime.operation import Operation, Progress
from tasks.runtime.values.text import plural


def check_on_fleet(
    fleet: Fleet, clusters: Sequence[Cluster], hashes: bool, timeout: float | None
) -> Operation[ClustersReport | None]:
    """With no timeout, it only asks."""
    fleet.require("etcd", advice="check from here with --standalone")
    keys, names = reconciler.keys_of(clusters), [cluster.name for cluster in clusters]
    since = fleet.runtime.ledger.add(tasks.PROBE, keys)
    fleet.runtime.ledger.add(tasks.COMPARE, compared := names if hashes else [])
    yield Progress(f"Asked the fleet to check {plural(len(keys), 'endpoint')}.")
    if timeout is None:
        return None
    for each, awaited in ((tasks.PROBE, keys), (tasks.COMPARE, compared), (tasks.ASSESS, names)):
        fleet.ask(each, awaited, timeout=timeout, since=since)
    return status(fleet, names)


def check_through_api_server(runtime: Runtime, window: float) -> Operation[ApiServerReport]:
    from tasks.etcd.api_server import look

    yield Progress(f"Watching the API server's metrics for {window:g} s.")
    return look(runtime.kube, window).report()


def status(fleet: Fleet, names: Sequence[str]) -> ClustersReport:
    return ClustersReport.of(reconciler.stored_states(fleet.runtime, *names))


def usage(cluster: Cluster, timeout: float, discover: bool) -> dict[str, Any]:
    measured = checks.usage_of(cluster, timeout, discover=discover)
    return {"cluster": cluster.name, **measured.as_json()}


def usage_through_api_server(runtime: Runtime) -> dict[str, Any]:
    from tasks.etcd.api_server import read_metrics

    return read_metrics(runtime.kube).usage()


def snapshot(
    cluster: Cluster, file: Path, timeout: float, discover: bool
) -> tuple[dict[str, Any], str]:
    from tasks.etcd.maintenance.backup import save_from_any

    return save_from_any(cluster, file, timeout, discover)


def maintain_here(here: Here, asked: Run, confirm: Callable[[], None]) -> Operation[Run]:
    run = yield from session.plan_and_ask(here, here, asked, confirm)
    return (yield from session.follow(here.runs(run))) if run.state == "running" else run


def maintain_on_fleet(
    fleet: Fleet,
    cluster: Cluster,
    asked: Run,
    confirm: Callable[[], None],
    here: Here | None,
    *,
    wait: bool,
    timeout: float,
) -> Operation[Run]:
    """`here` saves a snapshot first: a worker writes only where its own settings say."""
    runner = session.OnFleet(fleet, tasks.MAINTAIN, cluster, timeout)
    if not asked.dry_run and (run := job.under_way(fleet.runtime, cluster.name)):
        yield Progress(
            f"Maintenance of {cluster.name} is already under way, as it was asked for then."
        )
    else:
        run = yield from session.plan_and_ask(runner, here, asked, confirm)
    if run.state == "running" and wait:
        return (yield from session.follow(runner.runs(run), shown=len(run.log)))
    if run.state == "running":
        runner.submit(run)
        yield Progress("The fleet goes on. See `kubetend status`, or Flower.")
    return run
