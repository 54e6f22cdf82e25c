"""What a system's tests need of a fleet that runs in their own process."""

from contextlib import suppress

from tasks.runtime.errors import NoCluster
from tasks.runtime.fleet import running_settings
from tasks.runtime.store.cluster import claim


def stored_findings(fleet, system):
    """What the system's passes have reported. Each must be declared, and have a next step."""
    stored = fleet.runtime.findings
    found = [f for job in system.jobs for _, findings in stored.of(job.name) for f in findings]
    assert {finding.code for finding in found} <= {code.name for code in system.findings}
    assert all(finding.message and finding.action for finding in found)
    return found


def announce_settings(fleet):
    """Do what a worker's heartbeat does. Returns the text that reaches Redis."""
    with suppress(NoCluster):
        claim(fleet.runtime.store, fleet.runtime.kube.identify()[0])
    shared = running_settings.shared_part(fleet.settings)
    running_settings.publish(fleet.runtime.store, shared)
    return shared
