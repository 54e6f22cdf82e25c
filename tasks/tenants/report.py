"""What `tenants patrol` and `tenants status` answer. No I/O."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.values.text import plural
from tasks.tenants import codes, findings
from tasks.tenants.result import PatrolResult as PatrolResult

NO_TENANTS = NotChecked(
    "tenants",
    "Everything",
    "No tenant is configured.",
    "List them in `tenants.clusters`, or set `tenants.virtual_clusters`.",
)


@dataclass(frozen=True, kw_only=True)
class TenantsReport(Report):
    tenants: Mapping[str, PatrolResult]
    departed: Mapping[str, int]  # former tenants, and how many copies each has left on the host
    troubled: bool  # by the command's own rule, which holds where no threshold is given

    @classmethod
    def of(
        cls,
        tenants: Mapping[str, PatrolResult],
        departed: Mapping[str, int],
        trouble: Collection[str],
        more: Sequence[Finding] = (),
        not_checked: Iterable[NotChecked] = (),
    ) -> Self:
        """`trouble` are the codes that fail the command, as a tenant's error always does."""
        found = [*more, *(findings.departed(*each) for each in departed.items())]
        gaps, troubled = [*not_checked], any(finding.code in trouble for finding in found)
        for name, result in tenants.items():
            found += (findings.of_difference(name, each) for each in result.findings)
            troubled |= bool(result.error) or any(map((result.counts or {}).get, trouble))
            if result.error:
                found.append(findings.about_tenant(codes.CODES[result.health], name, result.error))
            if why := result.why_incomplete:
                action = f"Run `kubetend tenants patrol {name} --dry-run`."
                gaps.append(NotChecked("tenants", f"Objects of tenant {name}", why, action))
        seen = sum(result.was_compared for result in tenants.values())
        return cls(
            tenants=tenants,
            departed=departed,
            troubled=troubled,
            findings=found,
            not_checked=gaps if tenants else [NO_TENANTS],
            checked=[plural(seen, "tenant")] if seen else [],
        )

    def fails(self, threshold: str) -> bool:
        return super().fails(threshold) if threshold else self.troubled

    def fields(self) -> Mapping[str, Any]:
        return {
            "tenants": [result.as_json(name) for name, result in self.tenants.items()],
            "departed": [{"name": name, "copies": count} for name, count in self.departed.items()],
        }
