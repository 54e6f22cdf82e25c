"""The answer to a check: what is wrong, what is right, and what was not looked at. No I/O."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from tasks.runtime.findings.finding import Finding, reaches, worst_first
from tasks.runtime.values.text import plural, shorten


@dataclass(frozen=True)
class NotChecked:
    system: str
    what: str  # a noun phrase: "NetworkPolicies in shop"
    why: str  # a sentence
    action: str = ""  # how to let it be checked
    namespace: str | None = None  # the only one that it concerns

    def as_json(self) -> dict[str, str]:
        return {"system": self.system, "what": self.what, "why": self.why, "action": self.action}


@dataclass(frozen=True, kw_only=True)
class Report:
    """A system adds its own results in a subclass, and their JSON in `fields`."""

    findings: Sequence[Finding] = ()
    not_checked: Sequence[NotChecked] = ()
    # What was looked at: "12 Services". Empty means that nothing could be, which is no pass.
    checked: Sequence[str] = ()
    silenced: Sequence[Finding] = field(default=(), repr=False)

    def fields(self) -> Mapping[str, Any]:
        return {}

    def ranked(self) -> list[Finding]:
        """In the order in which they are shown."""
        return worst_first(self.findings)

    def as_json(self) -> dict[str, Any]:
        return {
            **self.fields(),
            "findings": [finding.as_json() for finding in self.ranked()],
            "notChecked": [each.as_json() for each in self.not_checked],
        }

    def fails(self, threshold: str) -> bool:
        return any(reaches(finding.severity, threshold) for finding in self.findings)

    def within(self, namespace: str | None) -> Self:
        """Less what cannot affect that namespace."""
        if not namespace:
            return self
        return replace(
            self,
            findings=[f for f in self.findings if f.concerns(namespace)],
            silenced=[f for f in self.silenced if f.concerns(namespace)],
            not_checked=[each for each in self.not_checked if each.namespace in (None, namespace)],
        )

    def folded(self) -> Self:
        """One finding for each cause. Silence first, or one silence would hide them all."""
        groups: dict[object, list[Finding]] = {}
        for number, finding in enumerate(self.findings):
            shared = finding.cause and (finding.code, finding.severity, finding.cause)
            groups.setdefault(shared or number, []).append(finding)
        return replace(self, findings=[_as_one(*group) for group in groups.values()])

    def silencing(self, is_silenced: Callable[[Finding], bool]) -> Self:
        return replace(
            self,
            findings=[f for f in self.findings if not is_silenced(f)],
            silenced=[*self.silenced, *filter(is_silenced, self.findings)],
        )


def _as_one(first: Finding, *others: Finding) -> Finding:
    if not (
        subjects := [*{each.subject: None for each in others if each.subject != first.subject}]
    ):
        return first
    also = f"The same breaks {plural(len(subjects), 'other')}: {shorten(', '.join(subjects), 300)}."
    return replace(first, message=f"{first.message} {also}")


def of_variants(reports: Sequence[Report]) -> Report:
    """Of one input, read once for each set of overlays. The counts are the first one's."""
    report = combined(reports)
    counts = next((each.checked for each in reports if each.checked), ())
    more = [f"and {plural(len(reports) - 1, 'other set')} of overlays"] * bool(
        counts and reports[1:]
    )
    return replace(report, checked=[*counts, *more])


def combined(reports: Iterable[Report]) -> Report:
    every = list(reports)
    return Report(
        findings=[*dict.fromkeys(f for report in every for f in report.findings)],
        not_checked=[*dict.fromkeys(each for report in every for each in report.not_checked)],
        checked=[each for report in every for each in report.checked],
        silenced=[f for report in every for f in report.silenced],
    )
