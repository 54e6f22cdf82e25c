"""Findings about slices and endpoints that no longer follow what runs."""

from collections import defaultdict
from collections.abc import Iterator

from tasks.routing import codes
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.services import SLICE_CONTROLLER, Endpoint, Service
from tasks.routing.model.wording import listed
from tasks.runtime.findings.finding import Finding

_NOT_KEPT_UP = ("", "endpointslicemirroring-controller.k8s.io")


def problems(inventory: Inventory, service: Service) -> Iterator[Finding]:
    slices = inventory.slices_of(service)
    filled = [each for each in slices if each.endpoints]
    if not service.selector:
        if left := [each.name for each in filled if each.manager == SLICE_CONTROLLER]:
            yield codes.SLICE_UNMAINTAINED.about(
                service.ref,
                "The Service has no selector, so nobody maintains the controller's slice "
                f"{listed(left)}, and its addresses stay in use.",
            )
    elif any(each.manager == SLICE_CONTROLLER for each in slices) and (
        left := [each.name for each in filled if each.manager in _NOT_KEPT_UP]
    ):
        yield codes.SLICE_UNMAINTAINED.about(
            service.ref,
            f"Nobody maintains slice {listed(left)}, whose addresses are used beside those of "
            "the selector's pods.",
        )
    stale = defaultdict(list)
    for each in filled:
        for endpoint in each.endpoints:
            if endpoint.ready and (why := _why_stale(inventory, service, endpoint)):
                stale[each.name].append(f"{endpoint.address} ({why})")
    for name, found in stale.items():
        yield codes.STALE_ENDPOINT.about(
            service.ref,
            f"Slice {name} sends traffic to {listed(found)}.",
        )


def _why_stale(inventory: Inventory, service: Service, endpoint: Endpoint) -> str | None:
    if endpoint.pod and inventory.knows("Pod", endpoint.pod_namespace or service.namespace):
        pod = inventory.behind(service, endpoint)
        if not pod.namespace:
            return f"its pod {endpoint.pod} is gone"
        if pod.finished:
            return f"its pod {pod.name} has ended"
        # An address of a secondary network is not in the pod's status.
        if pod.ips and endpoint.address not in pod.ips and not service.selector:
            return f"its pod {pod.name} now has {pod.ips[0]}"
    if node := inventory.nodes.get(endpoint.node):
        return f"its node {node.name} is not Ready" if node.down else None
    if endpoint.pod and endpoint.node and inventory.nodes:
        return f"its node {endpoint.node} is gone"
    return None
