"""Follows volume changes until they end, and says each step once."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from tasks.runtime.errors import KubetendError, NotFound, Refused, Transient
from tasks.runtime.fleet.client import Fleet, Unfinished
from tasks.runtime.operation import Operation, Progress
from tasks.runtime.outcome import Outcome
from tasks.runtime.system import Job
from tasks.runtime.values.objects import Object
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import format_size
from tasks.volumes import reasons
from tasks.volumes.annotations import Wants
from tasks.volumes.requests.status import Status
from tasks.volumes.requests.target import Target

_OPERATOR_POLL = 1.0

Answers = Mapping[str, Outcome]


class Follower:
    def __init__(self, job: Job, timeout: float) -> None:
        self._job = job
        self._timeout = timeout
        self._started = time.monotonic()
        self._said: dict[object, str] = {}
        self._claims: dict[ObjectRef, list[Object]] = {}  # as last seen
        self.fleet: Fleet | None = None  # none where an operator does the work

    def await_recreation(self, targets: Sequence[Target]) -> Operation[None]:
        for target in targets:
            yield Progress(f"{target.key} is being recreated; that is finished first.")

        def has_ended(target: Target, answers: Answers) -> Operation[bool]:
            if is_away := target.is_being_recreated():
                yield from self._about_answers(answers)
            return not is_away

        yield from self._until(targets, has_ended)

    def follow(self, asked: Mapping[Target, Wants]) -> Operation[list[Status]]:
        """Returns once the claims have what was asked."""
        statuses: dict[Target, list[Status]] = {}

        def has_ended(target: Target, answers: Answers) -> Operation[bool]:
            statuses[target] = target.observe()
            for status in statuses[target]:
                yield from self._about(status)
            yield from self._about_answers(answers)
            if is_done := all(status.state == "done" for status in statuses[target]):
                target.confirm(asked[target])
            return is_done

        yield from self._until(list(asked), has_ended)
        return [status for each in statuses.values() for status in each]

    def _until(
        self, targets: Sequence[Target], has_ended: Callable[[Target, Answers], Operation[bool]]
    ) -> Operation[None]:
        """One target's failure is raised only when the others have ended too."""
        pending, errors = list(targets), []
        for answers in self._polls(pending):
            for target in list(pending):
                own = {k: answers[k] for k in map(str, target.job_keys) if k in answers}
                try:
                    if not (yield from has_ended(target, own)):
                        continue
                except Transient as error:  # the job outlives an outage, so we do too
                    yield from self._say("outage", str(error))
                    continue
                except (Refused, NotFound) as error:
                    errors.append(str(error))
                pending.remove(target)
        errors += [
            f"{target.key} is not finished after {self._timeout:g} s. Nothing was undone: "
            "see `kubetend volumes status`, or run this command again."
            for target in pending
        ]
        if errors:
            raise KubetendError("\n".join(errors))

    def _polls(self, pending: list[Target]) -> Iterator[Answers]:
        """Until the caller has emptied `pending`, or time is up."""
        if not self.fleet:
            yield {}
            while pending and self._elapsed <= self._timeout:
                time.sleep(_OPERATOR_POLL)
                yield {}
            return
        targets = {str(key): target for target in pending for key in target.job_keys}
        left = self._timeout - self._elapsed
        with suppress(Unfinished):
            yield from self.fleet.run(
                self._job,
                targets,
                lambda key, _answer: targets[key] not in pending,
                timeout=left,
                patience=left,
            )

    def _about_answers(self, answers: Answers) -> Operation[None]:
        for key, answer in answers.items():
            if answer.reason == reasons.MOVE_ENDED:  # its record says more, and is newer
                continue
            if answer.verdict == "refused" or answer.reason == reasons.ABSENT:
                raise Refused(f"{key}: {answer.message}")
            if answer.verdict != "done" and answer.reason != reasons.PROGRESSING:
                yield from self._say(key, answer.message)

    def _about(self, status: Status) -> Operation[None]:
        key = status.key
        if status.state == "interrupted":
            raise Refused(" ".join(f"{f.subject}: {f.message} {f.action}" for f in status.findings))
        if status.state == "recreating":
            # That begins only when the claims are done, which the last poll may have missed.
            claims = [_finished(claim) for claim in self._claims.pop(key, [])]
        else:
            claims = self._claims[key] = status.claims
        for claim in claims:
            if claim["progress"] != "pending":
                parts = claim["capacity"], claim.get("storageClass"), claim["attributesClass"]
                state = " ".join(filter(None, parts))
                progress = f"done, {state}" if claim["progress"] == "done" else claim["progress"]
                if claim.get("usedBytes") and claim["progress"] == "done":
                    progress += f", {format_size(claim['usedBytes'])} copied"
                text = f"{claim['pod'] or '(no pod)'}  {claim['claim']}  {progress}"
                yield from self._say((key.namespace, claim["claim"]), text)
        for note in status.notes:
            yield from self._say(note, note)
        if status.state in ("stopped", "cancelled", "refused"):
            raise Refused(f"{key}: {status.message}")
        if status.state == "recreating":
            yield from self._say(key, f"{key.name}  recreating the StatefulSet under its pods")
        for finding in status.findings if status.state != "done" else ():  # the result has those
            yield from self._say((finding.code, finding.subject), f"{finding} {finding.action}")

    def _say(self, subject: object, text: str) -> Operation[None]:
        if self._said.get(subject) != text:
            self._said[subject] = text
            yield Progress(f"{self._elapsed:5.1f}s  {text}")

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
