"""Renders a folder with the real kustomize, from a copy that needs no network and no plugin."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from tasks.runtime.config import documents, yaml_parser
from tasks.runtime.config.origin import MIB, Origin
from tasks.runtime.errors import BadInput
from tasks.runtime.values.objects import Object, dig
from tasks.runtime.values.text import redact, shorten

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
ORIGIN = "config.kubernetes.io/origin"

_TIMEOUT = 120
_PLUGINS = ("generators", "transformers", "validators")
_LISTS = ("resources", "bases", "components", "crds", *_PLUGINS)
_REMOTE = re.compile(r"(git::)?(\w+://|[\w-]+@|[\w-]+(\.[\w-]+)*\.(com|org|io|dev)[/:])")
_PLUGIN = re.compile(r"plugin|must specify --enable-helm|proxyconnect", re.IGNORECASE)
_NOWHERE = "http://127.0.0.1:99999"  # no such port, so no connection is ever opened
# A second fence, for a URL that only kustomize would find. Some kubectls ask a server's version.
_OFFLINE = {
    **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), _NOWHERE),
    **dict.fromkeys(("NO_PROXY", "no_proxy"), ""),
    "GIT_ALLOW_PROTOCOL": "none",
    "KUBECONFIG": os.devnull,
    "KUBERNETES_MASTER": _NOWHERE,
    "KUBERNETES_SERVICE_HOST": "",
}


@dataclass
class Rendering:
    text: str = ""
    failure: str = ""
    is_broken: bool = False  # the failure is the folder's fault, and not for what we left out
    files: set[Path] = field(default_factory=set)
    charts: list[Object] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # remote bases, and plugins' configuration
    namespace: str | None = None
    has_plugins: bool = False  # even a built-in one may name files that were not copied


def file_of(folder: Path) -> Path | None:
    return next((folder / name for name in NAMES if os.path.isfile(folder / name)), None)  # noqa: PTH113


def load(folder: Path) -> Object:
    if not (file := file_of(folder)):
        return {}
    origin = Origin(file.name)
    text = documents.without_marks(documents.read_text(file, 4 * MIB))
    found = [piece.value for piece in yaml_parser.pieces([text], origin, manifests=True)]
    if found and not isinstance(found[0], dict):
        raise origin.fault("is no kustomization")
    return found[0] if found else {}


def listed(holder: Any, *keys: str) -> list[Any]:
    return [each for key in keys if isinstance(v := dig(holder, key), list) for each in v]


def beside(folder: Path, reference: str) -> Path:
    return Path(os.path.normpath(folder / reference))


def references(kustomization: Object) -> Iterator[str]:
    """Every path or URL in it. An inline patch has line breaks, or is in flow style."""
    patches = listed(kustomization, "patches", "patchesJson6902", "replacements")
    for each in (
        *listed(kustomization, *_LISTS, "configurations", "patchesStrategicMerge"),
        *(dig(patch, "path") for patch in (*patches, kustomization.get("openapi"))),
        *_generator_inputs(kustomization),
    ):
        if isinstance(each, str) and each and "\n" not in each and each[0] not in "{[":
            yield each


def render(folder: Path, kustomization: Object) -> Rendering:
    """`kustomization` takes the place of the folder's own."""
    rendering = Rendering(namespace=kustomization.get("namespace"))
    kustomize, kubectl = shutil.which("kustomize"), shutil.which("kubectl")
    command = [kustomize, "build"] if kustomize else [kubectl or "", "kustomize"]
    with tempfile.TemporaryDirectory(prefix="kubetend-") as temporary:
        stage = Path(temporary).resolve()
        try:
            _stage(
                stage, folder, kustomization | {"buildMetadata": ["originAnnotations"]}, rendering
            )
            if not (kustomize or kubectl):
                rendering.failure = "Neither kustomize nor kubectl is installed."
            if rendering.failure:
                return rendering
            # As Flux does, it lets a kustomization name files outside its folder.
            command += ["--load-restrictor=LoadRestrictionsNone", f"{stage}{folder}"]
            ran = subprocess.run(
                command,
                capture_output=True,
                env=os.environ | _OFFLINE,
                timeout=_TIMEOUT,
                check=False,
            )
        except BadInput as error:
            rendering.failure, rendering.is_broken = str(error), True
            return rendering
        except (OSError, subprocess.TimeoutExpired) as error:
            rendering.failure = f"It could not be run: {getattr(error, 'strerror', 'timed out')}."
            return rendering
    if ran.returncode:
        said = ran.stderr.decode(errors="replace").replace(f"{stage}{folder}/", "")
        rendering.failure = _last_words(said.replace(str(stage), ""))
        is_partial = rendering.charts or rendering.left_out or rendering.has_plugins
        rendering.is_broken = not (is_partial or _PLUGIN.search(said))
    else:
        rendering.text = ran.stdout.decode(errors="replace")
    return rendering


def _stage(stage: Path, folder: Path, kustomization: Object, rendering: Rendering) -> None:
    copy = Path(f"{stage}{folder}")
    if (copy / NAMES[0]).exists():
        return
    copy.mkdir(parents=True, exist_ok=True)
    kept = _without_outside_help(folder, kustomization, rendering)
    (copy / NAMES[0]).write_bytes(orjson.dumps(kept))
    rendering.files.update(filter(None, [file_of(folder)]))
    if any("://" in str(each) for each in listed(kept, *_PLUGINS)):
        rendering.failure = "One of its generators or transformers may need the network."
    for reference in references(kept):
        path, target = beside(folder, reference), beside(copy, reference)
        if _is_remote(folder, reference) or not target.is_relative_to(stage):
            rendering.failure = f"It needs {redact(reference)}, which is not in the repository."
        elif reference in listed(kept, *_PLUGINS) and _may_fetch(path):
            rendering.failure = f"{reference} may need the network."
        elif file_of(path):
            _stage(stage, path, load(path), rendering)
        elif os.path.isfile(path):  # noqa: PTH113 (it never raises)
            rendering.files.add(path)
            rendering.has_plugins |= reference in listed(kept, *_PLUGINS)
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
        elif reference in _generator_inputs(kept):  # often a secret that git ignores
            rendering.failure = f"Its generator needs {reference}, which is not there."
        elif os.path.isdir(path) and not any(path.iterdir()):  # noqa: PTH112
            rendering.failure = f"{reference} is empty: a submodule that is not checked out?"
        else:
            raise BadInput(f"{reference}, listed in {folder.name}, is no file or kustomization.")


def _without_outside_help(folder: Path, kustomization: Object, rendering: Rendering) -> Object:
    kept = {key: value for key, value in kustomization.items() if not key.startswith("helm")}
    for chart in listed(kustomization, "helmCharts", "helmChartInflationGenerator"):
        if isinstance(chart, dict):
            rendering.charts.append({"namespace": kustomization.get("namespace"), **chart})
    for key in ("resources", "bases", "components", "generators"):
        entries = listed(kustomization, key)
        gone = [e for e in entries if _is_remote(folder, str(e)) or _is_plugin(folder, key, str(e))]
        if gone:
            rendering.left_out += [redact(str(each)).partition("?")[0] for each in gone]
            kept[key] = [each for each in entries if each not in gone]
    return {"resources": [], "metadata": {"name": "unnamed"}, **kept}  # never empty


def _is_remote(folder: Path, reference: str) -> bool:
    is_local = "://" not in reference and os.path.exists(folder / reference)  # noqa: PTH110
    return bool(_REMOTE.match(reference)) and not is_local


def _is_plugin(folder: Path, key: str, reference: str) -> bool:
    is_file = key == "generators" and os.path.isfile(folder / reference)  # noqa: PTH113
    text = (folder / reference).read_bytes() if is_file else b"builtin"
    return b"builtin" not in text or b"HelmChartInflationGenerator" in text


def _may_fetch(path: Path) -> bool:
    """A built-in transformer's own paths may be URLs."""
    files = path.rglob("*.y*ml") if os.path.isdir(path) else [path] * os.path.isfile(path)  # noqa: PTH112, PTH113
    return any(re.search(rb"(?m)^[^#\n]*https?://", file.read_bytes()) for file in files)


def _generator_inputs(kustomization: Object) -> Iterator[str]:
    for generator in listed(kustomization, "configMapGenerator", "secretGenerator"):
        for each in filter(None, (*listed(generator, "files", "envs"), dig(generator, "env"))):
            yield str(each).split("=", 1)[-1]


def _last_words(said: str) -> str:
    """The cause, less the chain that led to it and any object that it quotes."""
    error = re.split(r"(?im)^error: ", said)[-1].strip().partition("\n")[0]
    cause = re.split(r"accumulating resources(?: from)?:? |accumulation of path '.*?': ", error)[-1]
    return shorten(redact(re.split(r"map\[|[\[{]\s*[{\"]", cause)[0]), 400).rstrip(". ") + "."
