"""Ingresses, their classes and their Services' ports, reduced to what decides an answer."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tasks.gateway.check.inventory import Flaw, Item, Key
from tasks.gateway.compare import annotations
from tasks.gateway.compare.annotations import Options
from tasks.gateway.compare.answers import Target
from tasks.runtime.values.clock import parse_time
from tasks.runtime.values.objects import Object, dig

EXACT, PREFIX, OWN_CHOICE = "Exact", "Prefix", "ImplementationSpecific"
_DEFAULT_CLASS = "ingressclass.kubernetes.io/is-default-class"
_NAMES = {dict: "a mapping", list: "a list", str: "text", int: "a number"}


class Path(NamedTuple):
    host: str  # "" for every host
    path: str
    type: str
    backend: Target  # with the port as it is written


@dataclass(slots=True)
class IngressSpec:
    class_name: str
    annotations: dict[str, str]
    hosts: list[str]  # of its rules
    paths: list[Path]
    default_backend: Target | None
    tls_hosts: list[str] | None  # None without a `tls` section
    options: Options = field(init=False)  # once its controller is known


Ingress = Item[IngressSpec]


class IngressClass(NamedTuple):
    name: str  # "" for the Ingresses that name none, if there is no default
    is_nginx: bool
    is_assumed: bool  # no IngressClass says whose it is
    ingresses: list[Ingress]  # the oldest first


@dataclass
class Ingresses:
    items: dict[Key, Ingress] = field(default_factory=dict)
    malformed: dict[Key, Flaw] = field(default_factory=dict)
    replaced: list[Flaw] = field(default_factory=list)  # with the place of the earlier manifest
    services: dict[Key, Any] = field(default_factory=dict)  # their `spec.ports`
    _controllers: dict[str, str] = field(default_factory=dict)  # by class
    _default_class: str = ""

    def add(self, obj: Object, namespace: str, file: str | None, line: int | None) -> None:
        """Of an Ingress, an IngressClass or a Service. A later namesake replaces it."""
        metadata = obj.get("metadata")
        name, home = str(dig(metadata, "name")), str(dig(metadata, "namespace") or namespace)
        key = Key(obj["kind"], home, name)
        if key.kind == "Service":
            self.services[key] = dig(obj, "spec", "ports")
        elif key.kind == "IngressClass":
            self._controllers[name] = str(dig(obj, "spec", "controller"))
            if dig(metadata, "annotations", _DEFAULT_CLASS) == "true":
                self._default_class = name
        else:
            item: Item[Any] = Item(key, None, file=file, line=line)
            if earlier := self.items.pop(key, None):
                item.created = earlier.created
                if earlier.file:
                    self.replaced.append(Flaw(item, f"{earlier.file}:{earlier.line}"))
            elif stamp := dig(metadata, "creationTimestamp"):
                item.created = parse_time(str(stamp)) or math.inf
            try:
                item.spec = _spec(obj, home)
                self.items[key] = item
            except _MalformedError as error:
                self.malformed[key] = Flaw(item, str(error))

    def classes(self) -> list[IngressClass]:
        members: dict[str, list[Ingress]] = defaultdict(list)
        # At equal age, ingress-nginx puts the last name first.
        by_name = sorted(self.items.values(), key=lambda each: each.key.path, reverse=True)
        ordered = sorted(by_name, key=lambda each: each.created)
        unnamed = self._default_class or (
            "nginx" if any(_has_nginx(each) for each in ordered if not each.spec.class_name) else ""
        )
        for each in ordered:
            members[each.spec.class_name or unnamed].append(each)
        return [self._class(name, members[name]) for name in sorted(members)]

    def resolve(self, target: Target, *, by_target_port: bool) -> Target:
        """With the number of the Service's port, where the Service is known and has it."""
        ports = self.services.get(target.key)
        fields = ("port", "name", "targetPort") if by_target_port else ("port", "name")
        for port in ports if isinstance(ports, list) else ():
            if isinstance(port, dict) and target.port in map(port.get, fields):
                return Target(target.key, port["port"]) if type(port.get("port")) is int else target
        return target

    def _class(self, name: str, ingresses: list[Ingress]) -> IngressClass:
        if controller := self._controllers.get(name):
            is_nginx = "ingress-nginx" in controller or (
                controller.startswith("k8s.io/") and "nginx" in controller
            )
        else:
            is_nginx = "nginx" in name or any(map(_has_nginx, ingresses))
        parse = annotations.of_nginx if is_nginx else annotations.foreign
        for each in ingresses:
            each.spec.options = parse(each.spec.annotations)
        return IngressClass(name, is_nginx, not controller, ingresses)


def _has_nginx(ingress: Ingress) -> bool:
    return any(name.startswith(annotations.NGINX) for name in ingress.spec.annotations)


class _MalformedError(Exception):
    pass


def _field(parent: Any, where: str, name: str, kind: type) -> Any:
    """Its type's empty value, if it is absent."""
    if not isinstance(parent, dict):
        raise _MalformedError(f"{where}: expected a mapping.")
    if (value := parent.get(name)) is None:
        return kind()
    if type(value) is not kind:
        raise _MalformedError(f"{where}.{name}: expected {_NAMES[kind]}.".lstrip("."))
    return value


def _spec(obj: Object, namespace: str) -> IngressSpec:
    spec = _field(obj, "", "spec", dict)
    given = _field(obj.get("metadata"), "metadata", "annotations", dict)
    notes = {str(name): "" if value is None else str(value) for name, value in given.items()}
    notes.pop("kubectl.kubernetes.io/last-applied-configuration", None)
    hosts, paths = [], []
    for number, rule in enumerate(_field(spec, "spec", "rules", list)):
        where = f"spec.rules[{number}]"
        hosts.append(host := _field(rule, where, "host", str).lower())
        http = _field(rule, where, "http", dict)
        for index, each in enumerate(_field(http, f"{where}.http", "paths", list)):
            paths.append(_path(each, f"{where}.http.paths[{index}]", host, namespace))
    default = _field(spec, "spec", "defaultBackend", dict)
    if not (hosts or default):
        raise _MalformedError("spec: expected rules or a defaultBackend.")
    tls = [_field(each, "spec.tls", "hosts", list) for each in _field(spec, "spec", "tls", list)]
    return IngressSpec(
        _field(spec, "spec", "ingressClassName", str) or notes.get(annotations.CLASS, ""),
        notes,
        hosts,
        paths,
        _backend(default, "spec.defaultBackend", namespace) if default else None,
        [str(host) for each in tls for host in each] if tls else None,
    )


def _path(value: Any, where: str, host: str, namespace: str) -> Path:
    backend = _backend(_field(value, where, "backend", dict), f"{where}.backend", namespace)
    path, type = _field(value, where, "path", str) or "/", _field(value, where, "pathType", str)
    if type not in (EXACT, PREFIX, OWN_CHOICE):
        raise _MalformedError(f"{where}.pathType: expected {EXACT}, {PREFIX} or {OWN_CHOICE}.")
    if not path.startswith("/"):
        raise _MalformedError(f"{where}.path: expected it to begin with a slash.")
    return Path(host, path, type, backend)


def _backend(value: Object, where: str, namespace: str) -> Target:
    if resource := _field(value, where, "resource", dict):
        kind = f"{resource.get('kind')}.{resource.get('apiGroup') or 'core'}"
        return Target(Key(kind, namespace, str(resource.get("name"))), 0)
    service, where = _field(value, where, "service", dict), f"{where}.service"
    name, port = _field(service, where, "name", str), _field(service, where, "port", dict)
    chosen = _field(port, f"{where}.port", "number", int) or _field(
        port, f"{where}.port", "name", str
    )
    if not (name and chosen):
        raise _MalformedError(f"{where}: expected a name, and a port's number or name.")
    return Target(Key("Service", namespace, name), chosen)
