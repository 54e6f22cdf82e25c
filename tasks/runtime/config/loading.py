"""Gathers the settings: flags first, then KUBETEND_* variables, then the settings file."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError, create_model
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from tasks.runtime.config import documents
from tasks.runtime.config.validation import explain
from tasks.runtime.errors import BadInput
from tasks.runtime.settings import Section, Settings, base_folder
from tasks.runtime.values.text import did_you_mean

ENV_PREFIX = "KUBETEND_"
CONFIG_VARIABLE = "KUBETEND_CONFIG"
# Kubernetes adds variables like these for a Service whose name begins with ours.
_SERVICE_LINK = re.compile(r".*_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)\w*)")


def settings_model(sections: Sequence[type[Section]]) -> type[Settings]:
    """The shared settings plus one section for each system."""
    fields: dict[str, Any] = {section.key: (section, section()) for section in sections}
    return create_model("Settings", __base__=Settings, **fields)


def load_settings(
    sections: Sequence[type[Section]], flags: Mapping[str, Any] | None = None
) -> Settings:
    model = settings_model(sections)
    path = os.environ.get(CONFIG_VARIABLE)
    names = [section.key for section in sections]
    from_file = _read_file(path) if path else {}
    values = _merged(_merged(from_file, _read_environment(model)), flags or {})
    values.setdefault("systems", names)

    token = base_folder.set(Path(path).parent if path else Path())
    try:
        settings = model.model_validate(values)
    except ValidationError as error:
        raise explain(error, model, f"Settings ({path})" if path else "Settings") from None
    finally:
        base_folder.reset(token)
    for name in settings.systems:
        if name not in names:
            raise BadInput(f"Settings: systems: {name!r} is unknown. {did_you_mean(name, names)}")
    return settings


def _read_file(path: str) -> dict[str, Any]:
    found = documents.read_documents(path, limit=4 * documents.MIB)
    if not found:  # as a template that failed leaves it
        raise BadInput(f"{path} is empty. Write the settings, or `{{}}` to take every default.")
    if len(found) > 1:
        raise BadInput(f"{path} holds {len(found)} documents. Put the settings in one.")
    if not isinstance(found[0], dict):
        raise BadInput(f"{path} does not hold settings. Write them as `key: value` lines.")
    return found[0]


class _Unbuilt(BaseSettings, defer_build=True):
    """It only names the fields to read. The settings are validated afterwards, as a whole."""


def _never_blank(model: type[Section]) -> Iterator[str]:
    """As variables write them, however deep: `tenants__defaults__classes`."""
    yield from model.never_blank
    for name, field in model.model_fields.items():
        if isinstance(field.default, Section):
            yield from (f"{name}__{inner}" for inner in _never_blank(type(field.default)))


def _read_environment(model: type[Settings]) -> dict[str, Any]:
    _refuse_misspelt_variables(model)
    for name in (*_never_blank(model), "config"):
        if os.environ.get(variable := ENV_PREFIX + name.upper()) == "":
            raise BadInput(f"{variable} is set, but blank. Give it a value, or unset it.")
    fields: dict[str, Any] = {name: (f.annotation, f) for name, f in model.model_fields.items()}
    source = EnvSettingsSource(
        create_model("Environment", __base__=_Unbuilt, **fields),
        env_prefix=ENV_PREFIX,
        env_nested_delimiter="__",
        env_ignore_empty=True,
    )
    try:
        return source()
    except SettingsError as error:
        raise BadInput(f"{ENV_PREFIX}* variables: {error}. Write that value as JSON.") from None


def _refuse_misspelt_variables(model: type[Settings]) -> None:
    """A name with `__` must begin with a section. Of the others, only near misses count."""
    known = [name.upper() for name in (*model.model_fields, "config")]
    for name, field in model.model_fields.items():
        inner = getattr(field.annotation, "model_fields", ())
        known += [f"{name}__{key}".upper() for key in inner]
    sections = {name.partition("__")[0] for name in known if "__" in name}
    for variable, value in os.environ.items():
        name = variable.upper().removeprefix(ENV_PREFIX)
        is_link = value.startswith(("tcp://", "udp://")) or _SERVICE_LINK.fullmatch(name)
        if name == variable.upper() or name in known or is_link:
            continue
        section, nested, _ = name.partition("__")
        if nested and section in sections:
            continue  # its key is checked with the rest of that section
        if nested:
            raise BadInput(
                f"{variable} is not a setting: there is no section {section}. "
                f"{did_you_mean(section, sections)}"
            )
        if nearest := difflib.get_close_matches(name, known, n=1, cutoff=0.87):
            raise BadInput(f"{variable} is not a setting. Did you mean {ENV_PREFIX}{nearest[0]}?")


def _merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        both_nest = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both_nest else value
    return merged
