"""All that -f names, as the objects that a cluster would get."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

from tasks.runtime.config import documents
from tasks.runtime.config.origin import Origin
from tasks.runtime.findings.report import Report
from tasks.runtime.reading import admission, codes, flux
from tasks.runtime.reading.folder import Folder
from tasks.runtime.reading.manifests import Found, ObjectReader
from tasks.runtime.reading.notes import Notes
from tasks.runtime.values.objects import dig
from tasks.runtime.values.refs import ObjectRef

_GATEWAY_API = "gateway.networking.k8s.io/"  # the gateway system says why these are refused

_Identity = tuple[str, ...]


class Files:
    """Overlays that define one object differently are meant for different clusters.

    So there may be several variants, each a set of overlays that agree. Each is checked by itself.
    """

    def __init__(self, paths: Sequence[str], exclude: Sequence[str], advice: str) -> None:
        self.notes = Notes()
        self.objects = ObjectReader(advice)
        self.variants: list[list[str]] = [[]]  # of entries; known once the first has been read
        self.unread: set[int] = set()  # variants
        self._paths = list(dict.fromkeys(map(str, paths)))
        self._exclude = [os.path.normpath(pattern) for pattern in exclude]
        self._advice = advice
        self._plain: list[Found] = []  # kept only if there may be another variant
        self._entries: dict[str, dict[_Identity, Found]] = {}

    def read(self, variant: int, namespace: str) -> Iterator[Found]:
        """`namespace` is for objects that name none."""
        for found in self._plain if variant else self._read_plain():
            if self._is_usable(found, namespace):
                yield found
        chosen = (self._entries[entry].items() for entry in self.variants[variant])
        for found in {key: found for items in chosen for key, found in items}.values():
            if self._is_usable(found, namespace):
                yield found

    def report(self) -> Report:
        for entry in (
            e for n in self.unread for e in self.variants[n] if e not in self.variants[0]
        ):
            why = "It defines the same objects as another, differently."
            self.notes.skip("overlay", entry, why, "Give it by itself with -f.")
        return self.notes.report()

    def is_named(self, found: Found) -> bool:
        """By the user, who then wants to hear at once that it is not what the command takes."""
        names = map(documents.source_name, self._paths)
        return any(found.source == name or found.source.startswith(f"{name}:") for name in names)

    def _read_plain(self) -> Iterator[Found]:
        folders = {
            path: Folder(path, self.objects, self.notes, self._is_excluded)
            for path in self._paths
            if path != "-" and os.path.isdir(path)  # noqa: PTH112 (it never raises)
        }
        keeps = any(folder.renders for folder in folders.values())
        for path in self._paths:
            self.objects.has_read, folder = False, folders.get(path)
            for found in folder.plain() if folder else self.objects.read(path):
                self._plain += [found] * keeps
                yield found
            for entry, objects in folder.rendered().items() if folder else ():
                self._entries[entry] = {_identity(found): found for found in objects}
            is_explained = folder and (folder.renders or self.notes.findings)
            if not (self.objects.has_read or is_explained or self.notes.makers.charts):
                origin = Origin(documents.source_name(path), self._advice)
                raise origin.fault("is empty, or has no Kubernetes object in JSON or YAML")
        self.variants = _variants(self._entries) or [[]]
        self.unread = set(range(1, len(self.variants)))

    def _is_excluded(self, shown: str) -> bool:
        """A pattern may match any run of the path's parts, so a folder's takes all below it."""
        path = f"/{PurePath(shown).as_posix()}/"
        return any(fnmatchcase(path, f"*/{each.strip('/')}/*") for each in self._exclude)

    def _is_usable(self, found: Found, namespace: str) -> bool:
        obj, notes = found.obj, self.notes
        if dig(obj, "metadata", "uid"):  # a cluster has it already
            return True
        home, name = (dig(obj, "metadata", key) for key in ("namespace", "name"))
        ref = ObjectRef(obj["kind"], str(home or namespace), str(name))
        notes.makers.see(obj, ref.namespace)
        if self._exclude and self._is_excluded(found.source) and not self.is_named(found):
            why = "It is excluded."
        elif "sops" in obj:
            why = "It is encrypted."
        elif variable := flux.unresolved(obj):
            why = f"It has the unresolved variable {variable}."
        else:
            self._admit(found, ref if home else ref._replace(namespace=""))
            return True
        notes.makers.expect(*ref, why)
        if not flux.is_kustomization(obj) and ref.kind != "HelmRelease":  # accounted for elsewhere
            notes.skip("object", str(ref), "It has an unresolved variable." if "$" in why else why)
        return False

    def _admit(self, found: Found, ref: ObjectRef) -> None:
        version = str(found.obj.get("apiVersion") or "")
        texts = [] if version.startswith(_GATEWAY_API) else list(admission.refusals(found.obj))
        if not (version or self.is_named(found) or ref.kind in self.objects.listed_kinds):
            texts.append("apiVersion: it is missing.")
        if texts:
            message, code = " ".join(texts), codes.REJECTED_MANIFEST
            self.notes.findings.append(code.about(ref, message, file=found.source, line=found.line))


def _identity(found: Found) -> _Identity:
    group = str(found.obj.get("apiVersion")).rpartition("/")[0]
    place = (str(dig(found.obj, "metadata", key)) for key in ("namespace", "name"))
    return (group, found.obj["kind"], *place)


def _variants(entries: dict[str, dict[_Identity, Found]]) -> list[list[str]]:
    """Every entry is in one at least. Each takes all that agree with it, namesakes first."""
    variants: list[list[str]] = []
    left = dict.fromkeys(entries)
    while left:
        first, held, variant = next(iter(left)), dict[_Identity, Found](), []
        name = PurePath(first).name
        for entry in sorted(entries, key=lambda e: (e not in left, PurePath(e).name != name)):
            own = {key: found for key, found in entries[entry].items() if key[1] != "Namespace"}
            if all(held.get(key, found).obj == found.obj for key, found in own.items()):
                held |= own
                variant.append(entry)
        left = {entry: None for entry in left if entry not in variant}
        variants.append(variant)
    return variants
