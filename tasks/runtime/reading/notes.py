"""What reading files has found out, beside the objects: faults, gaps and what others make."""

from collections import defaultdict
from dataclasses import dataclass, field

from tasks.runtime.findings.finding import Code, Finding
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.reading.codes import FILES
from tasks.runtime.reading.makers import Makers
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural

_NAMED = 5


@dataclass
class Notes:
    findings: list[Finding] = field(default_factory=list)
    makers: Makers = field(default_factory=Makers)
    _skipped: dict[tuple[str, str, str], dict[str, None]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def fault(self, code: Code, file: str, line: int | None, message: str) -> None:
        self.findings.append(code.about(ObjectRef("file", "", file), message, file=file, line=line))

    def skip(self, noun: str, name: str, why: str, action: str = "") -> None:
        """All that share a noun and a cause make one line."""
        self._skipped[noun, why, action][name] = None

    def report(self) -> Report:
        gaps = [
            NotChecked(FILES, _counted(noun, list(names), _NAMED), why, action)
            for (noun, why, action), names in self._skipped.items()
        ]
        if charts := sorted({label.rpartition(" ")[2] for label in self.makers.charts}):
            why, action = "Charts are not rendered.", "Add `helm template`'s output with -f."
            gaps.append(NotChecked(FILES, _counted("chart", charts, len(charts)), why, action))
        return Report(findings=[*dict.fromkeys(self.findings)], not_checked=gaps)


def _counted(noun: str, names: list[str], most: int) -> str:
    return f"{plural(len(names), noun)} ({', '.join(names[:most])}{', ...' * (len(names) > most)})"
