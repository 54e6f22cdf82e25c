"""Fills an inventory from files, from a cluster, or from files laid over a cluster."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from tasks.gateway.check import specs
from tasks.gateway.check.inventory import Inventory, Item, Key, key_of
from tasks.gateway.check.references import Grants
from tasks.gateway.kinds import GRANTS, JUDGED
from tasks.runtime.config.manifests import ObjectReader
from tasks.runtime.context import Runtime
from tasks.runtime.dns import is_name
from tasks.runtime.errors import Forbidden, NotServed
from tasks.runtime.objects import (
    CONFIG_MAPS,
    ENDPOINT_SLICES,
    NAMESPACES,
    SECRETS,
    SERVICES,
    Resource,
)

_LISTED = (*(kind.resource for kind in JUDGED), GRANTS, SERVICES, NAMESPACES)
_BY_NAME = {"Secret": SECRETS, "ConfigMap": CONFIG_MAPS}


def from_files(paths: Sequence[str], namespace: str) -> Inventory:
    inventory = Inventory()
    listed = _add_files(inventory, paths, namespace)
    for kind in ("Service", "Secret", "GatewayClass"):
        if not inventory.items[kind] and kind not in listed:
            inventory.unread[kind] = f"the files hold no {kind} at all"
    return inventory


def _add_files(inventory: Inventory, paths: Sequence[str], namespace: str) -> set[str]:
    reader = ObjectReader()
    for obj, source, line in reader.read(paths):
        inventory.add(obj, namespace, source, line)
    return reader.listed_kinds


class Cluster:
    """Secrets and ConfigMaps are never listed: only those that a reference may use are read."""

    def __init__(self, runtime: Runtime, why_no_secrets: str = "") -> None:
        self._kube = runtime.kube
        self._settings = runtime.settings
        self._why_no_secrets = why_no_secrets
        self._discover = cache(self._resource_of)

    def read(self) -> Inventory:
        inventory = Inventory(is_live=True, namespaces=frozenset(self._settings.namespaces))
        if self._why_no_secrets:
            inventory.unread["Secret"] = self._why_no_secrets
        for resource in _LISTED:
            try:
                self._list(inventory, resource)
            except NotServed:
                continue
            except Forbidden as error:
                if resource.kind == "Gateway":  # nothing could be judged
                    raise
                inventory.unread[resource.kind] = error.detail
                inventory.denied.add(resource.kind)
        self._fetch(inventory)
        return inventory

    def overlaid(self, live: Inventory, paths: Sequence[str], namespace: str) -> Inventory:
        inventory = live.copy()
        _add_files(inventory, paths, namespace)
        self._fetch(inventory)
        return inventory

    def readiness(self, inventory: Inventory, services: Iterable[Key]) -> dict[Key, bool]:
        """Whether each Service has a ready endpoint, where that can be told."""
        slices = Inventory()
        for key in services:
            service = inventory.get(key) if key.kind == "Service" else None
            if (
                service
                and service.spec
                and service.spec.type != "ExternalName"
                and is_name(key.name)
            ):
                with suppress(Forbidden):
                    labels = f"kubernetes.io/service-name={key.name}"
                    for obj in self._kube.list(ENDPOINT_SLICES, key.namespace, labels=labels):
                        slices.add(obj, "")
                    slices.ready.setdefault(key, False)
        return slices.ready

    def _list(self, inventory: Inventory, resource: Resource) -> None:
        for scope in self._settings.scopes if resource.namespaced else [None]:
            for obj in self._kube.list(resource, scope):
                obj["metadata"].pop("managedFields", None)
                inventory.add(obj, "")

    def _fetch(self, inventory: Inventory) -> None:
        for key in sorted(named_objects(inventory)):
            if inventory.get(key) or not is_name(key.name):
                continue
            if inventory.why_unread(key._replace(name="")):
                continue
            try:
                resource = _BY_NAME.get(key.kind) or self._discover(key.kind)
                if not resource or (resource.namespaced and not is_name(key.namespace)):
                    continue
                if obj := self._kube.find(resource, key.namespace, key.name):
                    inventory.add(obj, key.namespace)
            except Forbidden as error:
                inventory.unread[key] = error.detail
                if key.kind in _BY_NAME:
                    inventory.denied.add(key)

    def _resource_of(self, qualified: str) -> Resource | None:
        kind, _, group = qualified.partition(".")
        if not is_name(group):
            return None
        action = f"look up {qualified}"
        with suppress(NotServed):
            for offered in self._kube.read(action, f"/apis/{group}").get("versions", []):
                for each in self._kube.read(action, f"/apis/{offered['groupVersion']}")[
                    "resources"
                ]:
                    if each["kind"] == kind and "/" not in each["name"]:
                        version = offered["version"]
                        return Resource(group, version, each["name"], kind, each["namespaced"])
        return None


def named_objects(inventory: Inventory) -> set[Key]:
    """What the objects may use, of the kinds that are not listed."""
    grants = Grants(inventory)
    return {
        key
        for kind in JUDGED
        for item in inventory.items[kind.name].values()
        for reference in _references(item)
        if (key := key_of(reference, item.key.namespace)).kind not in specs.MODELS
        and (kind.name == "GatewayClass" or grants.permit(item.key, key))
    }


def _references(item: Item[Any]) -> Iterator[specs.Reference]:
    spec = item.spec
    if isinstance(spec, specs.RouteSpec):
        yield from (ref for rule in spec.rules for ref in rule.backend_refs if ref.group)
    elif isinstance(spec, specs.PolicySpec):
        yield from spec.validation.ca_certificate_refs
    elif isinstance(spec, specs.ClassSpec) and spec.parameters_ref:
        yield spec.parameters_ref
    elif isinstance(spec, specs.GatewaySpec | specs.ListenerSetSpec):
        yield from (ref for each in spec.listeners if each.tls for ref in each.tls.certificate_refs)
    if isinstance(spec, specs.GatewaySpec):
        own = (spec.infrastructure.parameters_ref, spec.tls.backend.client_certificate_ref)
        yield from filter(None, own)
        for tls in (spec.tls.frontend.default, *(each.tls for each in spec.tls.frontend.per_port)):
            yield from tls.validation.ca_certificate_refs if tls.validation else ()
