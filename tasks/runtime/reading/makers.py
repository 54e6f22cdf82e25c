"""Which objects may exist although no manifest that was read defines them. No I/O."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import orjson

from tasks.runtime.values.objects import Object, dig

_VALUE = r"""["']?:[ \t]*["']?([\w.-]+)"""
_KINDS, _NAMES = re.compile(rf"\bkind{_VALUE}"), re.compile(rf"\b(?:name|secretName){_VALUE}")
# By kind: what it makes, and where its name is unless that is the maker's own.
_EXACT = {
    "Certificate": ("Secret", ("spec", "secretName")),
    "SealedSecret": ("Secret", ("spec", "template", "metadata", "name")),
    "ExternalSecret": ("Secret", ("spec", "target", "name")),
    "ClusterExternalSecret": ("Secret", ("spec", "externalSecretSpec", "target", "name")),
    "VaultStaticSecret": ("Secret", ("spec", "destination", "name")),
    "OnePasswordItem": ("Secret", ("metadata", "name")),
    "Bundle": ("ConfigMap", ("metadata", "name")),
}
_EVERYWHERE = ("ClusterExternalSecret", "Bundle")
_COPIED = re.compile(r"reflector\.v1\.k8s\.emberstack\.com|replicator\.v1\.mittwald\.de")
# Custom kinds that configure something, and start nothing.
_PASSIVE = re.compile(
    r"(Policy|Monitor|Rule|Dashboard|Datasource|Folder|Probe|Route|Repository|Kustomization|Config"
    r"|Issuer|Store|Project|Alert|Provider|Middleware|Endpoint|ApplicationSet|Application"
    r"|Secret|Schedule|Restore|Silence|Source|Destination|Template|Definition|Filter|Backend)$"
)
_BY_OPERATORS = ("Service", "Secret", "ConfigMap", "Pod", "PersistentVolumeClaim")


@dataclass(frozen=True)
class Maker:
    """A chart, a remote base or an operator's object: what it makes is unknown."""

    label: str
    names: tuple[str, ...]  # what it makes is usually named after one of these
    values: str = ""
    is_operator: bool = False

    def suggests(self, name: str) -> bool:
        is_related = any(f"-{a}-" in f"-{name}-" or f"-{name}-" in f"-{a}-" for a in self.names)
        return is_related or f'"{name}"' in self.values


class Makers:
    """A namespace of None stands for any."""

    def __init__(self) -> None:
        self.charts: list[str] = []
        self._exact: dict[tuple[str, str], dict[str | None, str]] = defaultdict(dict)
        self._kinds: dict[tuple[str, str | None], str] = {}
        self._vague: dict[str | None, dict[Maker, None]] = defaultdict(dict)

    def expect(self, kind: str, namespace: str | None, name: str, why: str) -> None:
        """A name with a variable in it may be any."""
        namespace = None if "${" in (namespace or "") else namespace
        self._exact[kind, "*" if "${" in name else name].setdefault(namespace, why)
        self._kinds.setdefault((kind, namespace), why)

    def expect_from(self, text: str, why: str) -> None:
        """Whatever a file that could not be used seems to define."""
        names = dict.fromkeys(_NAMES.findall(text)[:200])
        for kind in dict.fromkeys(_KINDS.findall(text)[:200]):
            for name in names:
                self.expect(_EXACT[kind][0] if kind in _EXACT else kind, None, name, why)
            if kind == "HelmRelease":
                self.add(None, Maker("A chart that was not reached", tuple(names)))

    def add(self, namespace: str | None, maker: Maker) -> None:
        self._vague[None if "${" in (namespace or "") else namespace][maker] = None

    def see(self, obj: Object, namespace: str) -> None:
        kind, name = obj["kind"], str(dig(obj, "metadata", "name"))
        label, spec = f"{kind} {namespace}/{name}", obj.get("spec")
        group = str(obj.get("apiVersion")).rpartition("/")[0]
        if kind in _EXACT:
            made, path = _EXACT[kind]
            is_copied = kind in _EVERYWHERE or _COPIED.search(str(obj))
            home = None if is_copied else namespace
            self.expect(made, home, str(dig(obj, *path) or name), f"{label} makes it.")
        elif kind == "Secret" and _COPIED.search(str(obj.get("metadata"))):
            self.expect(kind, None, name, f"It may be copied from {namespace}.")
        elif kind in ("HelmRelease", "HelmChart"):
            own = (name, dig(spec, "releaseName"), dig(spec, "chart", "spec", "chart"))
            self.chart(label, dig(spec, "targetNamespace") or namespace, own, spec)
        elif kind == "Application" and group == "argoproj.io":
            sources = dig(spec, "sources") or [dig(spec, "source")]
            names = (name, *(dig(each, "chart") for each in sources if isinstance(sources, list)))
            if any(names[1:]):
                self.chart(label, dig(spec, "destination", "namespace"), names, spec)
        elif "." in group and not group.endswith(".k8s.io") and not _PASSIVE.search(kind):
            self.add(namespace, Maker(f"The operator of {label}", (name, kind.lower()), "", True))

    def chart(self, label: str, namespace: Any, names: tuple[Any, ...], values: Any = None) -> None:
        self.charts.append(label)
        known, text = tuple(str(name) for name in names if name), orjson.dumps(values).decode()
        self.add(namespace and str(namespace), Maker(f"The chart of {label}", known, text))

    def certain(self, kind: str, namespace: str, name: str) -> str:
        """Why exactly that object should exist. With no name, why one of its kind there does."""
        if not name:
            return self._kinds.get((kind, namespace)) or self._kinds.get((kind, None), "")
        homes = self._exact.get((kind, "*"), {}) | self._exact.get((kind, name), {})
        return homes.get(namespace) or homes.get(None, "")

    def possible(self, kind: str, namespace: str, name: str) -> str:
        """Why it may exist. A chart names its Services as it likes, but seldom makes a Gateway."""
        homes = (namespace, None) if namespace else tuple(self._vague)
        is_usual = kind in _BY_OPERATORS
        for home in homes:
            for maker in self._vague.get(home, ()):
                if maker.suggests(name) and (is_usual or not maker.is_operator):
                    return f"{maker.label} may make it."
        for home in homes if not namespace else homes[:is_usual]:
            for maker in self._vague.get(home, ()):
                if not maker.is_operator:
                    return f"{maker.label} may make it."
        return ""
