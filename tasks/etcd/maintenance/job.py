"""Maintenance on the fleet: one step a pass.

`<prefix>:snapshots:etcd-maintenance` holds each cluster's latest `Run`, and never expires. Losing
it forgets the request: no further step is taken, and the next run finishes the work. A pass never
starts a run by itself, so a repeated message cannot turn a dry run into a real one.
"""

from collections.abc import Iterator

from tasks.etcd import codes, reconciler
from tasks.etcd.health.membership import Membership
from tasks.etcd.health.observe import subject_of
from tasks.etcd.maintenance import rules
from tasks.etcd.maintenance.rules import Run
from tasks.etcd.settings import Cluster, EtcdSettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import Refused
from tasks.runtime.ledger.lease import current_claim
from tasks.runtime.outcome import Outcome, done, wait
from tasks.runtime.passes import PAUSED
from tasks.runtime.store.snapshots import Snapshots
from tasks.runtime.values import clock

SETTLE = 1.0  # between steps
_REPORTED_FOR = 24 * 3600


def latest(runtime: Runtime, name: str) -> Run | None:
    stored = _runs(runtime).get(name)
    return stored.data if stored else None


def require_allowed(cluster: Cluster) -> None:
    if not cluster.maintenance.allow:
        raise Refused(
            f"The settings of etcd cluster {cluster.name} do not allow maintenance. "
            "Give it `maintenance: {allow: true}`."
        )


def under_way(runtime: Runtime, name: str) -> Run | None:
    run = latest(runtime, name)
    return run if run and run.state == "running" and not run.dry_run else None


def request(runtime: Runtime, name: str, run: Run) -> None:
    """Store it for the job, which the caller then asks for a pass."""
    if not (other := under_way(runtime, name)):
        _runs(runtime).put(name, run)
    elif other.id != run.id:
        raise Refused(f"Maintenance of {name} is under way. See `kubetend status`.")


def schedule(runtime: Runtime) -> Iterator[str]:
    """Starts the runs that are due, and names every cluster with one under way."""
    clusters = runtime.settings.section(EtcdSettings).clusters
    _runs(runtime).keep_only(cluster.name for cluster in clusters)
    for cluster in (cluster for cluster in clusters if cluster.maintenance.allow):
        (state,) = reconciler.stored_states(runtime, cluster.name)
        run, settings = latest(runtime, cluster.name), cluster.maintenance
        if run and run.state == "running":
            yield cluster.name
        elif rules.is_due(settings, Membership(state.endpoints), run, clock.now()):
            _runs(runtime).put(cluster.name, Run(scheduled=True, compact=settings.compact))
            yield cluster.name


def take_step(runtime: Runtime, cluster: Cluster) -> Outcome:
    if not (run := latest(runtime, cluster.name)):
        return done("no maintenance is requested")
    if run.state == "running":
        # The pause is in Kubernetes, which a fleet that only checks etcd need never reach.
        if not run.dry_run and runtime.pause.holds("etcd"):
            return PAUSED
        before, run = run, _advanced(runtime, cluster, run)
        _store(runtime, cluster.name, run)
        if run.state == "running":
            return wait(SETTLE, run.message or "; ".join(run.log[len(before.log) :]))
    if run.state == "done" or run.dry_run or clock.now() - run.changed_at > _REPORTED_FOR:
        return done(run.message)
    finding = codes.MAINTENANCE_STOPPED.about(
        subject_of(cluster.name),
        run.message,
        f"Correct that, and run `kubetend etcd maintain {cluster.name}`.",
    )
    return done(f"stopped: {run.message}", reason="stopped").with_findings([finding])


def _advanced(runtime: Runtime, cluster: Cluster, run: Run) -> Run:
    # Late, because every command imports this module.
    from tasks.etcd.maintenance.backup import folder_of
    from tasks.etcd.maintenance.steps import Maintainer

    settings = cluster.maintenance
    try:
        require_allowed(cluster)
    except Refused as error:
        return run.but(state="stopped", message=str(error))
    if run.scheduled and not run.awaited and not settings.is_open(clock.now()):
        return run.but(state="done", message="The window has closed. The next one goes on.")
    maintainer = Maintainer(
        cluster,
        runtime.settings.section(EtcdSettings).timeout,
        snapshots=folder_of(cluster),
        remember=lambda begun: _store(runtime, cluster.name, begun),
    )
    accept = run.accept_old_version or settings.accept_old_version
    return maintainer.advance(
        run.but(snapshot=bool(settings.snapshot_folder), accept_old_version=accept)
    )


def _store(runtime: Runtime, name: str, run: Run) -> None:
    if claim := current_claim.get():
        claim.lease.check()  # a pass that stalled neither overwrites its successor nor goes on
    if (stored := latest(runtime, name)) is None or stored.id == run.id:
        _runs(runtime).put(name, run)


def _runs(runtime: Runtime) -> Snapshots[Run]:
    return runtime.snapshots("etcd-maintenance", Run)
