"""What the published statuses ask for, and whether an object falls short of it. No I/O."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tasks.gateway.kinds import JUDGED, KINDS, Kind
from tasks.gateway.publish import combining, parents, rules
from tasks.runtime.errors import Refused
from tasks.runtime.values.clock import parse_time
from tasks.runtime.values.objects import Object, namespace_of, uid_of

if TYPE_CHECKING:
    from tasks.gateway.publish.document import Document


@dataclass(frozen=True)
class Head:
    revision: int
    digest: str
    at: float
    complete_at: float = 0.0  # 0 until a complete document has been stored
    complete_run: str = ""

    @classmethod
    def after(cls, old: Head | None, document: Document, now: float, run: str) -> Head:
        """The head once that document is stored. Refuses one that would turn time back."""
        new = cls(document.revision, document.digest, now, now, run)
        is_bound = not document.resets_revision
        if old and is_bound and new.revision < old.revision:
            raise Refused(
                f"{document.controller}: revision {new.revision} is older than the stored "
                f"{old.revision}, which stands. Publish a revision above {old.revision}, or "
                "add --reset-revision if that one was a mistake."
            )
        if old and is_bound and new.revision == old.revision and new.digest != old.digest:
            raise Refused(
                f"{document.controller}: revision {old.revision} is already stored with other "
                f"content, which stands. Publish a revision above {old.revision}."
            )
        if document.complete:
            return new
        return replace(old or cls(0, "", 0), revision=new.revision, digest=new.digest, at=now)


@dataclass(frozen=True)
class Note:
    """What the last pass left on an object."""

    uid: str = ""
    digest: str = ""  # of the verdict; writing the same one again is a repair
    owned: rules.Owned = field(default_factory=dict)
    repairs: int = 0
    full_at: float = 0.0  # the state of its RepairBudget


@dataclass(frozen=True)
class Intent:
    """What the snapshot says about one object."""

    verdict: Object | None
    run: str  # the Redis run that stored it; after a restart it may be outdated
    complete_at: float = 0.0
    left_uid: str = ""
    note: Note = field(default=Note(), compare=False)
    head: str | None = field(default=None, compare=False)  # as stored, to notice a publish

    computes: bool = False  # whether the fleet computes this controller's statuses
    computed: Object | None = None
    computed_run: str = ""

    @property
    def is_wanted(self) -> bool:
        return bool(self.verdict or self.computed)

    @property
    def is_known(self) -> bool:
        """False while Redis holds nothing of this controller. Nothing is removed then."""
        return bool(self.head or self.verdict or self.computed)

    def verdict_on(self, kind: Kind, live: Object, controller: str) -> Object | None:
        if self.computes and kind in JUDGED:
            published = None if self.is_stale(live) else self.verdict
            if computed := self._computed_on(live):
                return combining.combine(kind, namespace_of(live), computed, published)
            # The listeners wait for the computation, which has their counts.
            return self.verdict and {k: v for k, v in self.verdict.items() if k != "listeners"}
        if self.verdict or not self.complete_at or not rules.has_entries(kind, live, controller):
            return self.verdict
        return rules.withdrawal(kind, live, self.complete_at, self.left_uid)

    def may_remove(self, live: Object) -> bool:
        """Where entries and listeners are computed, only the computation knows that one is gone."""
        return not self.computes or bool(self._computed_on(live))

    def stored_in(self, run: str) -> Intent:
        """Without what an earlier run of Redis stored. The cluster may have had newer since."""
        intent = self
        if self.run not in (run, ""):
            intent = replace(intent, verdict=None, complete_at=0.0)
        if self.computed_run not in (run, ""):
            intent = replace(intent, computed=None)
        return intent

    def owned_on(self, live: Object) -> rules.Owned:
        """The condition types to retire. None goes only because its half is late or lost."""
        owned = self.note_on(live).owned
        if not self.computes or KINDS[live["kind"]] not in JUDGED:
            return owned
        if not self._computed_on(live):
            return {}
        is_whole = self.verdict and not self.is_stale(live)
        return {**(owned if is_whole else {}), rules.EVERY_PLACE: combining.PASSING_TYPES}

    def _computed_on(self, live: Object) -> Object | None:
        return None if not self.computed or rules.staleness(live, self.computed) else self.computed

    def note_on(self, live: Object) -> Note:
        return self.note if self.note.uid == uid_of(live) else Note()

    def is_stale(self, live: Object) -> bool:
        return bool(self.verdict and rules.staleness(live, self.verdict))

    def needs_pass(self, live: Object, controller: str) -> bool:
        """Whether a pass might write. It reads nothing, so it says yes where it cannot know."""
        kind = KINDS[live["kind"]]
        if self.is_known and parents.unwanted(live, parents.own_entries(live, controller)):
            return True
        verdict = self.verdict_on(kind, live, controller)
        if verdict is None or rules.staleness(live, verdict):
            return False
        plan = rules.plan(kind, live, verdict, controller, now="", owned=self.owned_on(live))
        return bool("service" in verdict or plan.status is not None or plan.obstacle)


def is_leftover(live: Object, controller: str, stored_at: float) -> bool:
    """Whether an object that a complete document lacks had our entries before it was stored."""
    if not rules.has_entries(KINDS[live["kind"]], live, controller):
        return False
    created = parse_time(live["metadata"].get("creationTimestamp"))
    return created is not None and created <= stored_at
