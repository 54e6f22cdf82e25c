"""What the volumes commands answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tasks.runtime.findings.report import Report
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.objects import Object
from tasks.runtime.values.quantity import format_bytes
from tasks.volumes.keys import CLAIM
from tasks.volumes.requests.status import Status as Status
from tasks.volumes.usage.assessment import Assessment


@dataclass(frozen=True, kw_only=True)
class RequestsReport(Report):
    statuses: Sequence[Status]

    def fields(self) -> Object:
        fields = {"statefulSets": [s.as_json() for s in self.statuses if s.key.kind != CLAIM]}
        if claims := [s.as_json() for s in self.statuses if s.key.kind == CLAIM]:
            fields["persistentVolumeClaims"] = claims
        return fields

    def fails(self, threshold: str) -> bool:
        is_unknown = any(status.state == "unknown" for status in self.statuses)
        return super().fails(threshold) or (is_unknown and threshold != "never")


@dataclass(frozen=True, kw_only=True)
class UsageReport(Report):
    assessments: Sequence[Assessment]
    is_sampled_by_fleet: bool

    @property
    def rows(self) -> list[Object]:
        rows = (row for each in self.assessments for row in _rows(each))
        return sorted(rows, key=lambda row: (row["namespace"], row["claim"]))

    def fields(self) -> Object:
        return {"sampledByFleet": self.is_sampled_by_fleet, "claims": self.rows}

    def fails(self, threshold: str) -> bool:
        is_unread = any(disk.unread for each in self.assessments for disk in each.disks)
        return super().fails(threshold) or (is_unread and threshold != "never")


def _rows(assessment: Assessment) -> Iterator[Object]:
    key, policy = assessment.group.key, assessment.policy
    for disk in assessment.disks:
        figures, left = disk.figures, disk.full_in(assessment.timing.now)
        yield {
            "namespace": key.namespace,
            "claim": disk.name,
            "owner": f"{key.kind.lower()}/{key.name}",
            "size": format_bytes(disk.size),
            "maxSize": policy and format_bytes(policy.limit),
            "mounted": disk.mounted_at is not None,
            "measuredAt": figures and format_time(figures.at),
            "usedBytes": figures and figures.used,
            "availableBytes": figures and figures.available,
            "inodes": figures and figures.inodes,
            "inodesUsed": figures and figures.inodes_used,
            "bytesAnHour": disk.rates and round(3600 * disk.rates.higher),
            "fullInSeconds": None if left is None else round(left),
            "unread": disk.unread or None,
            "action": assessment.decisions[disk.name].action,
            "next": assessment.intent(disk),
        }
