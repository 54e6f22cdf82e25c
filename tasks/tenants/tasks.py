"""The tenants system's names and wiring."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from tasks.runtime.context import Runtime
from tasks.runtime.findings.report import Report
from tasks.runtime.metrics import Tally
from tasks.runtime.outcome import Outcome, done, failed, ignored, wait
from tasks.runtime.retry import Backoff
from tasks.runtime.system import (
    EVERYTHING,
    Change,
    Job,
    Periodic,
    Request,
    RetryAfter,
    System,
    Watch,
)
from tasks.runtime.values.objects import name_of, namespace_of, uid_of
from tasks.runtime.values.text import did_you_mean, plural, redact
from tasks.tenants import findings, metrics, names, permissions, rules
from tasks.tenants.clusters.cluster import TenantBusy, TenantDown, TenantError
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.codes import CODES
from tasks.tenants.mirrors.contract import Mirror, Site
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.names import Key
from tasks.tenants.patrols import dry_run, roster
from tasks.tenants.patrols.patrol import Patrol
from tasks.tenants.report import NO_TENANTS
from tasks.tenants.settings import LONGEST_DEADLINE, TenantsSettings
from tasks.tenants.state import State
from tasks.tenants.sync.reconciler import SyncDown
from tasks.tenants.sync.shared_lists import SharedLists
from tasks.tenants.sync.upward import sync_up


def _patrol(runtime: Runtime, request: Request) -> Outcome:
    directory, state, name = directory_of(runtime), State(runtime), request.key
    tenants = directory.tenants(fresh=True)
    if not directory.incomplete:
        former = set(state.roster() or ()) - tenants.keys()
        state.set_roster(tenants)
        if former or name == EVERYTHING:
            roster.forget_departed(runtime, tenants, (DOWNWARD, UPWARD))
            former |= set(runtime.findings.keys(PATROL.name)) - tenants.keys()
            # This ends each one's failure, and counts its copies.
            runtime.ledger.add(PATROL, former - {name, EVERYTHING})
    if tenant := tenants.get(name):
        return _wait_if_busy(state, name) or Patrol(runtime, tenant, DOWNWARD, UPWARD).run()
    if name == EVERYTHING:
        roster.report_overdue(runtime, tenants, PATROL)
        runtime.ledger.add(PATROL, tenants)
    if directory.incomplete:
        raise directory.incomplete
    if name == EVERYTHING:
        gaps = [*permissions.unchecked(runtime, directory.settings)] if tenants else []
        report = Report(findings=[*map(findings.unchecked, gaps)], not_checked=gaps)
        return done(plural(len(tenants), "tenant")).with_report(report)
    if state.results.get(name):
        return roster.after_departure(runtime, name)
    return ignored(f"{name!r} is not a tenant. {did_you_mean(name, tenants)}")


def _wait_if_busy(state: State, tenant: str) -> Outcome | None:
    if seconds := state.busy_for(tenant):
        return wait(seconds, f"tenant {tenant} has sent a Retry-After", reason="throttled")
    return None


def _sync(runtime: Runtime, request: Request, *, downward: bool) -> Outcome:
    if request.key == EVERYTHING:
        runtime.ledger.add(PATROL, [EVERYTHING])
        return done("asked for a patrol")
    key, state = request.parsed, State(runtime)
    directory, mirror = directory_of(runtime), MIRRORS[key.kind]
    tenant = directory.find(key.tenant)
    if tenant is None:
        return ignored(f"{key.tenant} is not a tenant")
    if not runtime.settings.serves(key.host_namespace):
        return ignored("its host namespace is not served")
    if not mirror.is_on(tenant.policy):
        return ignored(f"tenant {key.tenant} has no `{mirror.setting}`")
    if waiting := _wait_if_busy(state, key.tenant):
        return waiting
    if why := state.why_down(key.tenant):  # at once, to keep the slot free for other tenants
        return failed(why)
    started, verdict = time.monotonic(), "failed"
    try:
        cluster = directory.connect(tenant, fresh=request.failures > 0)
        if not cluster.serves(mirror.resource):
            outcome = ignored(f"tenant {key.tenant} lacks the CRD")
        elif downward:
            outcome = SyncDown(runtime, tenant, cluster, request, DOWNWARD, PATROL).run()
        else:
            outcome = sync_up(runtime, tenant, cluster, key)
        verdict = outcome.verdict
        return outcome
    except TenantBusy as busy:
        state.mark_busy(key.tenant, busy.retry_after)
        raise
    except TenantDown as down:
        state.mark_down(key.tenant, redact(str(down)))
        runtime.ledger.add(PATROL, [key.tenant])  # which tries again until the tenant is back
        raise
    finally:
        code = metrics.code_of(verdict, request.failures, downward=downward)
        _count(runtime, key, code, time.monotonic() - started, downward=downward)


def _count(runtime: Runtime, key: Key, code: str, seconds: float, *, downward: bool) -> None:
    resource = MIRRORS[key.kind].resource.kind
    with Tally(runtime.store) as tally:
        if downward:
            tally.count(metrics.DOWNWARD_TOTAL, resource, key.tenant, code)
            tally.observe(metrics.DOWNWARD_SECONDS, seconds, resource, key.tenant)
        else:
            tally.count(metrics.UPWARD_TOTAL, resource, code)
            tally.observe(metrics.UPWARD_SECONDS, seconds, resource)


def _tenant_of(key: str) -> str:
    return key.partition("/")[0]


def _shared_lists(runtime: Runtime, keys: Sequence[str]) -> Mapping[str, SharedLists]:
    return dict.fromkeys(keys, SharedLists(runtime))


_BACKOFF = Backoff(cap=30.0)

DOWNWARD = Job(
    "kubetend.tenants.sync_down",
    partial(_sync, downward=True),
    "Create, update or delete the copy of TENANT/NAMESPACE/[KIND/]NAME, by default an Ingress.",
    parse=lambda _runtime, key: Key.parse(key),
    batch=40,
    threads=4,
    share=0.25,
    lane=_tenant_of,
    backoff=_BACKOFF,
    preload=_shared_lists,
)
UPWARD = Job(
    "kubetend.tenants.sync_up",
    partial(_sync, downward=False),
    "Bring the copy's status and transparent keys to TENANT/NAMESPACE/[httproute/]NAME.",
    parse=lambda _runtime, key: Key.parse(key),
    batch=40,
    threads=4,
    share=0.25,
    lane=_tenant_of,
    backoff=_BACKOFF,
)
PATROL = Job(
    "kubetend.tenants.patrol",
    _patrol,
    "Compare all of TENANT's objects with the host and repair them; with no key, every tenant's.",
    lane=_tenant_of,
    backoff=Backoff(first=1.0, cap=30.0),
    time_limit=LONGEST_DEADLINE + 60,
)


def _is_list(changes: Sequence[Change]) -> bool:
    """One patrol stands in for a list's events, and also finds what was deleted before it."""
    return not changes or changes[0].type == "LISTED"


def _on_tenant_change(
    tenant: str, mirror: Mirror, runtime: Runtime, changes: Sequence[Change]
) -> None:
    state = State(runtime)
    if _is_list(changes):
        state.mark_up(tenant)
        runtime.ledger.add(PATROL, [tenant])
        return
    if deleted := [uid_of(c.object) for c in changes if c.type == "DELETED"]:
        state.note_deleted(tenant, deleted)
    keyed = [
        (str(Key(tenant, namespace_of(c.object), name_of(c.object), mirror.kind)), c)
        for c in changes
    ]
    runtime.ledger.notice(DOWNWARD, ((key, c.stamp) for key, c in keyed))
    if isinstance(mirror, Site):
        runtime.ledger.notice(UPWARD, ((key, c.stamp) for key, c in keyed if c.type == "MODIFIED"))
    if state.why_down(tenant):
        runtime.ledger.add(PATROL, [tenant])


def _on_host_change(mirror: Mirror, runtime: Runtime, changes: Sequence[Change]) -> None:
    if _is_list(changes):
        runtime.ledger.add(PATROL, [EVERYTHING])
        return
    keyed = [(str(origin), c) for c in changes if (origin := rules.origin_of(c.object))]
    runtime.ledger.notice(DOWNWARD, ((key, c.stamp) for key, c in keyed))
    if isinstance(mirror, Site):
        runtime.ledger.notice(UPWARD, ((key, c.stamp) for key, c in keyed if c.type != "DELETED"))


def _on_class_change(runtime: Runtime, _changes: Sequence[Change]) -> None:
    runtime.ledger.add(PATROL, [EVERYTHING])


def _watches(runtime: Runtime) -> Iterator[Watch]:
    directory, state = directory_of(runtime), State(runtime)
    tenants = directory.tenants().values()
    ours = f"{names.INSTALLATION}={directory.settings.installation}"
    for mirror in MIRRORS.values():
        if any(mirror.is_on(tenant.policy) for tenant in tenants):
            yield Watch(mirror.resource, partial(_on_host_change, mirror), labels=ours)
    for tenant in tenants:
        with suppress(TenantError):  # its patrol reports that
            kube = directory.connect(tenant).kube
            busy = RetryAfter(
                partial(state.busy_for, tenant.name), partial(state.mark_busy, tenant.name)
            )
            for mirror in MIRRORS.values():
                if mirror.is_on(tenant.policy):
                    yield Watch(
                        mirror.resource,
                        partial(_on_tenant_change, tenant.name, mirror),
                        fields=mirror.fields,
                        namespaces=(None,),
                        cluster=kube,
                        retry_after=busy,
                    )
    if tenants:
        yield Watch(names.INGRESS_CLASSES, _on_class_change, namespaces=(None,))


def _summary(runtime: Runtime) -> str:
    state, settings = State(runtime), runtime.settings.section(TenantsSettings)
    results = state.current_results()
    states: Counter[str] = Counter(
        "not patrolled yet" if result.health == "unknown" else result.health
        for result in results.values()
    )
    if departed := state.results.all().keys() - results.keys():
        states["departed"] = len(departed)
    counted = ", ".join(f"{count} {health}" for health, count in sorted(states.items()))
    if results:
        return f"{plural(len(results), 'tenant')}: {counted}"
    if settings.clusters and state.roster() is None:
        return "not patrolled yet"
    why = "no VirtualCluster is running" if settings.virtual_clusters else "no tenants are set"
    return f"idle: {why}" + (counted and f"; {counted}")


SYSTEM = System(
    "tenants",
    TenantsSettings,
    jobs=(DOWNWARD, UPWARD, PATROL),
    permissions=permissions.on_host,
    summary=_summary,
    watches=_watches,
    periodic=(Periodic(PATROL, lambda settings: settings.section(TenantsSettings).interval),),
    metrics=metrics.METRICS,
    findings=CODES,
    check=dry_run.check,
    not_checked=lambda runtime: (
        [NO_TENANTS] if runtime.settings.section(TenantsSettings).idle else []
    ),
    custom_resources=(names.VIRTUAL_CLUSTERS,),
)
