"""A problem as a status states it, and as a finding with its place in the files."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tasks.gateway.check import codes
from tasks.gateway.check.inventory import Inventory, Item, Key
from tasks.runtime.findings import Code, Finding, Severity
from tasks.runtime.text import plural

_CHOICE = " (The Gateway API leaves this to the implementation.)"


class Problem(NamedTuple):
    reason: str  # of the condition
    message: str
    action: str
    choice: bool = False  # an implementation may decide otherwise

    def at(self, place: str) -> "Problem":
        return self._replace(message=f"{place}: {self.message}")


@dataclass(frozen=True)
class Fault(Finding):
    reason: str = ""
    choice: bool = False
    file: str | None = None
    line: int | None = None


@dataclass
class Faults:
    found: list[Fault] = field(default_factory=list)
    _skipped: dict[tuple[str, str], dict[Key, None]] = field(default_factory=dict)

    def add(
        self, code: Code, item: Item[Any], problem: Problem, severity: Severity | None = None
    ) -> None:
        self.found.append(
            Fault(
                code.system,
                code.name,
                severity or code.severity,
                item.key.address.lower(),
                problem.message + (_CHOICE if problem.choice else ""),
                problem.action,
                reason=problem.reason,
                choice=problem.choice,
                file=item.file,
                line=item.line,
            )
        )

    def say(
        self,
        code: Code,
        item: Item[Any],
        message: str,
        action: str,
        severity: Severity | None = None,
    ) -> None:
        """For what no condition states."""
        self.add(code, item, Problem("", message, action), severity)

    def skip(self, key: Key, why: str) -> None:
        self._skipped.setdefault((key.kind, why), {})[key] = None

    def close(self, inventory: Inventory) -> None:
        """Adds one finding for each kind of thing that was not checked."""
        refusals = {inventory.unread[each] for each in inventory.denied}
        for kind in (each for each in inventory.denied if isinstance(each, str)):
            self._skipped.setdefault((kind, inventory.unread[kind]), {})
        for (kind, why), keys in sorted(self._skipped.items()):
            what = f"Every {kind}"
            if keys:
                others = f" and {plural(len(keys) - 1, 'other')}" if len(keys) > 1 else ""
                what = f"{next(iter(keys))}{others}"
            denied = why in refusals
            self.found.append(
                Fault(
                    codes.NOT_CHECKED.system,
                    codes.NOT_CHECKED.name,
                    "warning" if denied else "info",
                    f"kind/{kind.lower()}",
                    f"{what}: not checked, because {why.rstrip('.')}.",
                    "Grant the permission."
                    if denied
                    else "Check it another way if it matters."
                    if inventory.is_live
                    else "Give its manifest with -f, or add --live.",
                )
            )
