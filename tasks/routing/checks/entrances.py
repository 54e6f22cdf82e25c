"""Findings about the ways to a Service: its DNS name, Ingresses and its load balancer."""

import re
from collections.abc import Iterator

from tasks.routing import codes
from tasks.routing.codes import Problem
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model import EXCLUDED_LABEL, Service
from tasks.routing.nodes import Nodes
from tasks.routing.wording import listed

_IPV4 = re.compile(r"\d+(\.\d+){3}")


def problems(inventory: Inventory, service: Service, nodes: Nodes) -> Iterator[Problem]:
    if service.external_name:
        if cause := _dead_end(inventory, service):
            yield Problem(
                codes.EXTERNAL_NAME_DANGLING,
                f"The externalName {service.external_name} leads nowhere: {cause}. Correct it.",
            )
        return
    endpoints = [e for each in inventory.slices_of(service) for e in each.endpoints]
    if service.headless and not any(e.ready for e in endpoints):
        pods = inventory.selected(service)
        if endpoints or (pods and not any(pod.ready for pod in pods)):
            names = listed([e.pod or e.address for e in endpoints] + [pod.name for pod in pods])
            yield Problem(
                codes.HEADLESS_NO_READY_POD,
                f"The Service is headless and no endpoint is ready ({names}), so its DNS name "
                "has no address. If the pods must find each other to become ready, set "
                "publishNotReadyAddresses.",
            )
    yield from _ingress_ports(inventory, service)
    if service.type == "LoadBalancer":
        if not service.balanced:
            yield Problem(
                codes.BALANCER_PENDING,
                "The load balancer has no address yet. See the Service's Events, and check that "
                "a controller provides load balancers of its class.",
            )
        if cause := why_no_balancer_node(service, {e.node for e in endpoints if e.ready}, nodes):
            yield Problem(codes.BALANCER_NO_NODE, cause)


def why_no_balancer_node(service: Service, hosts: set[str], nodes: Nodes) -> str | None:
    """`hosts` are the nodes with a ready endpoint."""
    if nodes.assumed or not nodes.by_name or not service.balances_over_nodes:
        return None
    unfit = f"not Ready, or labelled {EXCLUDED_LABEL}"
    if not nodes.balancing:
        return (
            f"The load balancer has no node to use: every node ({listed(nodes.by_name)}) is "
            f"{unfit}. Remove the label, or add a worker."
        )
    known = sorted(host for host in hosts if host in nodes.by_name)
    if service.external_local and known and nodes.balancing.isdisjoint(known):
        return (
            "No node of the load balancer can answer: externalTrafficPolicy is Local, and every "
            f"node with an endpoint ({listed(known)}) is {unfit}. Move a pod, remove the label, "
            "or set the policy to Cluster."
        )
    return None


def _dead_end(inventory: Inventory, service: Service) -> str | None:
    if _IPV4.fullmatch(service.external_name):
        return "DNS takes it for a name, and only a slice can hold an address"
    seen = {service.key}
    while (target := service.alias_of) and inventory.knows("Service", target[0]):
        if not (found := inventory.services.get(target) or inventory.elsewhere.get(target)):
            return f"there is no Service {target[1]} in namespace {target[0]}"
        if found.key in seen:
            return f"it comes back to {found.key}"
        seen.add((service := found).key)
    return None


def _ingress_ports(inventory: Inventory, service: Service) -> Iterator[Problem]:
    has = {value for port in service.declared for value in (port.name, port.number)}
    for ingress, port in inventory.backends.get((service.namespace, service.name), ()):
        if port not in has:
            offered = (
                f"{p.number} ({p.name})" if p.name else str(p.number) for p in service.declared
            )
            yield Problem(
                codes.INGRESS_PORT_MISSING,
                f"Ingress {ingress} sends to port {port!r}, but the Service has "
                f"{listed(offered, 6) or 'none'}. Name one of those in the Ingress, and not a "
                "targetPort.",
            )
