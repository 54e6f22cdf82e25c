"""Chooses the mode that governs an object."""

from contextlib import suppress

from tasks.runtime.errors import NotServed
from tasks.runtime.kube import Kube
from tasks.runtime.objects import CLAIMS, Object, namespace_of
from tasks.volumes.modes.claim import ClaimMode
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.modes.tidb_drive import DriveMode
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb.layout import TIDB_CLUSTERS, component_of, is_driven


def mode_for(kube: Kube, settings: VolumesSettings, subject: Object) -> StatefulSetMode:
    if subject["kind"] == CLAIMS.kind:
        return ClaimMode(kube, settings, subject)
    own = StatefulSetMode(kube, settings, subject)
    if found := component_of(subject):
        cluster = None
        with suppress(NotServed):
            cluster = kube.find(TIDB_CLUSTERS, namespace_of(subject), found.cluster)
        # A cluster that is no longer driven asks for nothing, which ends its job in good order.
        if (cluster and is_driven(cluster)) or not own.wants:
            return DriveMode(kube, settings, subject, cluster, found.component)
    return own
