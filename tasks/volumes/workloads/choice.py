"""Chooses the kind of workload that an object is."""

from collections.abc import Callable
from contextlib import suppress

from tasks.runtime.errors import NotServed
from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import CLAIMS, Object, namespace_of
from tasks.volumes.rules import Survey
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb.layout import TIDB_CLUSTERS, component_of, is_driven
from tasks.volumes.workloads.claim import Claim
from tasks.volumes.workloads.statefulset import StatefulSet
from tasks.volumes.workloads.tidb import TidbComponent
from tasks.volumes.workloads.workload import Workload


def workload_of(
    kube: Kube,
    settings: VolumesSettings,
    subject: Object,
    survey: Survey | None = None,
    find_cluster: Callable[[str], Object | None] | None = None,
) -> Workload:
    """Given the survey and a way to find its TidbCluster, it reads nothing."""
    own = (Claim if subject["kind"] == CLAIMS.kind else StatefulSet)(kube, settings, subject)
    if survey:
        own.survey = survey
    if isinstance(own, Claim) or not (member := component_of(subject)):
        return own
    cluster = find_cluster(member.cluster) if find_cluster else None
    if not find_cluster:
        with suppress(NotServed):
            cluster = kube.find(TIDB_CLUSTERS, namespace_of(subject), member.cluster)
    is_ours = cluster is not None and is_driven(cluster)
    if not is_ours and own.wants:
        return own
    # A cluster that is no longer driven asks for nothing, which ends its job in good order.
    component = TidbComponent(kube, settings, subject, cluster)
    if survey or not is_ours:
        component.survey = own.survey
    return component
