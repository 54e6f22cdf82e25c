"""What `tenants patrol` and `tenants status` report, and whether that is trouble."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput, KubetendError
from tasks.runtime.objects import Object
from tasks.runtime.outcome import Outcome
from tasks.runtime.text import did_you_mean, redact
from tasks.tenants.clusters.cluster import TenantError
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.clusters.host import Host
from tasks.tenants.clusters.identity import IdentityChanged
from tasks.tenants.differences import ADVISORY_KINDS, KINDS, UNSAFE_KINDS, key_in
from tasks.tenants.patrols.survey import Survey
from tasks.tenants.result import PatrolResult
from tasks.tenants.state import State
from tasks.tenants.tenant import Tenant

_TENANTS_AT_ONCE = 8


@dataclass(frozen=True)
class Report:
    tenants: dict[str, PatrolResult]
    departed: dict[str, int]  # former tenants, and how many copies each has left on the host
    troubled: bool  # makes the command exit 1

    def keys_with(self, kinds: Collection[str]) -> list[str]:
        """The ledger keys of the objects that differ in one of those ways."""
        return sorted(
            {
                str(key_in(name, each))
                for name, result in self.tenants.items()
                for each in result.findings
                if each["kind"] in kinds
            }
        )

    def as_json(self) -> Object:
        return {
            "tenants": [result.as_json(name) for name, result in self.tenants.items()],
            "departed": [{"name": name, "copies": count} for name, count in self.departed.items()],
        }


def dry_run(runtime: Runtime, chosen: Sequence[str]) -> Report:
    """Needs neither Redis nor a fleet."""
    tenants = directory_of(runtime).all_tenants()
    for name in chosen:
        if name not in tenants:
            raise BadInput(f"{name!r} is not a tenant. {did_you_mean(name, tenants)}")
    wanted = sorted(set(chosen) or tenants)
    with ThreadPoolExecutor(_TENANTS_AT_ONCE) as pool:
        surveyed = pool.map(lambda name: _surveyed(runtime, tenants[name]), wanted)
        results = dict(zip(wanted, surveyed, strict=True))
    gone = _departed(runtime, tenants) if tenants and not chosen else {}
    return Report(results, gone, bool(gone) or _has_trouble(results, {*KINDS} - {*ADVISORY_KINDS}))


def status(runtime: Runtime, configured: Collection[str]) -> Report:
    """The stored results of those tenants, and of those that the fleet knows."""
    state = State(runtime)
    results = {name: state.result(name) for name in sorted({*configured, *(state.roster() or ())})}
    gone = _departed(runtime, results)
    return Report(results, gone, bool(gone) or _has_trouble(results, UNSAFE_KINDS))


def after_patrols(runtime: Runtime, outcomes: Mapping[str, Outcome], *, of_all: bool) -> Report:
    """The fleet says who the tenants are: the caller may have other settings, or none."""
    state = State(runtime)
    roster, results = state.roster(), {}
    for name, outcome in sorted(outcomes.items()):
        if outcome.verdict == "wait" and outcome.reason != "throttled":
            require_done(outcome)
        if roster is not None and name not in roster and outcome.verdict != "failed":
            raise BadInput(
                f"{name!r} is not one of the fleet's tenants. {did_you_mean(name, roster)}"
            )
        result = state.result(name)
        if result.health == "unknown" or (outcome.verdict != "done" and not result.error):
            error = outcome.message or "Redis lost the result. Patrol again."
            result = PatrolResult(health="failing", error=error)
        results[name] = result
    gone = _departed(runtime, roster) if roster and of_all else {}
    return Report(results, gone, _has_trouble(results, ("refused", *UNSAFE_KINDS)))


def require_done(patrol: Outcome) -> None:
    if patrol.verdict != "done":
        raise KubetendError(f"The fleet did not patrol: {patrol.message}")


def _departed(runtime: Runtime, tenants: Collection[str]) -> dict[str, int]:
    found = Host(runtime).copies_by_tenant()
    return {name: len(found[name]) for name in sorted(found) if name not in tenants}


def _has_trouble(results: Mapping[str, PatrolResult], kinds: Collection[str]) -> bool:
    return any(
        result.error or any((result.counts or {}).get(kind) for kind in kinds)
        for result in results.values()
    )


def _surveyed(runtime: Runtime, tenant: Tenant) -> PatrolResult:
    try:
        survey = Survey(runtime, tenant, dry_run=True)
        survey.run()
    except IdentityChanged as error:
        return PatrolResult(health="stopped", error=redact(str(error)))
    except TenantError as error:
        return PatrolResult(health="failing", error=redact(str(error)))
    findings = [difference.as_json() for difference in survey.differences]
    return PatrolResult(
        health="healthy", counts=survey.counts(), copied=survey.copied, findings=findings
    )
