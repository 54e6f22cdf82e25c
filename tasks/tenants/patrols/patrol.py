"""One tenant's patrol: survey, enqueue the differences, delete what is surely stale."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tasks.runtime.context import Runtime
from tasks.runtime.errors import Conflict, KubetendError, LeaseLost
from tasks.runtime.findings.finding import Finding, worst_first
from tasks.runtime.metrics import Tally
from tasks.runtime.outcome import Outcome, done, failed, refused
from tasks.runtime.retry import retry_after
from tasks.runtime.system import Job
from tasks.runtime.values import clock
from tasks.runtime.values.objects import is_terminating, uid_of
from tasks.runtime.values.text import plural, redact
from tasks.tenants import codes, findings, metrics
from tasks.tenants.clusters.cluster import TenantBusy, TenantDown
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.clusters.identity import IdentityChanged
from tasks.tenants.differences import (
    ADVISORY_KINDS,
    DOWNWARD_KINDS,
    REFUSAL_KINDS,
    STALE_KINDS,
    UPWARD_KINDS,
    Difference,
    key_in,
)
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.patrols.survey import Survey
from tasks.tenants.result import PatrolResult
from tasks.tenants.state import State
from tasks.tenants.sync.removal import Removal
from tasks.tenants.tenant import Tenant

MOST_LISTED = 200
_TOLD_KINDS = ("refused", "withheld")
_OWN_KINDS = (*ADVISORY_KINDS, "shared-host")  # no pass over one object reports these


class Patrol:
    def __init__(self, runtime: Runtime, tenant: Tenant, downward: Job, upward: Job) -> None:
        self._runtime = runtime
        self._tenant = tenant
        self._downward = downward
        self._upward = upward
        self._settings = directory_of(runtime).settings
        self._state = State(runtime)
        self._deleted: list[Difference] = []

    def run(self) -> Outcome:
        name, started = self._tenant.name, time.monotonic()
        before = self._state.result(name)
        # Cleared first, so that a failed or killed patrol breaks the run of two sightings.
        if before.sighted:
            self._state.results.put(name, before.model_copy(update={"sighted": []}))
        try:
            survey = Survey(self._runtime, self._tenant, dry_run=False)
            with self._turn_to_probe():
                survey.verify()
            survey.run([kind for kind, copies in before.copied.items() if copies])
            result = self._repair(survey, set(before.sighted))
            self._tell_of_backends(survey, before, result)
        except LeaseLost:
            raise
        except KubetendError as error:
            return self._record_failure(before, error)
        finally:
            with Tally(self._runtime.store) as tally:
                tally.observe(metrics.SCAN_SECONDS, time.monotonic() - started, metrics.RESOURCE)
                tally.count(metrics.REMEDIES, metrics.DELETED, by=len(self._deleted))
        self._state.results.put(name, result)
        found = self._findings(survey, self._recheck_refused(survey))
        if result.error:
            capped = findings.about_tenant(codes.CAPPED, name, result.error)
            return refused(result.error, reason="capped").with_findings([capped, *found])
        return done(
            f"{plural(survey.ingresses, 'Ingress', 'Ingresses')}, "
            f"{result.queued:,} queued, {len(self._deleted):,} deleted"
        ).with_findings(found)

    def _recheck_refused(self, survey: Survey) -> set[str]:
        """Queue the refused keys whose cause has gone, which clears them. Returns the others."""
        remaining = self._remaining(survey)
        differing = {str(each.key) for each in remaining if each.kind not in _OWN_KINDS}
        standing = set()
        for job in (self._downward, self._upward):
            reported = self._runtime.findings.keys(job.name)
            keys = {key for key in reported if job.lane(key) == self._tenant.name}
            self._runtime.ledger.add(job, sorted(keys - differing))
            standing |= keys & differing
        return standing

    def _findings(self, survey: Survey, reported: set[str]) -> list[Finding]:
        """A refusal is reported by the object's own pass. Drift crowds out no warning."""
        found = worst_first(
            findings.about_object(each.kind, each.key, each.message)
            for each in self._remaining(survey)
            if each.kind in _OWN_KINDS
            or (each.kind not in REFUSAL_KINDS and str(each.key) not in reported)
        )
        return found[:MOST_LISTED]

    def _remaining(self, survey: Survey) -> Iterator[Difference]:
        deleted = {each.key for each in self._deleted}
        return (each for each in survey.differences if each.key not in deleted)

    @contextmanager
    def _turn_to_probe(self) -> Iterator[None]:
        """All tenants that are down share one worker slot between them."""
        error = self._state.why_down(self._tenant.name)
        if error is None:
            yield
            return
        if not self._state.begin_probe(2 * self._settings.timeout):
            raise TenantDown(error)
        try:
            self._state.mark_down(self._tenant.name, error)
            yield
        except TenantDown:
            raise
        except KubetendError:  # it answered, so it is not down
            self._state.mark_up(self._tenant.name)
            raise
        else:
            self._state.mark_up(self._tenant.name)
        finally:
            self._state.end_probe()

    def _record_failure(self, before: PatrolResult, error: KubetendError) -> Outcome:
        """The last good counts stay, so that a tenant that was skipped does not look clean."""
        name, message = self._tenant.name, redact(str(error))
        if isinstance(error, TenantDown):
            self._state.mark_down(name, message)
        if isinstance(error, TenantBusy):
            self._state.mark_busy(name, error.retry_after)
        stopped = isinstance(error, IdentityChanged)
        failure = PatrolResult(
            health="stopped" if stopped else "failing",
            error=message,
            lastSuccess=before.last_success,
            counts=before.counts,
            copied=before.copied,
            deleted=len(self._deleted),
        )
        self._state.results.put(name, failure)
        outcome = refused(message) if stopped else failed(message, at_least=retry_after(error))
        code = codes.STOPPED if stopped else codes.FAILING
        return outcome.with_findings([findings.about_tenant(code, name, message)])

    def _repair(self, survey: Survey, sighted_before: set[str]) -> PatrolResult:
        queued = self._enqueue(survey.differences)
        stale = {
            uid_of(difference.copy): difference
            for difference in survey.differences
            if difference.kind in STALE_KINDS
            and difference.copy
            and not is_terminating(difference.copy)
        }
        for uid in stale.keys() - sighted_before:
            stale[uid].message += " The next patrol deletes the copy."
        due = [difference for uid, difference in stale.items() if uid in sighted_before]
        held_back = self._delete(survey, due)
        # Advice comes last, so that it crowds out no drift.
        differences = sorted(
            survey.differences, key=lambda difference: difference.kind in ADVISORY_KINDS
        )
        return PatrolResult(
            health="capped" if held_back else "healthy",
            error=self._cap_message(held_back) if held_back else None,
            lastSuccess=clock.now(),
            counts=survey.counts(),
            copied=survey.copied,
            queued=queued,
            deleted=len(self._deleted),
            findings=[each.as_json() for each in differences[:MOST_LISTED]],
            sighted=list(stale),
        )

    def _enqueue(self, differences: list[Difference]) -> int:
        ledger = self._runtime.ledger
        down = {str(each.key) for each in differences if each.kind in DOWNWARD_KINDS}
        up = {str(each.key) for each in differences if each.kind in UPWARD_KINDS}
        # A refusal needs a pass only to tell the tenant, or to withdraw a reservation.
        refusals = {str(each.key): each for each in differences if each.kind in _TOLD_KINDS}
        if exposed := {str(each.key) for each in differences if each.kind == "exposed"}:
            self._state.note_exposed(self._tenant.name)
            down |= exposed
        told = ledger.answers(self._downward, list(refusals), since=0)
        for key, difference in refusals.items():
            reason = difference.cause and difference.cause.reason
            if difference.needs_pass or key not in told or told[key].reason != reason:
                down.add(key)
        ledger.add(self._downward, sorted(down))
        ledger.add(self._upward, sorted(up))
        with Tally(self._runtime.store) as tally:
            tally.count(metrics.REMEDIES, metrics.REQUEUED, by=len(down))
        return len(down) + len(up)

    def _tell_of_backends(self, survey: Survey, before: PatrolResult, now: PatrolResult) -> None:
        """An Event for each listed problem that is new, so that a patrol at rest writes nothing."""
        told, listed = (
            {(key_in(self._tenant.name, each), each["message"]) for each in result.findings}
            for result in (before, now)
        )
        news = listed - told
        for each in survey.differences:
            if each.kind == "backend" and each.cause and (each.key, each.message) in news:
                resource = survey.cluster.kube.resolve(MIRRORS[each.key.kind].resource)
                metadata = {"namespace": each.key.namespace, "name": each.key.name, "uid": each.uid}
                about = {"apiVersion": resource.api_version, "kind": resource.kind}
                survey.cluster.warn({**about, "metadata": metadata}, each.cause)

    def _delete(self, survey: Survey, due: list[Difference]) -> int:
        """Returns how many copies the cap held back."""
        if not due:
            return 0
        cap = self._state.allowance(self._tenant.name)
        self._state.end_allowance(self._tenant.name)
        cap = self._settings.max_deletions if cap is None else cap
        removal = Removal(self._runtime, self._tenant, survey.cluster, self._downward)
        for position, difference in enumerate(due):
            if self._runtime.pause.holds(self._downward.system):
                break
            if len(self._deleted) >= cap:
                return len(due) - position
            survey.check_deadline()
            with suppress(Conflict):  # a namesake has replaced the copy
                if difference.copy and removal.delete_if_stale(difference.key, difference.copy):
                    self._deleted.append(difference)
                    difference.message += " The copy was deleted."
                    if difference.kind == "uid-mismatch":
                        self._runtime.ledger.add(self._downward, [str(difference.key)])
        return 0

    def _cap_message(self, held_back: int) -> str:
        name = self._tenant.name
        return (
            f"Tenant {name}: the patrol stopped at its deletion cap, with "
            f"{plural(held_back, 'stale copy', 'stale copies')} left. Each patrol deletes up to "
            f"{self._settings.max_deletions}. See them with `kubetend tenants patrol {name} "
            f"--dry-run`; then delete all with `kubetend tenants patrol {name} --max-deletions "
            f"{held_back}`, or keep them with `kubetend pause`."
        )
