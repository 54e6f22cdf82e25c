"""Reads a published document, and by default refuses it whole if any part of it is wrong."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

import orjson
from pydantic import ValidationError

from tasks.gateway.kinds import KINDS, MOST_OBJECTS, address
from tasks.gateway.publish.marshalled import unmarshal
from tasks.gateway.publish.schema import MODELS, Envelope
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.config import documents
from tasks.runtime.config.validation import explain
from tasks.runtime.errors import BadInput
from tasks.runtime.settings import Settings
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import did_you_mean, shorten

MOST_BYTES = 64 * documents.MIB

_MOST_OBJECTS_BLAMED = 5
_BLOCK_LIST = re.compile(r"^objects:.*\n(?:[ \t\r]*(?:#.*)?\n)*( *-\s)", re.MULTILINE)


@dataclass(frozen=True)
class Document:
    controller: str
    revision: int
    complete: bool
    verdicts: dict[str, Object]  # by address
    rejected: tuple[str, ...] = ()  # what is wrong with each object that was left out
    resets_revision: bool = False

    @property
    def digest(self) -> str:
        """Equal for two documents that say the same, however they are laid out."""
        content = orjson.dumps([self.complete, self.verdicts], option=orjson.OPT_SORT_KEYS)
        return hashlib.sha256(content).hexdigest()


def read_file(path: str, settings: Settings, *, partial: bool = False) -> Document:
    text = documents.read_text(path, MOST_BYTES)
    return read_text(text, documents.source_name(path), settings, partial=partial)


def read_text(text: str, source: str, settings: Settings, *, partial: bool = False) -> Document:
    if len(text) > MOST_BYTES:
        raise BadInput(f"{source} is larger than {MOST_BYTES // documents.MIB} MiB. Split it up.")
    # Parsing that much YAML takes a minute, and counting its dashes a moment.
    if block := _BLOCK_LIST.search(text):
        _check_count(text.count(f"\n{block[1]}"), source)
    found = documents.parse(text, source)
    if len(found) != 1:
        raise BadInput(
            f"{source} holds {len(found)} documents. Publish one at a time; "
            "`kubetend gateway schema` describes it."
        )
    return validate(found[0], source, settings, partial=partial)


def validate(data: Any, source: str, settings: Settings, *, partial: bool = False) -> Document:
    """With `partial`, bad objects are left out, and what remains of it prunes nothing."""
    try:
        envelope = Envelope.model_validate(data)
    except ValidationError as error:
        raise explain(error, Envelope, source) from None
    _check_count(len(envelope.objects), source)
    require_configured(envelope.controller_name, settings, f"{source}: controllerName: ")
    verdicts: dict[str, Object] = {}
    problems, repeated = [], set()
    for index, item in enumerate(envelope.objects):
        path = f"{source}: objects[{index}]"
        try:
            where, verdict = _verdict(item, path, settings, envelope.controller_name, partial)
            if where in verdicts:
                repeated.add(where)
                raise BadInput(f"{path}: {where} is listed twice. Keep one.")
            verdicts[where] = verdict
        except BadInput as error:
            problems.append(str(error))
        if len(problems) == _MOST_OBJECTS_BLAMED and not partial:
            problems.append("Later objects were not checked.")
            break
    if problems and not partial:
        raise BadInput("\n".join([*problems, "Nothing was stored. Correct it and publish again."]))
    for where in repeated:
        del verdicts[where]
    complete = envelope.complete and not problems
    return Document(envelope.controller_name, envelope.revision, complete, verdicts, (*problems,))


def require_configured(controller: str, settings: Settings, prefix: str = "") -> None:
    configured = settings.section(GatewaySettings).controllers
    if controller not in configured:
        hint = f" {did_you_mean(controller, configured)}" if configured else ""
        raise BadInput(
            f"{prefix}{controller!r} is not configured. Add it to gateway.controllers, "
            f"in the fleet's settings or in --config while no worker runs.{hint}"
        )


def _check_count(count: int, source: str) -> None:
    if count > MOST_OBJECTS:
        raise BadInput(
            f"{source}: objects: {count:,} is more than the limit of {MOST_OBJECTS:,}. "
            "Divide them between controllers."
        )


def _verdict(
    item: Any, path: str, settings: Settings, controller: str, partial: bool
) -> tuple[str, Object]:
    if not isinstance(item, dict):
        raise BadInput(f"{path}: expected a mapping of keys to values")
    name = shorten(str(item.get("kind") or ""), 100)
    if name not in KINDS:
        raise BadInput(f"{path}.kind: {name!r} cannot be published. {did_you_mean(name, KINDS)}")
    model = MODELS[KINDS[name].shape]
    try:
        try:
            checked = model.model_validate(item)
        except ValidationError:  # tried second, so that the usual form pays nothing for it
            checked = model.model_validate(unmarshal(item, controller, cut_messages=partial))
    except ValidationError as error:
        # `explain` gives paths inside the object; join them to the object's own.
        lines = str(explain(error, model, path)).replace(f"{path}: ", f"{path}.")
        raise BadInput(lines.replace(f"{path}.the top level", path)) from None
    verdict = checked.model_dump(by_alias=True, exclude_none=True)
    for field, holder in (("namespace", verdict), ("service.namespace", verdict.get("service"))):
        if holder and "namespace" in holder and not settings.serves(holder["namespace"]):
            raise BadInput(
                f"{path}.{field}: {holder['namespace']!r} is not served. "
                "Add it to the `namespaces` setting."
            )
    where = address(verdict.pop("kind"), verdict.pop("namespace", None), verdict.pop("name"))
    return where, verdict
