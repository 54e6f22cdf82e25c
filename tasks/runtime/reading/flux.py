"""What Flux does to a folder before and after kustomize. No I/O."""

import re
from typing import Any

import orjson

from tasks.runtime.reading.kustomize import listed
from tasks.runtime.values.objects import Object, dig

GROUP = "kustomize.toolkit.fluxcd.io"

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::?[=-]((?:[^{}]|\$\{\w+\})*))?\}")
_DISABLED = re.compile(rf"^    {re.escape(GROUP)}/substitute: disabled$", re.MULTILINE)
# Scripts and dashboards have variables of their own.
_FREE_TEXT = {"annotations", "args", "command", "data", "env", "stringData"}
_RENAMED = {"targetNamespace": "namespace", "namePrefix": "namePrefix", "nameSuffix": "nameSuffix"}


def is_kustomization(obj: Object) -> bool:
    return obj["kind"] == "Kustomization" and str(obj.get("apiVersion")).startswith(f"{GROUP}/")


def amended(kustomization: Object, spec: Object) -> Object:
    result = kustomization | {new: spec[old] for old, new in _RENAMED.items() if spec.get(old)}
    for key in ("components", "patches", "images"):
        if added := listed(spec, key):
            own = listed(kustomization, key)
            result[key] = own + [each for each in added if each not in own]
    return result


def substituted(document: str, spec: Object) -> str:
    """A variable that only the cluster could fill in stays as it is."""
    values, elsewhere = (dig(spec, "postBuild", key) for key in ("substitute", "substituteFrom"))
    if not (values or elsewhere) or _DISABLED.search(document):
        return document

    def fill(match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if (value := dig(values, name)) is not None and (value != "" or default is None):
            return str(value).lower() if isinstance(value, bool) else str(value)
        return match[0] if default is None or elsewhere else _VARIABLE.sub(fill, default)

    return _VARIABLE.sub(fill, document)


def unresolved(obj: Object) -> str:
    """The first variable that is left where it could change a verdict."""
    return _first_variable(obj) if b"${" in orjson.dumps(obj) else ""


def _first_variable(value: Any) -> str:
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key not in _FREE_TEXT]
    if isinstance(value, list):
        return next(filter(None, map(_first_variable, value)), "")
    match = re.search(r"\$\{([A-Za-z_]\w*)", value) if isinstance(value, str) else None
    return f"${{{match[1]}}}" if match else ""
