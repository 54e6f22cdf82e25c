"""Reads a folder as the cluster would get it: plain files, kustomizations, and Flux's paths."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import orjson

from tasks.runtime.config import documents, yaml_parser
from tasks.runtime.config.origin import MIB, BadFile, Origin
from tasks.runtime.errors import BadInput
from tasks.runtime.reading import codes, flux, kustomize
from tasks.runtime.reading.kustomize import file_of
from tasks.runtime.reading.makers import Maker
from tasks.runtime.reading.manifests import Found, ObjectReader
from tasks.runtime.reading.notes import Notes
from tasks.runtime.reading.sources import files_in
from tasks.runtime.values.objects import Object, dig

_MOST_RENDERINGS = 5000  # a Flux Kustomization may make another without end
_NO_OBJECT = "No Kubernetes object is in it."
_OBJECT_KEYS = [re.compile(rf'(?m)^(\{{?\s*"{key}"|{key}) *:') for key in ("apiVersion", "kind")]


@dataclass
class Target:
    """A folder to render. What it leads to through Flux belongs to the same `entry`."""

    entry: str
    folder: Path
    spec: Object = field(default_factory=dict)  # of the Flux Kustomization that names it


class Folder:
    """Paths are absolute here, and are shown as the user began them."""

    def __init__(
        self, given: str, objects: ObjectReader, notes: Notes, is_excluded: Callable[[str], bool]
    ) -> None:
        self._given, self._root = given, Path(os.path.abspath(given))  # noqa: PTH100 (keeps links)
        self._objects, self._notes = objects, notes
        self._is_excluded: Callable[[Path], bool] = lambda path: is_excluded(self._shown(path))
        self._files = list(files_in(self._root, self._is_excluded))
        self._raw = cache(self._read_quietly)
        self._used: set[Path] = set()
        self._has_failed = False
        self._charts = {file.parent for file in self._files if file.name == "Chart.yaml"}
        self._kustomized = {file.parent for file in self._files if file.name in kustomize.NAMES}
        self._flux = [
            (file, found.obj, folder)
            for file in self._files
            if flux.GROUP in _start_of(file) and not self._charts & {*file.parents}
            for found in self._raw(file)
            if flux.is_kustomization(found.obj) and (folder := _path_of(found.obj, file))
        ]
        self._applied = {folder for *_, folder in self._flux}
        self._targets: list[Target] = []

    @property
    def renders(self) -> bool:
        return bool(self._kustomized or self._flux)

    def plain(self) -> Iterator[Found]:
        """The objects of the files that nothing renders."""
        governed = self._kustomized | self._applied | self._charts
        included = self._included()
        for file in self._files:
            if governed.isdisjoint(file.parents) and file not in included:
                self._used.add(file)
                for found in self._read(file):
                    self._targets += self._followed(found, file, self._shown(file.parent))
                    yield found
        bases = included | self._applied
        bases |= {f for each in self._applied if not file_of(each) for f in self._scanned(each)}
        for folder in sorted(self._kustomized - bases):
            if self._charts.isdisjoint((folder, *folder.parents)) and not _is_component(folder):
                self._targets.append(Target(self._shown(folder), folder))
        for file, obj, folder in self._flux:  # as `flux bootstrap` leaves it, applying itself
            if folder in file.parents:
                self._targets.append(Target(self._shown(folder), folder, obj["spec"]))

    def rendered(self) -> dict[str, list[Found]]:
        """After `plain`. By entry, since two entries may be meant for different clusters."""
        entries: dict[str, list[Found]] = defaultdict(list)
        targets, seen = self._targets, set[bytes]()
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            while targets := [each for each in targets if _is_new(each, seen)]:
                following = []
                for target, rendering in zip(targets, pool.map(self._render, targets), strict=True):
                    for file, found in self._results(target, rendering):
                        entries[target.entry].append(found)
                        following += self._followed(found, file, target.entry)
                targets = following
        self._account_for_the_rest()
        return entries

    def _shown(self, path: Path) -> str:
        relative = os.path.relpath(path, self._root)
        return documents.source_name(os.path.normpath(Path(self._given, relative)))

    def _read(self, file: Path) -> Iterator[Found]:
        name, has_objects = self._shown(file), False
        try:
            for found in self._objects.read(file, named=False):
                has_objects = True
                yield found._replace(source=found.source.replace(str(file), name, 1))
        except BadInput as error:
            text = _start_of(file)
            self._notes.makers.expect_from(text, f"{name} could not be read.")
            cause, line = (error.cause, error.line) if isinstance(error, BadFile) else (error, None)
            is_object = all(key.search(text) for key in _OBJECT_KEYS)
            if is_object and re.search(r"\{\{|\{%|(?m:^\s*\$\{)", text):
                return self._notes.skip("file", name, "It is a template that is not rendered.")
            if has_objects or is_object or re.search("has no|stray key|limit|Cannot", str(cause)):
                return self._notes.fault(codes.BROKEN_FILE, name, line, f"{cause}.")
        if not has_objects:
            self._notes.skip("file", name, _NO_OBJECT)
        return None

    def _read_quietly(self, file: Path) -> list[Found]:
        found: list[Found] = []
        with suppress(BadInput):
            found.extend(ObjectReader().read(file, named=False))
        return found

    def _included(self) -> set[Path]:
        """The files and folders that some kustomization names."""
        included = set()
        for folder in self._kustomized:
            with suppress(BadInput):  # rendering it says why
                names = kustomize.references(kustomize.load(folder))
                included |= {kustomize.beside(folder, name) for name in names} - {folder}
        return included

    def _scanned(self, folder: Path) -> list[Path]:
        """What Flux takes from a folder that has no kustomization."""
        taken: dict[Path, None] = {}
        for file in files_in(folder, self._is_excluded):
            above = [each for each in file.parents if folder in each.parents and file_of(each)]
            if above or file.suffix in (".yaml", ".yml"):
                taken[above[-1] if above else file] = None
        return list(taken)

    def _followed(self, found: Found, file: Path, entry: str) -> list[Target]:
        if not flux.is_kustomization(found.obj) or dig(found.obj, "metadata", "uid"):
            return []
        spec, name = found.obj.get("spec"), str(dig(found.obj, "metadata", "name"))
        if folder := _path_of(found.obj, file):
            return [] if self._is_excluded(folder) else [Target(entry, folder, spec or {})]
        source, path = dig(spec, "sourceRef"), str(dig(spec, "path"))
        if "${" not in path and any(
            dig(o, "spec", "sourceRef") == source for _, o, _ in self._flux
        ):
            message = f"Flux Kustomization {name}: there is no folder {path}."
            self._notes.fault(codes.BROKEN_KUSTOMIZATION, found.source, found.line, message)
            self._has_failed = True
        else:
            why = "has an unresolved variable" if "${" in path else "is not in this repository"
            self._notes.skip("Flux Kustomization", name, f"Its path {why}.")
            maker = Maker(f"Flux Kustomization {name}", (name,))
            self._notes.makers.add(dig(spec, "targetNamespace"), maker)
        return []

    def _render(self, target: Target) -> kustomize.Rendering:
        folder = target.folder
        try:
            own = kustomize.load(folder)
            if not file_of(folder):
                taken = [p for p in self._scanned(folder) if p.is_dir() or _may_be_object(p)]
                own = {"resources": [str(path.relative_to(folder)) for path in taken]}
        except BadInput as error:
            return kustomize.Rendering(failure=str(error), is_broken=True)
        return kustomize.render(folder, flux.amended(own, target.spec))

    def _results(self, target: Target, result: kustomize.Rendering) -> list[tuple[Path, Found]]:
        notes, own_file = self._notes, file_of(target.folder) or target.folder
        name, objects = self._shown(own_file), []
        for document in result.text.split("\n---\n"):
            try:
                text, origin = flux.substituted(document + "\n", target.spec), Origin(name)
                pieces = yaml_parser.pieces([text], origin, manifests=True)
                objects += [piece.value for piece in pieces if piece.list_kind is None]
            except BadFile as error:
                notes.makers.expect_from(document, f"{name} could not be rendered.")
                notes.fault(codes.BROKEN_KUSTOMIZATION, name, 1, f"Once rendered: {error.cause}.")
        if result.is_broken:
            notes.fault(codes.BROKEN_KUSTOMIZATION, name, 1, result.failure)
        elif result.failure:
            notes.skip("kustomization", self._shown(target.folder), result.failure)
        if result.failure:
            self._has_failed = True
        else:
            self._used |= result.files
        homes = {dig(obj, "metadata", "namespace") for obj in objects} - {None}
        for home in [result.namespace] if result.namespace else homes or [None]:
            for chart in result.charts:
                names = (chart.get("name"), chart.get("releaseName"))
                label = self._shown(target.folder)
                notes.makers.chart(label, chart["namespace"] or home, names, chart)
            for each in result.left_out:
                notes.skip("base", each, "It needs the network or a plugin.")
                notes.makers.add(home, Maker(each, tuple(re.findall(r"[a-z][a-z-]+", each))))
        return [self._placed(obj, target.folder, own_file) for obj in objects if dig(obj, "kind")]

    def _placed(self, obj: Object, folder: Path, own_file: Path) -> tuple[Path, Found]:
        """With the file and the line at which it was written."""
        origin = (dig(obj, "metadata", "annotations") or {}).pop(kustomize.ORIGIN, "")
        match = re.search(r"(?m)^(?:path|configuredIn): (.+)$", origin)
        file = kustomize.beside(folder, match[1].strip("'\"")) if match else own_file
        name = str(dig(obj, "metadata", "name"))
        alike = {
            str(dig(each.obj, "metadata", "name")): each.line
            for each in self._raw(file)
            if each.obj["kind"] == obj["kind"]
        }
        written = max(alike, key=lambda each: (each in name, len(each)), default="")
        return file, Found(obj, self._shown(file), alike.get(written, 1))

    def _account_for_the_rest(self) -> None:
        notes = self._notes
        for chart in sorted(self._charts):
            if self._charts.isdisjoint(chart.parents):
                notes.makers.chart(self._shown(chart), None, (chart.name,))
        for file in self._files:
            name, in_chart = self._shown(file), not self._charts.isdisjoint(file.parents)
            if in_chart or (self._has_failed and file not in self._used):
                notes.makers.expect_from(_start_of(file), f"{name} was not rendered.")
            if not (in_chart or file in self._used or file.name in kustomize.NAMES):
                why = "No kustomization that was rendered includes it."
                notes.skip("file", name, why if _may_be_object(file) else _NO_OBJECT)


def _is_new(target: Target, seen: set[bytes]) -> bool:
    mark = orjson.dumps(
        [target.entry, str(target.folder), target.spec], option=orjson.OPT_SORT_KEYS
    )
    if len(seen) > _MOST_RENDERINGS:
        raise BadInput(
            f"There are over {_MOST_RENDERINGS:,} folders to render. Give fewer with -f."
        )
    is_new = mark not in seen
    seen.add(mark)
    return is_new


def _path_of(obj: Object, file: Path) -> Path | None:
    """Its source is not named in any file, so this looks upwards for a folder that has the path."""
    path = os.path.normpath(str(dig(obj, "spec", "path") or ".").lstrip("/") or ".")
    top = next((each for each in file.parents if (each / ".git").exists()), None)
    if not isinstance(obj.get("spec"), dict) or path.startswith(".."):
        return None
    if path == ".":
        return top if dig(obj, "spec", "sourceRef", "name") == "flux-system" else None
    roots = [top, *(p for p in file.parents if top in p.parents)] if top else file.parents[:-1]
    return next((root / path for root in roots if os.path.isdir(root / path)), None)  # noqa: PTH112


def _is_component(folder: Path) -> bool:
    with suppress(BadInput):
        return kustomize.load(folder).get("kind") == "Component"
    return False


def _may_be_object(file: Path) -> bool:
    text = _start_of(file)
    return all(key.search(text) for key in _OBJECT_KEYS)


def _start_of(file: Path) -> str:
    """Only to search for ASCII words in."""
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(MIB).decode("ascii", "ignore").replace("\0", "")
    return ""
