"""Fills an inventory from a reader, and fetches the objects that references name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from tasks.gateway.check import dry_run, rules, specs
from tasks.gateway.check.inventory import DENIED, Inventory, Item, Key, key_of
from tasks.gateway.check.references import Grants
from tasks.gateway.kinds import GRANTS, JUDGED
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.context import Runtime
from tasks.runtime.errors import NotServed
from tasks.runtime.operation import complete
from tasks.runtime.reading.collector import collector_paused
from tasks.runtime.reading.manifests import Found
from tasks.runtime.reading.reader import Reader
from tasks.runtime.values import clock
from tasks.runtime.values import objects as core
from tasks.runtime.values.dns import is_name
from tasks.runtime.values.objects import Resource

if TYPE_CHECKING:
    from tasks.runtime.kube import Kube

_OWN = (*(kind.resource for kind in JUDGED), GRANTS)
LISTED = (*_OWN, core.SERVICES, core.NAMESPACES)
_BY_NAME = {"Secret": core.SECRETS, "ConfigMap": core.CONFIG_MAPS}


def why_no_secrets(runtime: Runtime) -> str:
    allowed = runtime.settings.section(GatewaySettings).read_secrets
    return "" if allowed else "Secrets are read only by `gateway check`, or with read_secrets."


def in_the_fleet(runtime: Runtime) -> Reading:
    reader = Reader(runtime.kube, runtime.settings.scopes)
    reading = Reading(reader, why_no_secrets(runtime))
    complete(reader.read())
    reading.finish()
    return reading


class Reading:
    """Secrets and ConfigMaps are never listed: only those that a reference may use are read."""

    def __init__(self, reader: Reader, why_no_secrets: str = "") -> None:
        self._reader = reader
        self._kube = kube = reader.kube
        self._applied: list[Found] = []  # the files' objects, for a dry run
        self.before: Inventory | None = None  # the cluster, if files are laid over it
        self._asked: set[Key] = set()
        self._discover = cache(_resource_of)
        self._own = reader.subscribe("gateway", self._add, every_kind=True, before_files=self._fork)
        self.inventory = Inventory(is_live=bool(kube), coverage=self._own.coverage)
        self.inventory.makers = reader.makers
        self.inventory.namespaces = frozenset(filter(None, reader.scopes))
        if kube and why_no_secrets:
            self.inventory.unread["Secret"] = why_no_secrets
        # A cluster without the Gateway API is spared the list of its Services.
        if not kube or reader.files or any(map(kube.serves, _OWN)):
            self._own.want(LISTED if kube else (*LISTED, core.SECRETS))

    def finish(self) -> Inventory:
        """After the reader has read."""
        if self._kube:
            self._fetch(self._kube)
            return self.inventory
        for kind in ("Service", "Secret", "GatewayClass", "Gateway"):
            if not self._own.coverage.knows(kind):
                self.inventory.unread[kind] = f"The files hold no {kind}. Add it, or --live."
        self.inventory.unread["Namespace"] = "The files do not hold it, so its labels are unknown."
        return self.inventory

    @collector_paused()
    def report(self) -> rules.CheckReport:
        if self._kube:
            dry_run.ask(self._own, self._applied, self.inventory, self._reader.default_namespace)
        report = rules.check(self.finish(), clock.now(), self.before)
        return report.silencing(self._reader.is_silenced)

    def is_ready(self, key: Key) -> bool | None:
        """Whether a Service has a ready endpoint, where that can be told."""
        service = self.inventory.get(key) if key.kind == "Service" else None
        if service and service.spec and service.spec.type != "ExternalName" and is_name(key.name):
            with self._own.trying("list", core.ENDPOINT_SLICES, key.namespace) as kube:
                if kube:
                    labels = f"kubernetes.io/service-name={key.name}"
                    for obj in kube.list(core.ENDPOINT_SLICES, key.namespace, labels=labels):
                        self.inventory.add(obj, "")
                    self.inventory.ready.setdefault(key, False)
        return self.inventory.ready.get(key)

    def _add(self, found: Found) -> None:
        namespace = self._reader.default_namespace
        self.inventory.add(found.obj, namespace, found.source or None, found.line or None)
        if self._kube and found.source:
            self._applied.append(found)

    def _fork(self) -> None:
        if self._kube:
            self.before = self.finish().copy()

    def _fetch(self, kube: Kube) -> None:
        inventory = self.inventory
        for key in sorted(named_objects(inventory) - self._asked):
            self._asked.add(key)
            is_outside = inventory.namespaces and key.namespace not in {"", *inventory.namespaces}
            is_barred = is_outside or key.kind in inventory.unread
            if inventory.get(key) or is_barred or not is_name(key.name):
                continue
            resource = _BY_NAME.get(key.kind) or self._discover(kube, key.kind)
            if resource and (is_name(key.namespace) or not resource.namespaced):
                inventory.unread[key] = DENIED
                with self._own.trying("get", resource, key.namespace or None):
                    if obj := kube.find(resource, key.namespace, key.name):
                        inventory.add(obj, key.namespace)
                    del inventory.unread[key]


def _resource_of(kube: Kube, qualified: str) -> Resource | None:
    kind, _, group = qualified.partition(".")
    action = f"look up {qualified}"
    with suppress(NotServed):
        versions = is_name(group) and kube.read(action, f"/apis/{group}").get("versions")
        for offered in versions or ():
            for each in kube.read(action, f"/apis/{offered['groupVersion']}")["resources"]:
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
