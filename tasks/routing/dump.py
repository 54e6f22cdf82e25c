"""Reads what kubectl printed. An incomplete dump is refused: it would show false black holes."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson
from pydantic import ValidationError

from tasks.routing import schema
from tasks.routing.inventory import Inventory
from tasks.routing.wording import listed
from tasks.runtime.config import documents
from tasks.runtime.config.documents import MIB
from tasks.runtime.config.validation import field_path
from tasks.runtime.errors import BadInput
from tasks.runtime.objects import Object, dig

LIMIT = 256 * MIB  # for each file
YAML_LIMIT = 32 * MIB  # it is far slower to read
COMMAND = "kubectl get nodes,services,endpointslices -A -o json"

_AGAIN = f"Save it again with `{COMMAND}`."
_FEWEST_SUSPICIOUS = 3
_TABLE = re.compile(r"\s*(NAME|NAMESPACE) {2,}[A-Z]|\s*(node|service|endpointslice\S*)/\S+\s")
_DESCRIPTION = re.compile(r"\s*Name: {2,}\S")
_COMPLAINT = re.compile(
    r"\s*(error: |Error from server|Warning: |No resources found|The connection to|[EW]\d{4} )"
)
_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*(\{|$))')
_YAML_ITEMS = re.compile(r"^items:\r?\n(?=- )", re.MULTILINE)
_YAML_ITEM = re.compile(r"^- ", re.MULTILINE)
_YAML_OUTDENT = re.compile(r"^(?:[^-\s#]|---)", re.MULTILINE)
_YAML_PIECE = 64 * 1024
_SPACE = re.compile(r"\s*")


def read_dump(paths: Sequence[str]) -> Inventory:
    inventory, adapters = Inventory(), schema.adapters()
    kinds: set[str] = set()
    for path in dict.fromkeys(paths):
        source = documents.source_name(path)
        for kind, obj in _objects(_documents(path, source), source):
            if kind in adapters and obj is not None:
                try:
                    inventory.add({**adapters[kind].validate_python([obj])[0], "kind": kind})
                except ValueError as error:
                    raise _malformed(source, kind, obj, error) from None
            elif kind not in kinds:
                _check_spelling(kind, adapters, source)
            kinds.add(kind)
    _check_complete(inventory, kinds)
    return inventory


def _documents(path: str, source: str) -> list[Any]:
    text = documents.decode(_read(path), source)
    if _TABLE.match(text) or _DESCRIPTION.match(text):
        raise _is_table(source)
    if _COMPLAINT.match(text):
        raise BadInput(
            f"{source} begins with an error or warning from kubectl. Check that `{COMMAND}` "
            "works, and save its standard output alone."
        )
    if _JSON_START.match(text) and (found := _json_values(text, source)):
        return found
    if len(text) > YAML_LIMIT:
        raise BadInput(
            f"{source} is not JSON, and larger than the limit of {YAML_LIMIT // MIB} MiB for "
            f"YAML. JSON may have {LIMIT // MIB} MiB. {_AGAIN}"
        )
    if found := _yaml_list(text, source):
        return found
    try:
        found = documents.parse(text, source)
    except BadInput as error:
        cause = str(error).removesuffix(" Correct the file.")
        raise BadInput(f"{cause} It may be cut short. {_AGAIN}") from None
    if not found:
        raise BadInput(f"{source} is empty. {_AGAIN}")
    return found


def _read(path: str) -> bytes:
    try:
        return documents.read_bytes(path, LIMIT)
    except BadInput as error:
        advice = "Dump fewer namespaces at a time, or leave out -f to read the cluster itself."
        raise BadInput(str(error).replace("Split it up.", advice)) from None


def _yaml_list(text: str, source: str) -> list[Any] | None:
    """A List laid out as kubectl does it, read a few items at a time; None for anything else.

    PyYAML first builds a graph of the whole document, which is fifty times the text's size.
    """
    if not (opening := _YAML_ITEMS.search(text)):
        return None
    start = opening.end()
    end = outdent.start() if (outdent := _YAML_OUTDENT.search(text, start)) else len(text)
    items = []
    try:
        match documents.parse(text[:start] + text[end:], source):
            case [{"items": None} as envelope]:
                while start < end:
                    following = _YAML_ITEM.search(text, start + _YAML_PIECE, end)
                    stop = following.start() if following else end
                    items += documents.parse(text[start:stop], source)[0]
                    start = stop
                return [{**envelope, "items": items}]
    except BadInput:
        pass  # reading it whole resolves aliases between items, or finds the faulty line
    return None


def _json_values(text: str, source: str) -> list[Any] | None:
    """One value, or several in a row as `cat` and `jq` write them. None if it is not JSON."""
    try:
        return [orjson.loads(text)]
    except orjson.JSONDecodeError as error:
        if "end of data" in error.msg:
            raise _cut_short(source) from None
    values, decoder, position = [], json.JSONDecoder(), 0
    try:
        while (position := _skip_space(text, position)) < len(text):
            value, position = decoder.raw_decode(text, position)
            values.append(value)
    except json.JSONDecodeError as error:
        if "\n" not in text[error.pos :].rstrip() and text.rstrip()[-1] not in "}]":
            raise _cut_short(source) from None
        return None
    except (ValueError, RecursionError):
        return None
    return values


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position


def _objects(values: list[Any], source: str) -> Iterator[tuple[str, Object | None]]:
    """Each object with its kind. A typed list names its kind first, so an empty one counts."""
    pending = [(value, "") for value in reversed(values)]
    while pending:
        value, implied = pending.pop()
        if isinstance(value, list):
            pending += [(item, implied) for item in reversed(value)]
            continue
        if not isinstance(value, dict):
            raise BadInput(f"{source} holds something other than Kubernetes objects. {_AGAIN}")
        kind = str(value.get("kind") or implied)
        if kind == "Table":
            raise _is_table(source)
        if "items" in value and (not kind or kind.endswith("List")):
            yield from _check_list(value, kind, source)
            pending.append((value["items"] or [], kind.removesuffix("List")))
        elif "items" in value and "List".startswith(kind):
            raise _cut_short(source)
        elif not kind:
            raise BadInput(f"{source} holds an object without a kind, or is cut short. {_AGAIN}")
        elif kind != "Service" or value.get("apiVersion") in (None, "v1"):  # Knative has one too
            yield kind, value


def _check_list(value: Object, kind: str, source: str) -> Iterator[tuple[str, None]]:
    if not kind:  # kubectl prints a list's kind after its items
        raise _cut_short(source)
    if dig(value, "metadata", "continue"):
        raise BadInput(f"{source} holds only one page of a longer list. {_AGAIN}")
    yield kind.removesuffix("List"), None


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
    return BadInput(f"{source}: {kind} {name}: {cause}. It is edited or cut short. {_AGAIN}")


def _cut_short(source: str) -> BadInput:
    return BadInput(f"{source} is cut short. {_AGAIN}")


def _is_table(source: str) -> BadInput:
    return BadInput(f"{source} is kubectl's table or text output, not JSON or YAML. {_AGAIN}")
