"""An audit's result. Its fields are the JSON that `routing audit` prints and the fleet stores."""

from collections.abc import Iterator
from dataclasses import dataclass

from tasks.routing.codes import ACTIONS, CODES, NO_NODES
from tasks.runtime import findings
from tasks.runtime.findings import Finding
from tasks.runtime.objects import Object
from tasks.runtime.text import plural

# Routing has nothing critical, so its counts and its metric have no such entry.
SEVERITIES = findings.SEVERITIES[1:]
_NODES = "cluster/nodes"


@dataclass(frozen=True)
class FlaggedService:
    namespace: str
    service: str
    uid: str
    findings: list[Object]


@dataclass(frozen=True)
class Audit:
    checked: dict[str, int]
    counts: dict[str, int]  # by severity, and "silenced"
    notes: list[str]
    cluster: list[Object]  # findings about no single Service
    services: list[FlaggedService]

    @property
    def headline(self) -> str:
        counts, checked = self.counts, self.checked
        found = [plural(counts[name], name) for name in ("error", "warning") if counts[name]]
        found += [f"{counts[name]:,} {name}" for name in ("info", "silenced") if counts[name]]
        scope = plural(checked["services"], "Service")
        if checked["nodes"]:
            scope += f" on {plural(checked['nodes'], 'node')}"
        if checked["unproxied"]:
            scope += f" ({checked['unproxied']:,} more not proxied)"
        return f"{scope}: {', '.join(found) or 'no findings'}"

    def reaches(self, threshold: str) -> bool:
        return any(self.counts[each] and findings.reaches(each, threshold) for each in SEVERITIES)

    def unsilenced(self) -> Iterator[tuple[FlaggedService, Object]]:
        return ((each, f) for each in self.services for f in each.findings if not f["silenced"])

    def fleet_findings(self) -> Iterator[Finding]:
        """For `kubetend findings`."""
        if not self.checked["nodes"]:
            cause = "The cluster has no Nodes, so no Service was checked."
            yield NO_NODES.about(_NODES, cause, ACTIONS[NO_NODES])
        for each in self.cluster:
            if not each["silenced"]:
                yield _finding(
                    f"networkpolicy/{each['policy']}" if "policy" in each else _NODES, each
                )
        for flagged, each in self.unsilenced():
            name = f"{flagged.namespace}/{flagged.service}"
            yield _finding(f"service/{name}", each, f" See `kubetend routing explain {name}`.")


def _finding(subject: str, entry: Object, hint: str = "") -> Finding:
    code = CODES[entry["code"]]
    return code.about(subject, entry["message"], ACTIONS[code] + hint)
