"""Reads a live cluster. What may not be listed is left out, and the answers say so."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model import SERVICE_LABEL
from tasks.routing.policies.model import OTHER_POLICY_GROUPS
from tasks.runtime.errors import Denied
from tasks.runtime.kube import Kube
from tasks.runtime.objects import (
    ENDPOINT_SLICES,
    INGRESSES,
    NAMESPACES,
    NODES,
    PODS,
    SERVICES,
    STATEFUL_SETS,
    Resource,
)

DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment")
NETWORK_POLICIES = Resource("networking.k8s.io", "v1", "networkpolicies", "NetworkPolicy")
CAUSES = (PODS, NETWORK_POLICIES, INGRESSES, DEPLOYMENTS, STATEFUL_SETS)
# Services first, so that a new one is not seen before its slices.
ROUTES = (SERVICES, ENDPOINT_SLICES)


class ClusterReader:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self.inventory = Inventory()
        self.inventory.why_unread = "listing them is not allowed"

    def require(self, resources: Sequence[Resource], scopes: Iterable[str | None]) -> None:
        for scope in scopes:
            for resource in resources:
                if not self.inventory.knows(resource.kind, scope):
                    for obj in self._kube.list(resource, scope):
                        self.inventory.add(obj)
                    self.inventory.cover(resource.kind, scope)

    def attempt(self, resources: Sequence[Resource], scopes: Iterable[str | None]) -> None:
        for scope in scopes:
            for resource in resources:
                with suppress(Denied):
                    self.require([resource], [scope])

    def service(self, namespace: str, name: str) -> None:
        """That Service and its slices, and its neighbours if they may be listed."""
        self.attempt([SERVICES], [namespace])
        if not self.inventory.knows("Service", namespace) and (
            found := self._kube.find(SERVICES, namespace, name)
        ):
            self.inventory.add({**found, "kind": "Service"})
        if (namespace, name) in self.inventory.services:
            for obj in self._kube.list(
                ENDPOINT_SLICES, namespace, labels=f"{SERVICE_LABEL}={name}"
            ):
                self.inventory.add(obj)

    def causes(self, scopes: Iterable[str | None]) -> None:
        self.attempt(CAUSES, scopes)
        self.attempt([NAMESPACES], [None])
        inventory = self.inventory
        for namespace in {s.alias_of[0] for s in inventory.services.values() if s.alias_of}:
            if not inventory.knows("Service", namespace):
                with suppress(Denied):
                    inventory.elsewhere |= Inventory(self._kube.list(SERVICES, namespace)).services
                    inventory.cover("Service", namespace)

    def network(self) -> None:
        """The Nodes, and which CNI's kinds are served."""
        self.attempt([NODES], [None])
        with suppress(Denied):
            for group in self._kube.read("list the API groups", "/apis").get("groups", ()):
                if owner := OTHER_POLICY_GROUPS.get(group["name"]):
                    self.inventory.other_policies.add(owner)
