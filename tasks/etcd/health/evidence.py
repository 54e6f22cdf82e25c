"""What a finding about etcd carries besides its text: a link, and the endpoints that have it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tasks.runtime.findings.finding import Finding


def with_evidence(
    finding: Finding, link: str | None = None, endpoints: Iterable[str] = ()
) -> Finding:
    link = link or finding.details.get("link")
    return replace(finding, details={"link": link, "endpoints": tuple(endpoints)})


def nested_json(finding: Finding) -> dict[str, Any]:
    """As it is listed under its own cluster."""
    return {
        "id": finding.code,
        "severity": finding.severity,
        "message": finding.message,
        "action": finding.action,
        "source": finding.details.get("link"),
        "endpoints": finding.details.get("endpoints", ()),
    }
