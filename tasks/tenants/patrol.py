"""One tenant's patrol: survey, enqueue the differences, delete what is surely stale."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tasks.runtime.context import Runtime
from tasks.runtime.errors import Conflict, KubetendError, LeaseLost
from tasks.runtime.metrics import Tally
from tasks.runtime.objects import Object, is_terminating, uid_of
from tasks.runtime.outcome import Outcome, done, failed, refused
from tasks.runtime.system import Job
from tasks.runtime.text import plural, redact
from tasks.tenants import metrics
from tasks.tenants.cluster import TenantDown
from tasks.tenants.directory import directory_of
from tasks.tenants.identity import IdentityChanged
from tasks.tenants.reconciler import delete_if_gone
from tasks.tenants.records import Records
from tasks.tenants.survey import DOWNWARD_KINDS, STALE_KINDS, UPWARD_KINDS, Finding, Survey
from tasks.tenants.tenant import Tenant

MOST_FINDINGS_STORED = 200
_COMPARED_CHARACTERS = 200  # the ledger keeps only the beginning of a long message


class Patrol:
    def __init__(self, runtime: Runtime, tenant: Tenant, downward: Job, upward: Job) -> None:
        self._runtime = runtime
        self._tenant = tenant
        self._downward = downward
        self._upward = upward
        self._settings = directory_of(runtime).settings
        self._records = Records(runtime)
        self._deleted: list[Finding] = []

    def run(self) -> Outcome:
        name, started = self._tenant.name, time.monotonic()
        before = self._records.result(name)
        # However this patrol ends short of success, even killed, the sightings start over.
        if before.get("sighted"):
            self._records.results.put(name, {**before, "sighted": []})
        try:
            survey = Survey(self._runtime, self._tenant, dry_run=False)
            with self._turn_to_probe():
                survey.pin.verify(survey.cluster)
            survey.run()
            result = self._repair(survey, set(before.get("sighted", ())))
        except LeaseLost:
            raise
        except KubetendError as error:
            return self._record_failure(before, error)
        finally:
            with Tally(self._runtime.store) as tally:
                tally.observe(metrics.SCAN_SECONDS, time.monotonic() - started, metrics.RESOURCE)
                tally.count(metrics.REMEDIES, metrics.DELETED, by=len(self._deleted))
        self._records.results.put(name, result)
        if result["error"]:
            return refused(result["error"])
        return done(
            f"{plural(survey.ingresses, 'Ingress', 'Ingresses')}, "
            f"{result['queued']:,} queued, {len(self._deleted):,} deleted"
        )

    @contextmanager
    def _turn_to_probe(self) -> Iterator[None]:
        """All tenants that are down share one worker slot between them."""
        error = self._records.why_down(self._tenant.name)
        if error is None:
            yield
            return
        if not self._records.begin_probe(2 * self._settings.timeout):
            raise TenantDown(error)
        try:
            self._records.mark_down(self._tenant.name, error)
            yield
        except TenantDown:
            raise
        except KubetendError:  # an answer, if not a good one
            self._records.mark_up(self._tenant.name)
            raise
        else:
            self._records.mark_up(self._tenant.name)
        finally:
            self._records.end_probe()

    def _record_failure(self, before: Object, error: KubetendError) -> Outcome:
        """The last good counts stay, so that a tenant that was skipped does not look clean."""
        name, message = self._tenant.name, redact(str(error))
        if isinstance(error, TenantDown):
            self._records.mark_down(name, message)
        stopped = isinstance(error, IdentityChanged)
        failure = {"health": "stopped" if stopped else "failing", "error": message}
        unsure = {"sighted": [], "findings": [], "queued": 0, "deleted": len(self._deleted)}
        self._records.results.put(name, {**before, **failure, **unsure})
        return refused(message) if stopped else failed(message)

    def _repair(self, survey: Survey, sighted_before: set[str]) -> Object:
        queued = self._enqueue(survey.findings)
        stale = {
            uid_of(finding.copy): finding
            for finding in survey.findings
            if finding.kind in STALE_KINDS and finding.copy and not is_terminating(finding.copy)
        }
        for uid in stale.keys() - sighted_before:
            stale[uid].message += " The next patrol deletes the copy."
        due = [finding for uid, finding in stale.items() if uid in sighted_before]
        held_back = self._delete(survey, due)
        # Missing backends come last, so that they crowd out no drift.
        findings = sorted(survey.findings, key=lambda finding: finding.kind == "backend")
        return {
            "health": "capped" if held_back else "healthy",
            "error": self._cap_message(held_back) if held_back else None,
            "lastSuccess": time.time(),
            "counts": survey.counts(),
            "queued": queued,
            "deleted": len(self._deleted),
            "findings": [finding.as_json() for finding in findings[:MOST_FINDINGS_STORED]],
            "sighted": list(stale),
        }

    def _enqueue(self, findings: list[Finding]) -> int:
        ledger = self._runtime.ledger
        down = {str(each.key) for each in findings if each.kind in DOWNWARD_KINDS}
        up = {str(each.key) for each in findings if each.kind in UPWARD_KINDS}
        # A refusal needs a pass only to tell the tenant, or to withdraw a reservation.
        refusals = {str(each.key): each for each in findings if each.kind == "refused"}
        told = ledger.answers(self._downward, list(refusals), since=0)
        for key, finding in refusals.items():
            said = told[key].message if key in told else ""
            if finding.copy or not said.startswith(finding.message[:_COMPARED_CHARACTERS]):
                down.add(key)
        ledger.add(self._downward, sorted(down))
        ledger.add(self._upward, sorted(up))
        with Tally(self._runtime.store) as tally:
            tally.count(metrics.REMEDIES, metrics.REQUEUED, by=len(down))
        return len(down) + len(up)

    def _delete(self, survey: Survey, due: list[Finding]) -> int:
        """Returns how many copies the cap held back."""
        if not due:
            return 0
        cap = self._records.allowance(self._tenant.name)
        self._records.end_allowance(self._tenant.name)
        cap = self._settings.max_deletions if cap is None else cap
        for position, finding in enumerate(due):
            if self._runtime.pause.holds(self._downward.system):
                break
            if len(self._deleted) >= cap:
                return len(due) - position
            survey.check_deadline()
            with suppress(Conflict):  # a namesake has replaced the copy
                if finding.copy and delete_if_gone(
                    survey.host, survey.cluster, survey.pin, finding.key, finding.copy
                ):
                    self._deleted.append(finding)
                    finding.message += " The copy was deleted."
                    if finding.kind == "uid-mismatch":
                        self._runtime.ledger.add(self._downward, [str(finding.key)])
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
