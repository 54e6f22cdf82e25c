"""How a pass of a move ends: by recording a step, or by saying what it waits for."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tasks.runtime.kube import events
from tasks.runtime.outcome import Outcome, wait
from tasks.runtime.values import clock
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import format_size
from tasks.volumes.move import manifests, movers
from tasks.volumes.move.findings import HEARTBEAT
from tasks.volumes.move.movers import Setback
from tasks.volumes.move.observed import Observed
from tasks.volumes.move.records import Record
from tasks.volumes.reasons import BLOCKED, PROGRESSING
from tasks.volumes.settings import VolumesSettings

MOST_SETBACKS = 5  # in a row, since each may have taken a replica down
_DOING = {"measure": "measuring", "warm": "copying", "final": "copying the rest of"}


@dataclass(frozen=True)
class Stepper:
    seen: Observed
    record: Record
    settings: VolumesSettings

    def progress(self, **changes: Any) -> Outcome:
        self.record.save(self.seen.kube, since=clock.now(), stalled=False, **changes)
        return wait(0, "moving", reason=PROGRESSING)

    def advance(self, of_move: Mapping[str, Any] | None = None, **of_turn: Any) -> Outcome:
        turn = self.record.move.turn
        return self.progress(**(of_move or {}), turn=turn and replace(turn, **of_turn))

    def set_back(self, setback: Setback, **of_turn: Any) -> Outcome:
        move = self.record.move
        self.emit("MoveSetBack", f"A step is taken again, because {setback}.", warning=True)
        changes: dict[str, Any] = {"setbacks": move.setbacks + 1}
        if move.setbacks + 1 >= MOST_SETBACKS and not move.ending:
            message = f"It was set back {MOST_SETBACKS} times, last because {setback}."
            changes |= {"ending": "stopped", "message": message}
        return replace(
            self.advance(changes, **of_turn), message=f"set back: {setback}", reason=BLOCKED
        )

    def blocked(self, message: str) -> Outcome:
        return self._wait(message, quickest=0.5)

    def down(self, message: str) -> Outcome:
        """A replica waits for the next pass."""
        return self._wait(message, quickest=0.05)

    def _wait(self, message: str, quickest: float) -> Outcome:
        move = self.record.move
        idle = clock.now() - move.since
        if idle > self.settings.stall_after and not move.stalled:
            self.emit("VolumesStalled", f"Gave up its slot, and goes on: {message}.", warning=True)
            self.record.save(self.seen.kube, stalled=True)
        return wait(min(max(idle / 20, quickest), 5.0), message, reason=BLOCKED)

    def run_mover(
        self,
        task: manifests.Task,
        claims: Sequence[str],
        copies: Sequence[manifests.Copy],
        taken: Object | None,
        under: str,
        token: str,
    ) -> list[int] | Outcome:
        """`under` names the pods that it rests on. With others, its answer would mean nothing."""
        move = self.record.move
        rests_on = repr((claims, under, token, move.started, move.setbacks)).encode()
        metadata = self.seen.metadata(f"{task}-{hashlib.sha256(rests_on).hexdigest()[:8]}")
        image = self.settings.move.image or ""
        wanted = manifests.mover(metadata, image, task, copies, taken, token)
        answer = movers.run(self.seen, wanted, claims, self.settings.stall_after)
        if isinstance(answer, list):
            return answer
        text = f"{_DOING[task]} {', '.join(claims)}"
        if not answer.pod:
            text += f": {answer.why_not}"
        elif clock.now() - move.since > HEARTBEAT:
            self.progress()
        if answer.pod and task == "warm" and (copied := movers.bytes_copied(self.seen, answer.pod)):
            total = sum(move.used.get(name, 0) for name in claims)
            text += f": {format_size(copied)}" + (f" of {format_size(total)}" if total else "")
        return self.down(text) if task == "final" else self.blocked(text)

    def emit(self, reason: str, message: str, *, warning: bool = False) -> None:
        move = self.record.move
        if subject := self.seen.subject:
            occasion = f"{move.started} {move.setbacks}"
            events.emit(
                self.seen.kube, subject, reason, message, warning=warning, occasion=occasion
            )
