"""Follows a publish until its statuses are written."""

import sys
import time
from collections.abc import Sequence
from typing import Any

import click

from tasks.gateway import publisher, survey
from tasks.gateway.kinds import key_for, kind_at
from tasks.gateway.reconciler import STALE
from tasks.gateway.settings import GatewaySettings
from tasks.gateway.snapshot import Snapshot
from tasks.gateway.survey import Finding
from tasks.gateway.tasks import RECONCILE
from tasks.runtime.batches import batches
from tasks.runtime.errors import KubetendError, Refused, Unreachable
from tasks.runtime.outcome import Outcome
from tasks.runtime.passes import PAUSED
from workers.cli.shell import Shell

_POLL, _POLL_OF_A_BACKLOG = 0.1, 0.5
_POLLED_AT_ONCE = 200
_RETRIES_AWAITED = 5.0  # seconds that a failed write gets to succeed before it is reported
_SILENCE_AWAITED = 15.0  # seconds without progress, enough for another leader to take over


def follow(shell: Shell, receipt: publisher.Receipt, timeout: float) -> list[Finding]:
    """The objects that did not end in sync."""
    return _findings(shell, receipt, _await_writes(shell, receipt, timeout))


def _await_writes(shell: Shell, receipt: publisher.Receipt, timeout: float) -> dict[str, Outcome]:
    """The last outcome of each queued object that has had a pass."""
    _require_fleet(shell)
    keys = {key_for(where, receipt.document.controller): where for where in receipt.queued}
    outcomes: dict[str, Outcome] = {}
    failed_at: dict[str, float] = {}
    pending = dict.fromkeys(keys)
    deadline = time.monotonic() + timeout
    check_fleet_at = time.monotonic() + _SILENCE_AWAITED
    hidden = not (keys and sys.stderr.isatty())
    bar: Any = click.progressbar(
        length=len(keys), label="Writing", show_pos=True, file=sys.stderr, hidden=hidden
    )
    with bar:
        while pending and (now := time.monotonic()) < deadline:
            time.sleep(_POLL if len(pending) <= _POLLED_AT_ONCE else _POLL_OF_A_BACKLOG)
            answers = _poll(shell, list(pending), receipt.since)
            for key, outcome in answers.items():
                outcomes[keys[key]] = outcome
                if outcome.message == PAUSED.message:
                    raise Refused(
                        "The gateway system is paused. The revision is stored, and "
                        "`kubetend resume` writes it."
                    )
                retrying = outcome.verdict == "wait" or (
                    outcome.verdict == "failed"
                    and now - failed_at.setdefault(key, now) < _RETRIES_AWAITED
                )
                if not retrying:
                    del pending[key]
                    check_fleet_at = now + _SILENCE_AWAITED
            bar.update(len(keys) - len(pending) - bar.pos)
            if now > check_fleet_at:
                _require_fleet(shell)
    return outcomes


def _poll(shell: Shell, keys: Sequence[str], since: int) -> dict[str, Outcome]:
    """Keys run roughly in order, so stop at the first stretch that has no answer."""
    answers: dict[str, Outcome] = {}
    for stretch in batches(keys, _POLLED_AT_ONCE):
        if not (found := shell.runtime.ledger.answers(RECONCILE, stretch, since)):
            break
        answers |= found
    return answers


def _require_fleet(shell: Shell) -> None:
    try:
        shell.fleet.require("gateway")
    except Unreachable as error:
        raise Unreachable(f"{error} It will then write the stored revision.") from error


def _findings(
    shell: Shell, receipt: publisher.Receipt, outcomes: dict[str, Outcome]
) -> list[Finding]:
    document = receipt.document
    snapshot = Snapshot(shell.runtime.store, document.controller)
    finished = [where for where, outcome in outcomes.items() if outcome.verdict == "done"]
    # A pass that finds its object leaves a note.
    unnoted = snapshot.without_notes(where for where in finished if where in document.verdicts)
    head = snapshot.head()
    if head is None or head.revision < document.revision:
        raise KubetendError(f"Redis lost revision {document.revision} meanwhile: publish again.")
    findings = [Finding(where, "missing", "it does not exist") for where in unnoted]
    settings = shell.settings.section(GatewaySettings)
    findings += [
        Finding(where, "skipped", "gateway.gateway_class_status is off")
        for where in document.verdicts
        if not settings.writes(kind_at(where))
    ]
    for where in receipt.queued:
        outcome = outcomes.get(where, Outcome("wait", "not written yet; the fleet goes on"))
        if outcome.message.startswith(STALE):
            findings.append(Finding(where, "stale", outcome.message.removeprefix(STALE)))
        elif outcome.verdict != "done":
            state: survey.State = "pending" if outcome.verdict == "wait" else "refused"
            findings.append(Finding(where, state, outcome.message))
    return sorted(findings, key=lambda finding: finding.object)
