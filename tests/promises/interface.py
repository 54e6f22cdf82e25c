"""Describes what programs can depend on, in the form of the files beside this one."""

import json
from dataclasses import fields, is_dataclass
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import get_args

import click
import yaml
from pydantic import BaseModel

from tasks.runtime import passes
from tests.support.fleet import invoke
from workers.cli.main import kubetend
from workers.monitoring import exporter
from workers.systems import SYSTEMS, read_settings

HERE = Path(__file__).parent
RELEASES = {path.stem: json.loads(path.read_text()) for path in HERE.glob("*.json")}


def commands(command=kubetend, path="kubetend"):
    yield path
    for param in command.params:
        if isinstance(param, click.Option):
            yield from (f"{path} {flag}" for flag in (*param.opts, *param.secondary_opts))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def settings(annotation=None, prefix=""):
    annotation = annotation or type(read_settings())
    for inner in get_args(annotation):
        yield from settings(inner, prefix)
    if (
        not get_args(annotation)
        and isinstance(annotation, type)
        and issubclass(annotation, BaseModel)
    ):
        for name, field in annotation.model_fields.items():
            yield (path := prefix + (field.alias or name))
            yield from settings(field.annotation, f"{path}.")


def tasks():
    return (task.name for system in SYSTEMS for task in (*system.jobs, *system.calls))


def metrics():
    every = (*exporter.METRICS, *passes.METRICS, *(m for s in SYSTEMS for m in s.metrics))
    return (f"{metric.exposed_name}{{{','.join(metric.labels)}}}" for metric in every)


def chart_values():
    values = yaml.safe_load((HERE.parents[1] / "deploy/helm/kubetend/values.yaml").read_text())
    return (f"{path}.{name}" for path, names in shape_of(values).items() for name in names)


def parameters(dotted):
    """What a function or a dataclass takes, in order."""
    module, _, name = dotted.partition(":")
    found = getattr(import_module(module), name) if name else import_module(module)
    if isinstance(found, type) and is_dataclass(found):
        return [field.name for field in fields(found)]
    return list(signature(found).parameters) if type(found).__name__ == "function" else []


def shape_of(value, path="", shape=None):
    """The field names that objects have at each path."""
    shape = {} if shape is None else shape
    if isinstance(value, dict):
        shape[path] = sorted({*shape.get(path, ()), *value})
        for name, inner in value.items():
            shape_of(inner, f"{path}.{name}", shape)
    elif isinstance(value, list):
        for inner in value:
            shape_of(inner, f"{path}[]", shape)
    return shape


def assert_released_json_fields(env):
    """On the demo's cluster and fleet, where the released shapes were taken."""
    for release in RELEASES.values():
        for command, released in release["json"].items():
            result = invoke(*command.split(), "-o", "json", env=env)
            shape = shape_of(json.loads(result.stdout))
            assert len(shape.keys() & released.keys()) > len(released) / 2, command
            for path in shape.keys() & released.keys():
                assert set(released[path].split()) <= set(shape[path]), (command, path)
