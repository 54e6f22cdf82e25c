"""Shows a volume change as it goes."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from tasks.runtime.errors import KubetendError, NotFound, Refused, Transient
from tasks.runtime.objects import Object
from tasks.runtime.outcome import Outcome
from tasks.volumes import reasons
from tasks.volumes.annotations import Wants
from tasks.volumes.keys import Key
from tasks.volumes.requests.report import Report
from tasks.volumes.requests.target import Target
from tasks.volumes.tasks import RECONCILE
from workers.cli import render
from workers.fleet.client import FleetClient

_QUICKEST_POLL, _SLOWEST_POLL = 0.2, 3.0


class Progress:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._started = time.monotonic()
        self._shown: dict[object, str] = {}
        self._claims: dict[Key, list[Object]] = {}  # as last reported
        self.fleet: FleetClient | None = None  # none where an operator does the work

    def await_recreation(self, targets: Sequence[Target]) -> None:
        for target in targets:
            render.note(f"{target.key} is being recreated; that is finished first.")

        def has_ended(target: Target, answers: Mapping[str, Outcome]) -> bool:
            if not target.is_being_recreated():
                return True
            self._show_answers(answers)
            return False

        self._until(targets, has_ended)

    def follow(self, asked: Mapping[Target, Wants]) -> list[Report]:
        """Returns once the claims have what was asked."""
        reports: dict[Target, list[Report]] = {}

        def has_ended(target: Target, answers: Mapping[str, Outcome]) -> bool:
            reports[target] = target.observe()
            for report in reports[target]:
                self._show(report)
            self._show_answers(answers)
            if any(report.state != "done" for report in reports[target]):
                return False
            target.confirm(asked[target])
            return True

        self._until(list(asked), has_ended)
        return [report for each in reports.values() for report in each]

    def _until(
        self, targets: Sequence[Target], has_ended: Callable[[Target, Mapping[str, Outcome]], bool]
    ) -> None:
        """One target's failure is raised only when the others have ended too."""
        pending, errors = list(targets), []
        keys = {str(key) for target in targets for key in target.job_keys}
        for answers in self._polls(keys):
            for target in list(pending):
                own = [str(key) for key in target.job_keys]
                try:
                    if not has_ended(target, {k: answers[k] for k in own if k in answers}):
                        continue
                except Transient as error:  # the job outlives an outage, so we do too
                    self._say("outage", str(error))
                    continue
                except (Refused, NotFound) as error:
                    errors.append(str(error))
                pending.remove(target)
                keys.difference_update(own)
        errors += [
            f"{target.key} is not finished after {self._timeout:g} s. Nothing was undone: "
            "see `kubetend volumes status`, or run this command again."
            for target in pending
        ]
        if errors:
            raise KubetendError("\n".join(errors))

    def _polls(self, keys: Collection[str]) -> Iterator[Mapping[str, Outcome]]:
        if self.fleet:
            since = self.fleet.runtime.ledger.add(RECONCILE, keys)
            left = self._timeout - self._elapsed
            yield from self.fleet.follow(RECONCILE, keys, since, left, patience=left)
            return
        yield {}
        while keys and self._elapsed <= self._timeout:
            time.sleep(min(max(self._elapsed / 60, _QUICKEST_POLL), _SLOWEST_POLL))
            yield {}

    def _show_answers(self, answers: Mapping[str, Outcome]) -> None:
        for key, answer in answers.items():
            if answer.verdict == "refused" or answer.reason == reasons.ABSENT:
                raise Refused(f"{key}: {answer.message}")
            if answer.verdict != "done" and answer.reason != reasons.PROGRESSING:
                self._say(key, answer.message)

    def _show(self, report: Report) -> None:
        if report.state == "interrupted":
            raise Refused(" ".join(f"{f.subject}: {f.message} {f.action}" for f in report.findings))
        if report.state == "recreating":
            # That begins only when the claims are done, which the last poll may have missed.
            claims = [_finished(claim) for claim in self._claims.pop(report.key, [])]
        else:
            claims = self._claims[report.key] = report.claims
        for claim in claims:
            if claim["progress"] != "pending":
                state = " ".join(filter(None, (claim["capacity"], claim["attributesClass"])))
                progress = f"done, {state}" if claim["progress"] == "done" else claim["progress"]
                text = f"{claim['pod'] or '(no pod)'}  {claim['claim']}  {progress}"
                self._say((report.namespace, claim["claim"]), text)
        for note in report.notes:
            self._say(note, note)
        if report.state in ("stopped", "cancelled", "refused"):
            raise Refused(f"{report.key}: {report.message}")
        if report.state == "recreating":
            self._say(report.key, f"{report.name}  recreating the StatefulSet under its pods")
        for finding in report.findings:
            self._say((finding.code, finding.subject), f"{finding} {finding.action}")

    def _say(self, subject: object, text: str) -> None:
        if self._shown.get(subject) != text:
            self._shown[subject] = text
            render.note(f"{self._elapsed:5.1f}s  {text}")

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._started


def _finished(claim: Object) -> Object:
    if claim["progress"] == "done" or not claim["pod"]:
        return claim
    return claim | {
        "progress": "done",
        "capacity": claim["targetSize"] or claim["capacity"],
        "attributesClass": claim["targetAttributesClass"] or claim["attributesClass"],
    }
