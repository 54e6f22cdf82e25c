"""What `etcd check` and `etcd status` answer. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tasks.etcd.advisories import AS_OF as AS_OF
from tasks.etcd.health import divergence
from tasks.etcd.health.cluster import ClusterState as ClusterState
from tasks.etcd.model import Endpoint as Endpoint
from tasks.etcd.rules import FEATURES as FEATURES
from tasks.runtime.findings.report import NotChecked, Report


@dataclass(frozen=True, kw_only=True)
class ClustersReport(Report):
    clusters: Sequence[ClusterState]

    @classmethod
    def of(cls, clusters: Sequence[ClusterState]) -> Self:
        return cls(
            clusters=clusters,
            findings=[finding for each in clusters for finding in each.located_findings()],
            not_checked=[
                NotChecked(
                    "etcd",
                    f"The hashes of the members of {each.name}",
                    "Taking them holds up writes, so only the revisions were compared.",
                    "Run `kubetend etcd check` with --hashes.",
                )
                for each in clusters
                if len(each.membership.reached) > 1
                and not each.comparison
                and not divergence.by_revision(each.membership)
            ],
            checked=[f"etcd {each.name}" for each in clusters],
        )

    def fields(self) -> Mapping[str, Any]:
        return {"clusters": [each.as_json() for each in self.clusters], "advisories_as_of": AS_OF}


@dataclass(frozen=True, kw_only=True)
class ApiServerReport(Report):
    view: Mapping[str, Any]

    def fields(self) -> Mapping[str, Any]:
        return {"api_server": self.view}
