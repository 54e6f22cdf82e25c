"""Describes what programs can depend on, in the form of the files beside this one."""

import json
import os
from contextlib import chdir
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import get_args

import click
import yaml
from pydantic import BaseModel

from tasks.runtime import passes
from tasks.runtime.kube import Kube
from tasks.runtime.kube.credentials import from_files
from tasks.runtime.settings import KubeSettings
from tasks.runtime.values.objects import INGRESSES, NAMESPACES
from tests.support.fleet import invoke
from workers.cli.main import kubetend
from workers.monitoring import exporter
from workers.systems import SYSTEMS, codes, read_settings

HERE = Path(__file__).parent
RELEASES = {path.stem: json.loads(path.read_text()) for path in sorted(HERE.glob("*.json"))}
NAMED = ("commands", "settings", "tasks", "metrics", "chart_values", "finding_codes")
# Users' pages and the chart show these. The others in 0.1.0.json were never promised.
PYTHON = ("workers.app:app", "workers.probe:main", "beat_schedule:build_schedule")
ANNOTATION = r"(?:[a-z-]+\.)?kubetend\.io/(?:[a-z-]*[a-z])?"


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


def finding_codes():
    return (f"{code.system}/{code.name}" for code in codes())


def parameters(dotted):
    """What a function takes, in order."""
    module, _, name = dotted.partition(":")
    found = getattr(import_module(module), name)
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


def json_shape(command, env, folder):
    if "ENDPOINT" in command:
        config = yaml.safe_load(Path(env["KUBETEND_CONFIG"]).read_text())
        command = command.replace("ENDPOINT", config["etcd"]["clusters"][0]["endpoints"][0])
    if command.startswith("tenants offboard"):
        leave_a_copy_of("gone", env)
    with chdir(folder):
        result = invoke(*command.split(), "-o", "json", env=env)
    assert result.stdout, (command, result.stderr)
    shape = shape_of(json.loads(result.stdout))
    if command == "gateway schema":  # the rest is JSON Schema's, and the names of classes
        return {".properties": shape[".properties"]}
    # The keys of `places` are addresses.
    return {path: names for path, names in shape.items() if not path.endswith(".places")}


def leave_a_copy_of(tenant, env):
    kube = Kube(lambda: from_files(env["KUBECONFIG"]), KubeSettings())
    origin = {"tenancy.x-k8s.io/cluster": tenant, "tenancy.x-k8s.io/namespace": "default"}
    kube.create(NAMESPACES, {"metadata": {"name": f"{tenant}-default", "annotations": origin}})
    copy = kube.get(INGRESSES, "acme-default", "shop")
    metadata = {
        "name": "shop",
        "namespace": f"{tenant}-default",
        "labels": copy["metadata"]["labels"] | {"kubetend.io/tenant": f"kubetend.{tenant}"},
        "annotations": copy["metadata"]["annotations"] | origin,
    }
    kube.create(INGRESSES, {"metadata": metadata, "spec": copy["spec"]})


def without_a_cluster():
    return {"KUBECONFIG": os.devnull, "KUBETEND_REDIS_URL": os.environ["KUBETEND_REDIS_URL"]}


def missing_fields(released, shape):
    return [
        f"{path}.{name}"
        for path, names in released.items()
        for name in names.split()
        if name not in shape.get(path, ())
    ]


def assert_released_json_fields(env):
    """On the demo's cluster and fleet, where the released shapes were taken. This changes them."""
    folder, missing = Path(env["KUBETEND_CONFIG"]).parent, {}
    for release in RELEASES.values():
        for command, released in release["json"].items():
            shape = json_shape(command, env, folder)
            # A list may be empty this time. If it has gone, its parent lacks a field.
            seen = {path: names for path, names in released.items() if path in shape}
            assert len(seen) >= len(released) / 2, (command, shape)
            if gone := missing_fields(seen, shape):
                missing[command] = gone
    assert missing == {}
