"""What `gateway status` and `gateway publish` report."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from tasks.gateway.intent import Head
from tasks.gateway.jobs import RECONCILE
from tasks.gateway.kinds import key_for, kind_at
from tasks.gateway.publisher import Receipt
from tasks.gateway.settings import GatewaySettings
from tasks.gateway.snapshot import Snapshot
from tasks.gateway.survey import FINE, ObjectState, State, compare_stored
from tasks.runtime.clock import format_duration, format_time
from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError
from tasks.runtime.objects import Object
from tasks.runtime.outcome import Outcome, wait
from tasks.runtime.text import plural

_UNANSWERED = wait(0, "not written yet; the fleet goes on")


@dataclass(frozen=True)
class ControllerStatus:
    controller: str
    head: Head | None
    objects: list[ObjectState]
    pruning: bool
    computed: bool = False

    @property
    def in_sync(self) -> bool:
        return bool(self.head or self.computed) and all(each.state in FINE for each in self.objects)

    @property
    def summary(self) -> str:
        if not self.head:
            return f"computed. {tally(self.objects)}." if self.computed else "no snapshot"
        age = format_duration(time.time() - self.head.at)
        summary = f"revision {self.head.revision}, published {age} ago. {tally(self.objects)}."
        repairs = sum(each.repairs for each in self.objects)
        return f"{summary} {plural(repairs, 'overwrite')} repaired." if repairs else summary

    @property
    def advice(self) -> str:
        if self.computed:
            return "" if self.head else "The data plane has published nothing, or Redis lost it."
        if not self.head:
            return (
                "None was published, or Redis lost it: publish again. The cluster is left as it is."
            )
        if self.head.complete_at and not self.pruning:
            return "Redis has restarted since, so nothing is removed: publish again, complete."
        return ""

    def as_json(self) -> Object:
        counts = Counter(each.state for each in self.objects)
        return {
            "controllerName": self.controller,
            "revision": self.head and self.head.revision,
            "publishedAt": self.head and format_time(self.head.at),
            "pruning": self.pruning,
            "summary": self.summary,
            "advice": self.advice,
            "counts": {state: counts[state] for state in get_args(State)},
            "objects": [vars(each) for each in self.objects],
        }


def status_of(runtime: Runtime, controller: str) -> ControllerStatus:
    snapshot = Snapshot.of(runtime, controller)
    head, computed = snapshot.head(), snapshot.computes and bool(snapshot.computed_addresses())
    if not (head or computed):
        return ControllerStatus(controller, None, [], pruning=False)
    objects = compare_stored(RECONCILE, runtime, snapshot, head or Head(0, "", 0))
    pruning = computed or bool(head and head.complete_run == runtime.store.run_id())
    return ControllerStatus(controller, head, objects, pruning, computed)


def after_publish(
    runtime: Runtime, receipt: Receipt, outcomes: Mapping[str, Outcome]
) -> list[ObjectState]:
    """The objects that did not end in sync, given the last outcome of each key that had a pass."""
    document = receipt.document
    snapshot = Snapshot(runtime.store, document.controller)
    ended = {w: outcomes.get(key_for(w, document.controller), _UNANSWERED) for w in receipt.queued}
    # A pass that finds its object leaves a note.
    unnoted = snapshot.without_notes(
        where for where, o in ended.items() if o.verdict == "done" and where in document.verdicts
    )
    head = snapshot.head()
    if head is None or head.revision < document.revision:
        raise KubetendError(f"Redis lost revision {document.revision} meanwhile: publish again.")
    objects = [ObjectState(where, "missing", "it does not exist") for where in unnoted]
    settings = runtime.settings.section(GatewaySettings)
    objects += [
        ObjectState(where, "skipped", "gateway.gateway_class_status is off")
        for where in document.verdicts
        if not settings.writes(kind_at(where))
    ]
    for where, outcome in ended.items():
        if outcome.reason == "stale":
            objects.append(ObjectState(where, "stale", outcome.message.removeprefix("stale: ")))
        elif outcome.verdict != "done":
            state: State = "pending" if outcome.verdict == "wait" else "refused"
            objects.append(ObjectState(where, state, outcome.message))
    return sorted(objects, key=lambda each: each.object)


def tally(objects: Sequence[ObjectState], synced: int = 0) -> str:
    counts = Counter(each.state for each in objects)
    first = f"{synced + counts.pop('synced', 0):,} in sync"
    return ", ".join([first, *(f"{count:,} {state}" for state, count in sorted(counts.items()))])
