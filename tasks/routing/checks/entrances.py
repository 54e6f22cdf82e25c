"""Findings about the ways to a Service: its DNS name and its load balancer."""

import re
from collections.abc import Iterator

from tasks.routing import codes
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.services import EXCLUDED_LABEL, Service
from tasks.routing.model.wording import listed
from tasks.routing.proxy.nodes import Nodes
from tasks.runtime.findings.finding import Finding

_IPV4 = re.compile(r"\d+(\.\d+){3}")


def problems(inventory: Inventory, service: Service, nodes: Nodes) -> Iterator[Finding]:
    if service.external_name:
        if cause := _dead_end(inventory, service):
            yield codes.EXTERNAL_NAME_DANGLING.about(
                service.ref,
                f"The externalName {service.external_name} leads nowhere: {cause}.",
            )
        return
    endpoints = [e for each in inventory.slices_of(service) for e in each.endpoints]
    if service.headless and not any(e.ready for e in endpoints):
        pods = inventory.selected(service)
        if endpoints or (pods and not any(pod.ready for pod in pods)):
            names = listed([e.pod or e.address for e in endpoints] + [pod.name for pod in pods])
            yield codes.HEADLESS_NO_READY_POD.about(
                service.ref,
                f"The Service is headless and no endpoint is ready ({names}), so its DNS name "
                "has no address.",
            )
    if service.type == "LoadBalancer" and not service.unapplied:
        if not service.balanced:
            yield codes.BALANCER_PENDING.about(
                service.ref,
                "The load balancer has no address yet.",
            )
        if cause := why_no_balancer_node(service, {e.node for e in endpoints if e.ready}, nodes):
            yield codes.BALANCER_NO_NODE.about(service.ref, cause)


def why_no_balancer_node(service: Service, hosts: set[str], nodes: Nodes) -> str | None:
    """`hosts` are the nodes with a ready endpoint."""
    if nodes.assumed or not nodes.by_name or not service.balances_over_nodes:
        return None
    unfit = f"not Ready, or labelled {EXCLUDED_LABEL}"
    if not nodes.balancing:
        return (
            f"The load balancer has no node to use: every node ({listed(nodes.by_name)}) is "
            f"{unfit}."
        )
    known = sorted(host for host in hosts if host in nodes.by_name)
    if service.external_local and known and nodes.balancing.isdisjoint(known):
        return (
            "No node of the load balancer can answer: externalTrafficPolicy is Local, and every "
            f"node with an endpoint ({listed(known)}) is {unfit}."
        )
    return None


def _dead_end(inventory: Inventory, service: Service) -> str | None:
    if _IPV4.fullmatch(service.external_name):
        return "DNS takes it for a name, and only a slice can hold an address"
    seen = {service.key}
    while (target := service.alias_of) and not inventory.why_unseen(*target):
        if not (found := inventory.services.get(target)):
            return f"there is no Service {target[1]} in namespace {target[0]}"
        if found.key in seen:
            return f"it comes back to {found.key}"
        seen.add((service := found).key)
    return None
