"""Builds the inventory from a dump. An incomplete one is refused: it shows false black holes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from pydantic import ValidationError

from tasks.routing import schema
from tasks.routing.inventory import Inventory
from tasks.routing.wording import listed
from tasks.runtime.config.manifests import ObjectReader
from tasks.runtime.config.validation import field_path
from tasks.runtime.errors import BadInput
from tasks.runtime.objects import Object, dig
from tasks.runtime.text import printable

COMMAND = "kubectl get nodes,services,endpointslices -A -o json"

_AGAIN = f"Save it again with `{COMMAND}`."
_FEWEST_SUSPICIOUS = 3


def read_dump(paths: Sequence[str]) -> Inventory:
    inventory, adapters, reader = Inventory(), schema.adapters(), ObjectReader(_AGAIN)
    kinds: set[str] = set()
    for obj, source, line in reader.read(paths):
        kind = obj["kind"]
        if kind == "Service" and obj.get("apiVersion") not in (None, "v1"):  # Knative has one too
            continue
        if kind in adapters:
            try:
                inventory.add({**adapters[kind].validate_python([obj])[0], "kind": kind})
            except ValueError as error:
                raise _malformed(f"{source}, line {line}", kind, obj, error) from None
        elif kind not in kinds:
            _check_spelling(kind, adapters, source)
        kinds.add(kind)
    _check_complete(inventory, kinds | reader.listed_kinds)
    return inventory


def _check_spelling(kind: str, known: Iterable[str], source: str) -> None:
    """Other kinds are passed over, which a misspelt one of ours must not be."""
    letters = re.sub("[^a-z]", "", unicodedata.normalize("NFKD", kind).lower())
    for meant in known:
        if kind != meant and letters == meant.lower():
            raise BadInput(f"{source} has the kind {kind!r}, where {meant} is meant. {_AGAIN}")


def _check_complete(inventory: Inventory, kinds: set[str]) -> None:
    proxied = [service for service in inventory.services.values() if not service.unproxied]
    present = {
        "Nodes": bool(inventory.nodes),
        "Services": "Service" in kinds,
        "EndpointSlices": "EndpointSlice" in kinds or ("Service" in kinds and not proxied),
    }
    if missing := [name for name, found in present.items() if not found]:
        aside = " (kube-proxy does not read Endpoints)" if "Endpoints" in kinds else ""
        raise BadInput(f"The dump has no {' and no '.join(missing)}{aside}. {_AGAIN}")
    # The controller gives every Service with a selector a slice, even if no pod matches.
    selecting = [service for service in proxied if service.has_selector]
    bare = [service.key for service in selecting if not inventory.slices_of(service)]
    if len(bare) >= _FEWEST_SUSPICIOUS and len(bare) > len(selecting) / 2:
        raise BadInput(
            f"The dump has no EndpointSlices for most of its Services ({listed(bare)}): it is "
            f"cut short, or its slices come from fewer namespaces. {_AGAIN}"
        )


def _malformed(source: str, kind: str, obj: Object, error: Exception) -> BadInput:
    parts = (dig(obj, "metadata", "namespace"), dig(obj, "metadata", "name"))
    name = "/".join(str(part) for part in parts if part) or "without a name"
    cause = str(error).rstrip(".")
    if isinstance(error, ValidationError):
        first = error.errors(include_input=False)[0]
        cause = f"{field_path(first['loc'][1:])}: {first['msg']}"
    fault = printable(f"{source}: {kind} {name}: {cause}")
    return BadInput(f"{fault}. It is edited or cut short. {_AGAIN}")
