"""What a user can ask of the tenants system."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput, Conflict, KubetendError, Refused
from tasks.runtime.findings.finding import Finding
from tasks.runtime.fleet.client import Fleet, Unfinished
from tasks.runtime.outcome import Outcome, failed
from tasks.runtime.store.members import Roster, active_leader
from tasks.runtime.system import EVERYTHING
from tasks.runtime.values.text import did_you_mean, plural
from tasks.tenants import codes, findings
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.clusters.host import Host
from tasks.tenants.clusters.identity import Pin
from tasks.tenants.differences import DOWNWARD_KINDS, ERROR_KINDS, UPWARD_KINDS, key_in
from tasks.tenants.names import Key as Key
from tasks.tenants.names import checked_tenant as checked_tenant
from tasks.tenants.patrols.dry_run import departed
from tasks.tenants.patrols.dry_run import dry_run as dry_run
from tasks.tenants.report import PatrolResult, TenantsReport
from tasks.tenants.state import State
from tasks.tenants.tasks import DOWNWARD, PATROL, UPWARD

_ROSTER_TIMEOUT = 60.0


def patrol(
    fleet: Fleet, chosen: Sequence[str], max_deletions: int | None, timeout: float | None
) -> TenantsReport | None:
    """With no timeout, it only asks. The fleet says who the tenants are."""
    fleet.require("tenants", advice="use --dry-run")
    state = State(fleet.runtime)
    if max_deletions is not None:
        for name in chosen:
            state.allow(name, max_deletions)
    since = fleet.runtime.ledger.add(PATROL, chosen or [EVERYTHING])
    if timeout is None:
        return None
    if not chosen:
        _require_done(fleet.ask(PATROL, [EVERYTHING], timeout=timeout, since=since)[EVERYTHING])
    outcomes = fleet.ask(PATROL, chosen or state.roster() or [], timeout=timeout, since=since)
    results = {name: _result(state, name, outcome) for name, outcome in sorted(outcomes.items())}
    gone = departed(fleet.runtime, results) if results and not chosen else {}
    trouble = ("refused", codes.NOT_REPAIRED.name, *ERROR_KINDS)
    return TenantsReport.of(results, gone, trouble, _unrepaired(fleet, results, since, timeout))


def _result(state: State, name: str, outcome: Outcome) -> PatrolResult:
    if outcome.verdict == "wait" and outcome.reason != "throttled":
        _require_done(outcome)
    if (
        (roster := state.roster()) is not None
        and name not in roster
        and outcome.verdict != "failed"
    ):
        raise BadInput(f"{name!r} is not one of the fleet's tenants. {did_you_mean(name, roster)}")
    result = state.result(name)
    if result.health == "unknown" or (outcome.verdict != "done" and not result.error):
        error = outcome.message or "Redis lost the result. Patrol again."
        return PatrolResult(health="failing", error=error)
    return result


def _unrepaired(
    fleet: Fleet, results: Mapping[str, PatrolResult], since: int, timeout: float
) -> list[Finding]:
    """Waits for the passes that the patrols have queued."""
    found = []
    for job, kinds in ((DOWNWARD, DOWNWARD_KINDS), (UPWARD, UPWARD_KINDS)):
        keys = sorted(
            str(key_in(name, each))
            for name, result in results.items()
            for each in result.findings
            if each["kind"] in kinds
        )
        answers = dict.fromkeys(keys, failed(f"Its repair has not ended after {timeout:g} s."))
        with suppress(Unfinished):
            for poll in fleet.run(job, keys, timeout=timeout, since=since):
                answers |= poll
        found += [
            findings.about_object(codes.NOT_REPAIRED.name, Key.parse(key), answer.message)
            for key, answer in answers.items()
            if answer.verdict != "done"
        ]
    return found


def _require_done(patrol: Outcome) -> None:
    if patrol.verdict != "done":
        raise KubetendError(f"The fleet did not patrol: {patrol.message}")


def status(own: Runtime, fleet: Fleet) -> TenantsReport:
    """The stored results of the fleet's tenants, and of the caller's."""
    state = State(fleet.runtime)
    names = sorted({*directory_of(own).all_tenants(), *(state.roster() or ())})
    results = {name: state.result(name) for name in names}
    report = TenantsReport.of(results, departed(fleet.runtime, names), ("departed", *ERROR_KINDS))
    return replace(report, checked=[*report.checked, "the host for former tenants' copies"])


def repin(runtime: Runtime, name: str, uid: str) -> None:
    Pin(runtime, checked_tenant(name)).move(uid)


def offboard(
    own: Runtime, fleet: Fleet, name: str, confirm: Callable[[Sequence[Key]], None] | None
) -> tuple[list[Key], list[Key]]:
    """Returns the copies that it deleted and those that are left. With none left, the pin goes."""
    _require_departed(own, fleet, checked_tenant(name))
    runtime = fleet.runtime
    host, removed = Host(runtime), []
    if (keys := host.copies_by_tenant().get(name, [])) and confirm:
        confirm(keys)
        _require_departed(own, fleet, name)  # the question may have been open for long
    for key in keys:
        with suppress(Conflict):
            if (copy := host.occupant(key)) and host.delete(key, copy):
                removed.append(key)
    found = host.copies_by_tenant()
    if name not in found and host.unreadable:
        raise Refused(
            f"{plural(len(removed), 'copy', 'copies')} of tenant {name} went, but you may not list "
            f"{', '.join(sorted(host.unreadable))}, so any copies of those stay, and so does the "
            "pin. Run this again with those rights."
        )
    if name not in found:
        results = State(runtime).results
        if not (Pin(runtime, name).remove() or keys or results.get(name)):
            raise Refused(f"The host has nothing of a tenant {name!r}. {did_you_mean(name, found)}")
        results.drop(name)
        runtime.findings.drop(PATROL.name, [name])
    return removed, found.get(name, [])


def _require_departed(runtime: Runtime, fleet: Fleet, name: str) -> None:
    """A running fleet is asked too, in case the caller has other settings."""
    present = name in directory_of(runtime).all_tenants()
    if not present and "tenants" in fleet.runtime.settings.systems:
        if live := active_leader(runtime.store) and Roster(runtime.store, "worker").live():
            _require_done(fleet.ask(PATROL, [EVERYTHING], timeout=_ROSTER_TIMEOUT)[EVERYTHING])
        if live or fleet.confirmed:
            roster = State(runtime).roster()
            present = roster is None or name in roster
    if present:
        raise Refused(
            f"{name} is still a tenant, so its copies would be made again. First remove it from "
            "`tenants.clusters`, or delete its VirtualCluster."
        )
