"""Follows a publish until its statuses are written."""

import sys
import time
from typing import Any

import click

from tasks.gateway.jobs import RECONCILE
from tasks.gateway.kinds import key_for
from tasks.gateway.publisher import Receipt
from tasks.runtime.errors import Refused, Unreachable
from tasks.runtime.outcome import Outcome
from workers.fleet.client import FleetClient

_RETRIES_AWAITED = 5.0  # seconds that a failed write gets to succeed before it is reported


def follow(fleet: FleetClient, receipt: Receipt, timeout: float) -> dict[str, Outcome]:
    """The last outcome of each queued key that has had a pass."""
    try:
        fleet.require("gateway")
        return _await_writes(fleet, receipt, timeout)
    except Unreachable as error:
        raise Unreachable(f"{error} It will then write the stored revision.") from error


def _await_writes(fleet: FleetClient, receipt: Receipt, timeout: float) -> dict[str, Outcome]:
    pending = dict.fromkeys(key_for(w, receipt.document.controller) for w in receipt.queued)
    outcomes: dict[str, Outcome] = {}
    failed_at: dict[str, float] = {}
    hidden = not (pending and sys.stderr.isatty())
    bar: Any = click.progressbar(
        length=len(pending), label="Writing", show_pos=True, file=sys.stderr, hidden=hidden
    )
    with bar:
        for answers in fleet.follow(RECONCILE, pending, receipt.since, timeout):
            outcomes |= answers
            now = time.monotonic()
            for key, outcome in answers.items():
                if outcome.reason == "paused":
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
                    bar.update(1)
    return outcomes
