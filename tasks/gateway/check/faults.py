"""Collects findings from the causes that statuses state, and what had to be skipped."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tasks.gateway.check.inventory import DENIED, Item, Key
from tasks.runtime.findings.finding import Code, Finding, Severity
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural

_FEW = 5
_CHOICE = " (The Gateway API leaves this to the implementation.)"


class Problem(NamedTuple):
    reason: str  # of the condition
    message: str
    action: str
    choice: bool = False  # an implementation may decide otherwise, so it is never an error
    cause: str = ""  # what problems in several places share, so that they make one finding

    def at(self, place: str) -> "Problem":
        return self._replace(message=f"{place}: {self.message}")


@dataclass
class Faults:
    found: list[Finding] = field(default_factory=list)
    _told: set[tuple[str, Item[Any]]] = field(default_factory=set)  # causes, for each object
    _skipped: dict[tuple[str, str], dict[Key, None]] = field(default_factory=dict)

    def add(
        self, code: Code, item: Item[Any], problem: Problem, severity: Severity | None = None
    ) -> None:
        if problem.choice and (severity or code.severity) == "error":
            severity = "warning"
        if problem.cause and (problem.cause, item) in self._told:
            return
        self._told.add((problem.cause, item))
        message = problem.message + (_CHOICE if problem.choice else "")
        details = {"reason": problem.reason or None, "implementationSpecific": problem.choice}
        fields: dict[str, Any] = {"file": item.file, "line": item.line, "details": details}
        if item.file:  # on a cluster, each object's owner is told
            fields["cause"] = problem.cause
        subject = ObjectRef(*item.key)
        self.found.append(code.about(subject, message, problem.action, severity=severity, **fields))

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

    def not_checked(self) -> Iterator[NotChecked]:
        """One line for each kind and cause. What was denied is in the reader's coverage."""
        made: dict[str, list[Key]] = defaultdict(list)
        for (kind, why), keys in sorted(self._skipped.items()):
            if why.endswith((" may make it.", " makes it.")) and len(self._skipped) > _FEW:
                made[kind] += keys
            elif why != DENIED:
                yield NotChecked("gateway", _counted(list(keys)), why)
        for each in made.values():
            yield NotChecked("gateway", _counted(each), "A chart or an operator may make them.")


def _counted(keys: list[Key]) -> str:
    named = ", ".join([str(keys[0]), *(key.path for key in keys[1:_FEW])])
    return f"{named} and {plural(len(keys) - _FEW, 'other')}" if keys[_FEW:] else named
