"""Why an API server would refuse a manifest of any kind. No I/O."""

from collections.abc import Iterator
from typing import Any

from tasks.runtime.values.objects import Object, dig

# Whatever Kubernetes once served in another version of these groups, it has removed.
_VERSIONS = {
    "": ("v1",),
    "apps": ("v1",),
    "batch": ("v1",),
    "policy": ("v1",),
    "autoscaling": ("v1", "v2"),
    "discovery.k8s.io": ("v1",),
    "rbac.authorization.k8s.io": ("v1",),
    "apiextensions.k8s.io": ("v1",),
}
_GROUPS = {
    **dict.fromkeys(("Service", "ConfigMap", "Secret", "Namespace", "PersistentVolumeClaim"), ""),
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet"), "apps"),
    **dict.fromkeys(("Job", "CronJob"), "batch"),
    **dict.fromkeys(("Ingress", "NetworkPolicy"), "networking.k8s.io"),
}
_TEXT_MAPS: dict[str, list[tuple[str, ...]]] = {
    "ConfigMap": [("data",)],
    "Secret": [("data",), ("stringData",)],
    "Service": [("spec", "selector")],
}
_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job")
_TEMPLATE = ("spec", "template")


def refusals(obj: Object) -> Iterator[str]:
    """They quote no value, since it may be a credential."""
    kind, api_version = obj["kind"], obj.get("apiVersion")
    group, _, version = str(api_version or "").rpartition("/")
    is_built_in = "." not in group or group in _VERSIONS or group == _GROUPS.get(kind)
    if api_version and kind in _GROUPS and is_built_in:
        if api_version != (wanted := f"{_GROUPS[kind]}/v1".lstrip("/")):
            yield f"apiVersion: a {kind} is served only as {wanted}."
    elif group and group in _VERSIONS and version not in _VERSIONS[group]:
        yield f"apiVersion: {group} is served only as {' and '.join(_VERSIONS[group])}."
    paths: list[tuple[str, ...]] = [("metadata", "labels"), ("metadata", "annotations")]
    if is_built_in and kind in _WORKLOADS:
        paths += [(*_TEMPLATE, *path) for path in paths] + [("spec", "selector", "matchLabels")]
        yield from _containers(dig(obj, *_TEMPLATE, "spec", "containers"))
    for path in (*paths, *(_TEXT_MAPS.get(kind, ()) if is_built_in else ())):
        if isinstance(values := dig(obj, *path), dict):
            for key, value in values.items():
                yield from _text(f"{'.'.join(path)}.{key}", value)
        elif values is not None:
            yield f"{'.'.join(path)}: expected a mapping."
    for name in ("name", "namespace"):
        yield from _text(f"metadata.{name}", dig(obj, "metadata", name))


def _containers(containers: Any) -> Iterator[str]:
    for container in containers if isinstance(containers, list) else ():
        variables = dig(container, "env")
        for each in variables if isinstance(variables, list) else ():
            yield from _text(f"env {dig(each, 'name')}", dig(each, "value"))


def _text(path: str, value: Any) -> Iterator[str]:
    if not isinstance(value, str | None):
        found = {bool: "a boolean", dict: "a mapping", list: "a list"}.get(type(value), "a number")
        yield f"{path}: expected text, but kubectl reads {found}. Put it in quotes."
