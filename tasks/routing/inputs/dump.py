"""Builds the inventory from a dump. An incomplete one is refused: it shows false black holes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from pydantic import ValidationError

from tasks.routing.inputs import schema
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.policies.model import OTHER_POLICY_GROUPS
from tasks.routing.wording import listed
from tasks.runtime.config.manifests import ObjectReader
from tasks.runtime.config.validation import field_path
from tasks.runtime.errors import BadInput
from tasks.runtime.objects import Object, dig
from tasks.runtime.text import printable

COMMAND = "kubectl get nodes,ns,svc,endpointslices,pods,netpol,ing -A -o json"

_AGAIN = f"Save it again with `{COMMAND}`."
_FEWEST_SUSPICIOUS = 3


def read_dump(paths: Sequence[str], *, routes: bool = True) -> Inventory:
    """Without `routes`, it is Pods that the dump must have, and not Services."""
    inventory, reader = Inventory(), ObjectReader(_AGAIN)
    kinds: set[str] = set()
    others: set[str] = set()
    for obj, source, line in reader.read(paths):
        kind, version = obj["kind"], obj.get("apiVersion")
        group = str(version).rpartition("/")[0]
        if kind in schema.KINDS and (not version or group == schema.KINDS[kind][0]):
            try:
                inventory.add({**schema.adapter(kind).validate_python([obj])[0], "kind": kind})
            except (ValueError, BadInput) as error:
                raise _malformed(f"{source}, line {line}", kind, obj, error) from None
            kinds.add(kind)
        elif group in OTHER_POLICY_GROUPS:
            inventory.other_policies.add(OTHER_POLICY_GROUPS[group])
        elif kind not in others:
            _check_spelling(kind, schema.KINDS, source)
            others.add(kind)
    kinds |= reader.listed_kinds
    _cover(inventory, kinds)
    if "EndpointSlice" not in kinds:
        inventory.derive_slices()
    if routes:
        _check_complete(inventory, kinds)
    elif "Pod" not in kinds:
        raise BadInput(f"The dump has no Pods. {_AGAIN}")
    return inventory


def _cover(inventory: Inventory, kinds: set[str]) -> None:
    """A dump does not say which namespaces were asked for, so that is judged by what it holds."""
    for kind in kinds - {"Pod", "Service"}:
        inventory.cover(kind, None)
    with_pods = {namespace for namespace, _ in inventory.pods}
    if "Pod" in kinds:
        inventory.cover("Pod", with_pods.pop() if len(with_pods) == 1 else None)
    for namespace in [None] if inventory.nodes else {key[0] for key in inventory.services}:
        inventory.cover("Service", namespace)


def _check_spelling(kind: str, known: Iterable[str], source: str) -> None:
    """Other kinds are passed over, which a misspelt one of ours must not be."""
    letters = re.sub("[^a-z]", "", unicodedata.normalize("NFKD", kind).lower())
    for meant in known:
        if kind != meant and letters == meant.lower():
            raise BadInput(f"{source} has the kind {kind!r}, where {meant} is meant. {_AGAIN}")


def _check_complete(inventory: Inventory, kinds: set[str]) -> None:
    services = inventory.services.values()
    proxied = [service for service in services if not service.unproxied]
    present = {
        "Nodes": bool(inventory.nodes) or not all(map(inventory.depends_on_nodes, services)),
        "Services": "Service" in kinds,
        "EndpointSlices": "EndpointSlice" in kinds
        or bool(inventory.derived_from)
        or ("Service" in kinds and not proxied),
    }
    if missing := [name for name, found in present.items() if not found]:
        raise BadInput(f"The dump has no {' and no '.join(missing)}. {_AGAIN}")
    # The controller gives every Service with a selector a slice, even if no pod matches.
    selecting = [service for service in proxied if service.selector and not inventory.derived_from]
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
