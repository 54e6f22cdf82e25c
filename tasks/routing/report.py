"""Routing's answers, and their JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tasks.routing.model.wording import listed as listed
from tasks.routing.policies.ports import in_words as in_words
from tasks.runtime.findings.finding import SEVERITIES, Finding, worst_first
from tasks.runtime.findings.report import Report
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import plural


def is_annotated(finding: Finding) -> bool:
    """Whether an object's annotation silences it."""
    return bool(finding.details.get("silenced"))


class Rows(NamedTuple):
    """An answer whose JSON is a list. The rows may be made as they are asked for."""

    rows: Iterator[Object] | list[Object]
    notes: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Answer(Report):
    notes: Sequence[str] = ()  # what was assumed
    results: Mapping[str, Any] = field(default_factory=dict)

    def fields(self) -> Mapping[str, Any]:
        return {**self.results, "notes": list(self.notes)}

    def entries(self) -> list[Object]:
        """Every finding's JSON, the silenced ones last."""
        return [
            finding.as_json() | {"silenced": silenced}
            for silenced, found in ((False, self.findings), (True, self.silenced))
            for finding in worst_first(found)
        ]


@dataclass(frozen=True, kw_only=True)
class Explanation(Answer):
    node_count: int

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"findings": self.entries()}


@dataclass(frozen=True, kw_only=True)
class Audit(Answer):
    totals: Mapping[str, int]

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(finding.severity for finding in self.findings)
        return {**{name: found[name] for name in SEVERITIES}, "silenced": len(self.silenced)}

    @property
    def headline(self) -> str:
        found = [
            plural(count, name, None if name in ("error", "warning") else name)
            for name, count in self.counts.items()
            if count
        ]
        services, nodes = self.totals["services"], self.totals["nodes"]
        scope = f"{plural(services, 'Service')} on {plural(nodes, 'node')}"
        return f"{scope}: {', '.join(found) or 'no findings'}"

    def fields(self) -> Mapping[str, Any]:
        grouped = defaultdict(list)
        for entry in self.entries():
            grouped[entry.get("service"), entry.get("uid")].append(entry)
        cluster = grouped.pop((None, None), [])
        services = [
            dict(
                zip(("namespace", "service"), str(key).split("/", 1), strict=True),
                uid=uid,
                findings=found,
            )
            for (key, uid), found in grouped.items()
        ]
        own = {"checked": self.totals, "counts": self.counts, "cluster": cluster}
        return {**super().fields(), **own, "services": services}
