"""Turns pydantic's findings into messages that give each field's path."""

from collections.abc import Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from tasks.runtime.errors import BadInput
from tasks.runtime.values.text import did_you_mean, printable

_MOST_SHOWN = 10


def explain(error: ValidationError, model: type[BaseModel], source: str) -> BadInput:
    """Values are left out, because one may be a credential."""
    lines = []
    for problem in error.errors(include_input=False, include_url=False)[:_MOST_SHOWN]:
        location = problem["loc"]
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            known = _keys_at(model, location[:-1])
            message = f"unknown key. {did_you_mean(str(location[-1]), known)}"
        elif problem["type"] == "model_type":
            message = "expected a mapping of keys to values"
        lines.append(printable(f"{source}: {field_path(location)}: {message}"))
    if error.error_count() > _MOST_SHOWN:
        lines.append(f"... and {error.error_count() - _MOST_SHOWN:,} more.")
    return BadInput("\n".join(lines))


def field_path(location: Sequence[int | str]) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    return path.removeprefix(".") or "the top level"


def _keys_at(model: type[BaseModel], location: Sequence[int | str]) -> set[str]:
    models = [model]
    for part in location:
        inner = [
            nested
            for outer in models
            for name, field in outer.model_fields.items()
            if part in (name, field.alias)
            for nested in _models_in(field.annotation)
        ]
        models = inner or models  # an index or a union's tag leaves the model as it is
    return {field.alias or name for each in models for name, field in each.model_fields.items()}


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if inner := get_args(annotation):
        return [model for argument in inner for model in _models_in(argument)]
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return [annotation] if is_model else []
