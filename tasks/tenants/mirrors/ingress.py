"""Ingresses."""

from collections.abc import Callable, Collection
from dataclasses import replace

import orjson

from tasks.runtime.values import dns
from tasks.runtime.values.objects import INGRESSES, Object, annotations_of, labels_of
from tasks.tenants import access, names, rules
from tasks.tenants.claims import CATCH_ALL
from tasks.tenants.metadata import KeyRules
from tasks.tenants.mirrors import acme
from tasks.tenants.mirrors.contract import Need, Site, Uses
from tasks.tenants.names import LEGACY_CLASS
from tasks.tenants.paths import Match, Path, Restrictions, looks_like_pattern
from tasks.tenants.rules import Refusal, not_allowed
from tasks.tenants.tenant import Tenant

_CLASS = "ingressClassName"
_NO_STATUS: Object = {"loadBalancer": {}}
_DEFAULT_BACKEND = Path(CATCH_ALL, "", "prefix")


class IngressMirror(Site):
    resource = INGRESSES

    def is_wanted(
        self, tenant: Tenant, original: Object, copy: Object | None, needed: Callable[[Need], bool]
    ) -> bool:
        return True

    def hosts(self, spec: Object) -> set[str]:
        hosts = {rule.get("host") or CATCH_ALL for rule in spec.get("rules") or ()} or {CATCH_ALL}
        for entry in spec.get("tls") or ():
            hosts.update(entry.get("hosts") or ())
        return hosts

    def uses(self, spec: Object) -> Uses:
        services = []
        for backend in _backends(spec):
            if service := backend.get("service"):
                port = service.get("port") or {}
                services.append((service["name"], port.get("name") or port.get("number", 0)))
        entries = (entry for entry in spec.get("tls") or () if entry.get("secretName"))
        return Uses(services, [(each["secretName"], each.get("hosts") or []) for each in entries])

    def paths(self, obj: Object, restrictions: Restrictions = frozenset()) -> list[Path]:
        found = [
            _path(obj, rule, entry, restrictions)
            for rule in obj["spec"].get("rules") or ()
            for entry in _entries(rule)
        ]
        if obj["spec"].get("defaultBackend"):
            found.append(replace(_DEFAULT_BACKEND, restrictions=restrictions))
        return found

    def keys(self, tenant: Tenant, original: Object, copy: Object | None) -> KeyRules:
        if not (name := _host_class(tenant, original)):
            keeps_class = copy and "spec" in copy and names.NAMED_CLASS not in annotations_of(copy)
            name = _class_of(copy) if copy and keeps_class else tenant.host_classes.default
        return tenant.keys_behind(tenant.host_classes.controller(name))

    def enforced(self, tenant: Tenant, copy: Object) -> Restrictions:
        controller = tenant.host_classes.controller(_class_of(copy))
        return tenant.keys_behind(controller).enforced(annotations_of(copy))

    def status_up(self, tenant: Tenant, original: Object, copy: Object | None) -> Object | None:
        status = (copy and copy.get("status")) or _NO_STATUS
        return None if status == (original.get("status") or _NO_STATUS) else status

    def is_in_step(self, wanted: Object, copy: Object) -> bool:
        """Version 0.1.0 made no mark of a named class, and that alone is not worth a write."""
        if super().is_in_step(wanted, copy):
            return True
        named = annotations_of(wanted).get(names.NAMED_CLASS)
        marks = {names.NAMED_CLASS: named, **annotations_of(copy)}
        marked = {**copy, "metadata": {**copy["metadata"], "annotations": marks}}
        return super().is_in_step(wanted, marked)

    def lacks_defaults(self, wanted: Object, copy: Object) -> bool:
        return bool(_class_of(copy)) and not _class_of(wanted)

    def is_more_open(self, tenant: Tenant, original: Object, copy: Object) -> bool:
        return _is_misplaced(tenant, original, copy) or super().is_more_open(tenant, original, copy)

    def as_syncer_wants(self, tenant: Tenant, original: Object, copy: Object) -> Object:
        """A copy of VirtualCluster's syncer, which has no allow-list, and marks of its own."""
        down = tenant.keys.ordinary_down
        metadata = {
            "labels": down(labels_of(original), labels_of(copy)),
            "annotations": down(annotations_of(original), annotations_of(copy)),
        }
        name = original["spec"].get(_CLASS) or copy["spec"].get(_CLASS)
        return {"metadata": metadata, "spec": _with_class(original["spec"], name)}

    def _spec_refusal(self, tenant: Tenant, original: Object) -> Refusal | None:
        policy, spec = tenant.policy, original["spec"]
        if refusal := _class_refusal(tenant, original):
            return refusal
        if spec.get("defaultBackend") and not policy.allow_default_backend:
            what, advice = "A default backend", "Use a rule with a host"
            return not_allowed("DefaultBackend", what, advice, "allow_default_backend")
        if not policy.allow_resource_backends and any("resource" in b for b in _backends(spec)):
            what, advice = "A `resource` backend", "Use a Service"
            return not_allowed("ResourceBackend", what, advice, "allow_resource_backends")
        hosts = self.hosts(spec)
        if CATCH_ALL in hosts and spec.get("rules") and not policy.allow_hostless_rules:
            what, advice = "A rule with no host", "Give every rule a host"
            return not_allowed("HostlessRule", what, advice, "allow_hostless_rules")
        return (
            rules.hosts_refusal(tenant, hosts - {CATCH_ALL})
            or rules.match_refusal(orjson.dumps(spec).decode())
            or rules.paths_refusal(
                tenant, (e.get("path", "") for r in spec.get("rules") or () for e in _entries(r))
            )
            or _secret_refusal(spec)
        )

    def _metadata(
        self, tenant: Tenant, original: Object, copy: Object
    ) -> tuple[dict[str, str], dict[str, str]]:
        labels, annotations = super()._metadata(tenant, original, copy)
        annotations.pop(names.NAMED_CLASS, None)
        annotations.pop(names.ASKED_CLASS, None)
        annotations.pop(names.COPIED_CHALLENGES, None)
        if name := _host_class(tenant, original):
            annotations[names.NAMED_CLASS] = name
            if (asked := _class_of(original)) != name:
                annotations[names.ASKED_CLASS] = asked or ""
            if _keeps_legacy_class(tenant, original):
                annotations[LEGACY_CLASS] = name
        if own := acme.challenges(original["spec"]):
            annotations[names.COPIED_CHALLENGES] = " ".join(own)
        return labels, annotations

    def _content(self, tenant: Tenant, original: Object, copy: Object) -> Object:
        spec, held = original["spec"], copy.get("spec") or {}
        name = _host_class(tenant, original)
        if name is None and names.NAMED_CLASS not in annotations_of(copy):
            name = held.get(_CLASS)  # the host fills in its default only on creation
        elif _keeps_legacy_class(tenant, original) and not spec.get(_CLASS):
            name = None
        spec = _with_class(spec, name)
        if spec != held:
            copied = annotations_of(copy).get(names.COPIED_CHALLENGES, "").split()
            spec = acme.with_hosts_challenges(spec, held, copied)
        return {"spec": spec}

    def _spec_without(self, copy: Object, paths: Collection[Path]) -> Object:
        spec, kept_rules = dict(copy["spec"]), []
        for rule in spec.get("rules") or ():
            kept = [entry for entry in _entries(rule) if _path(copy, rule, entry) not in paths]
            bare = {key: value for key, value in rule.items() if key != "http"}
            kept_rules.append({**bare, "http": {"paths": kept}} if kept else bare)
        if _DEFAULT_BACKEND in paths:
            spec.pop("defaultBackend", None)
        return {**spec, "rules": kept_rules or [{}]}

    def _idle_spec(self, spec: Object, host: str) -> Object:
        return _with_class({"rules": [{"host": host}]}, spec.get(_CLASS))


def _entries(rule: Object) -> list[Object]:
    return (rule.get("http") or {}).get("paths") or []


def _path(
    ingress: Object, rule: Object, entry: Object, restrictions: Restrictions = frozenset()
) -> Path:
    text = entry.get("path", "")
    match: Match = "exact" if entry.get("pathType") == "Exact" else "prefix"
    annotations = annotations_of(ingress).items()
    reordered = any(access.reorders(k) and not access.is_off(k, v) for k, v in annotations)
    if reordered or looks_like_pattern(text):
        match = "pattern"
    return Path(rule.get("host") or CATCH_ALL, text, match, restrictions)


def _backends(spec: Object) -> list[Object]:
    found = [spec["defaultBackend"]] if spec.get("defaultBackend") else []
    for rule in spec.get("rules") or ():
        found += [entry["backend"] for entry in _entries(rule)]
    return found


def _class_of(ingress: Object) -> str | None:
    return ingress["spec"].get(_CLASS) or annotations_of(ingress).get(LEGACY_CLASS) or None


def _host_class(tenant: Tenant, original: Object) -> str | None:
    """None leaves the choice to the host."""
    if asked := _class_of(original):
        return tenant.policy.class_map.get(asked, asked)
    default = tenant.host_classes.default
    return tenant.policy.default_class or (default if default in tenant.allowed_classes else None)


def _is_misplaced(tenant: Tenant, original: Object, copy: Object) -> bool:
    """Whether the tenant has moved the site, or it has reached a class by naming none.

    A mistake in `class_map` is neither, so it takes no site down.
    """
    asked, held, marks = _class_of(original), _class_of(copy), annotations_of(copy)
    wanted = _host_class(tenant, original)
    if wanted and wanted == held:
        return False
    if not asked and tenant.allowed_classes and names.NAMED_CLASS not in marks:
        return held not in tenant.allowed_classes
    return (asked or "") != marks.get(names.ASKED_CLASS, marks.get(names.NAMED_CLASS, ""))


def _keeps_legacy_class(tenant: Tenant, original: Object) -> bool:
    """Where the annotation is allowed, the controller may know no other form."""
    return LEGACY_CLASS in annotations_of(original) and tenant.keys.is_allowed(LEGACY_CLASS)


def _with_class(spec: Object, name: str | None) -> Object:
    if spec.get(_CLASS) == name:
        return spec
    rest = {key: value for key, value in spec.items() if key != _CLASS}
    return {**rest, _CLASS: name} if name else rest


def _class_refusal(tenant: Tenant, original: Object) -> Refusal | None:
    allowed = list(dict.fromkeys([*tenant.policy.classes, *tenant.policy.class_map]))
    if not (name := _class_of(original)):
        if not allowed or _host_class(tenant, original):
            return None
        advice = f"Set spec.{_CLASS} to one of: {', '.join(allowed)}"
        return not_allowed("Class", "The host's default class", advice, "default_class")
    if (legacy := annotations_of(original).get(LEGACY_CLASS)) and legacy != name:
        return Refusal(
            "ClassNotAllowed",
            f"spec.{_CLASS} says {name}, but the annotation {LEGACY_CLASS} says {legacy}. "
            "Remove one of the two.",
        )
    if name in allowed:
        return None
    advice = f"Use one of: {', '.join(allowed)}" if allowed else "Name none"
    advice += " (your cluster fills in its default class where an Ingress names none)"
    return not_allowed("Class", f"The class {name}", advice, "classes` or `class_map")


def _secret_refusal(spec: Object) -> Refusal | None:
    """Some controllers read `namespace/name` as a Secret in that namespace."""
    for entry in spec.get("tls") or ():
        if (name := entry.get("secretName")) and not dns.is_name(name):
            message = f"{name} cannot be the name of a Secret in this namespace. Correct it."
            return Refusal("ReferenceNotAllowed", message)
    return None
