"""docs/reference.md, from the help and descriptions in the code."""

import inspect
import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

import click
from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from deploy.features import permissions_by_feature
from tasks.runtime import passes
from tasks.runtime.config.loading import settings_model
from tasks.runtime.settings import Settings, is_duration
from tasks.runtime.store import acl
from tasks.runtime.store.connection import Store
from tasks.runtime.values.clock import format_duration
from workers.cli.main import kubetend
from workers.monitoring import exporter
from workers.systems import SYSTEMS, codes

_STEPS: dict[object, str] = {list: "[].", tuple: "[].", dict: ".NAME."}
_SCOPES = {"served": "served namespaces", "cluster": "cluster", "home": "home namespace"}


def reference(command: str) -> str:
    model = settings_model([system.settings for system in SYSTEMS])
    parts = [
        "# Reference",
        f"`{command}` writes this page from the code.",
        "[Commands](#commands) · [Settings](#settings) · [Findings](#findings) · "
        "[Annotations and labels](#annotations-and-labels) · [Tasks](#tasks) · "
        "[Metrics](#metrics) · [Permissions](#permissions) · [Redis ACL](#redis-acl)",
        *_commands(),
        *_settings(model),
        *_findings(),
        Path(__file__).with_name("annotations.md").read_text().strip(),
        *_tasks(),
        *_metrics(),
        *_permissions(),
        *_redis_acl(),
    ]
    return "\n\n".join(parts) + "\n"


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _commands() -> Iterator[str]:
    root = click.Context(kubetend, info_name="kubetend")
    shared = _flags(root)
    yield "## Commands"
    yield "`kubectl tend` is the same program. Results go to stdout, progress and logs to stderr."
    yield _table(
        ["Exit status", "Meaning"],
        [
            ("0", "done or clean"),
            ("1", "refused, failed or findings"),
            ("2", "bad usage or input"),
            ("3", "Kubernetes, Redis or the fleet is unreachable"),
        ],
    )
    yield "These flags may stand before a command, or after one to which they apply."
    yield _table(["Flag", "Meaning"], shared)
    for ctx in _leaves(root):
        usage = [ctx.command_path, *ctx.command.collect_usage_pieces(ctx)]
        yield f"### {ctx.command_path}"
        yield f"`{' '.join(usage)}`"
        for paragraph in inspect.cleandoc(ctx.command.help or "").split("\n\n"):
            if paragraph.startswith("\b"):
                example = paragraph.lstrip("\b\n").removeprefix("Examples:\n")
                yield "```\n" + inspect.cleandoc("\n" + example) + "\n```"
            else:
                yield " ".join(paragraph.split())
        if own := [flag for flag in _flags(ctx) if flag not in shared]:
            yield _table(["Flag", "Meaning"], own)


def _leaves(ctx: click.Context) -> Iterator[click.Context]:
    if not isinstance(ctx.command, click.Group):
        yield ctx
        return
    for name in ctx.command.list_commands(ctx):
        if (command := ctx.command.get_command(ctx, name)) and not command.hidden:
            yield from _leaves(click.Context(command, parent=ctx, info_name=name))


def _flags(ctx: click.Context) -> list[tuple[str, str]]:
    records = filter(None, (param.get_help_record(ctx) for param in ctx.command.params))
    return [(f"`{flag}`", meaning) for flag, meaning in records if flag.startswith("-")]


def _settings(model: type[BaseModel]) -> Iterator[str]:
    yield "## Settings"
    yield (
        "Flags outrank variables, which outrank the YAML file that `--config` or `KUBETEND_CONFIG` "
        "names. `worker.concurrency` is the variable `KUBETEND_WORKER__CONCURRENCY`; in a "
        "variable, a list of words takes commas and any other list is JSON. Durations are written "
        "like `30s`, `5m` or `1h30m`. Paths are relative to the settings file."
    )
    yield _table(["Setting", "Default", "Meaning"], _fields(model, "", {}))


def _fields(
    model: type[BaseModel], prefix: str, seen: dict[type[BaseModel], str]
) -> Iterator[tuple[str, str, str]]:
    fields = dict(model.model_fields)
    if base := next((each for each in model.__mro__ if each in seen), None):
        yield f"`{prefix}*`", "", f"Every key of `{seen[base]}*`."
        fields = {name: field for name, field in fields.items() if name not in base.model_fields}
    seen.setdefault(model, prefix)
    for name, field in fields.items():
        path, inner = prefix + (field.alias or name), _model_in(field.annotation)
        if inner is not field.annotation:
            yield f"`{path}`", _default(field), field.description or ""
        if inner:
            step = _STEPS.get(get_origin(field.annotation), ".")
            yield from _fields(inner, path + step, seen)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if arguments := get_args(annotation):
        return next(filter(None, map(_model_in, arguments)), None)
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return annotation if is_model else None


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value: Any = None if field.default_factory else field.default
    if isinstance(value, SecretStr):
        value = value.get_secret_value()
    if value in (None, "", [], (), {}):
        return ""
    if is_duration(field):
        return f"`{format_duration(value)}`" if value % 60 == 0 else f"`{value:g}s`"
    text = value if isinstance(value, str) else json.dumps(value)
    return f"`{text}`" if len(text) < 60 else ""  # the description tells of a long one


def _findings() -> Iterator[str]:
    yield "## Findings"
    yield (
        "The severity is the worst that a code can have. The fleet's own codes are reported under "
        "the system that they concern, where there is one."
    )
    rows = [(code.system, f"`{code.name}`", code.severity, code.meaning) for code in codes()]
    yield _table(["System", "Code", "Severity", "Meaning"], rows)


def _tasks() -> Iterator[str]:
    yield "## Tasks"
    yield (
        "All use the queue `kubetend`. A *job* takes any number of keys, or `*` when given none, "
        "and hands them to the ledger. A *call* runs at once and returns its result. "
        "[Operations](operations.md#send-a-task) shows how to send them."
    )
    rows = []
    for system in SYSTEMS:
        rows += [(f"`{job.name}`", "job", job.help) for job in system.jobs]
        rows += [(f"`{call.name}`", "call", call.help) for call in system.calls]
    yield _table(["Task", "Kind", "What it does"], rows)


def _metrics() -> Iterator[str]:
    metrics = [*exporter.METRICS, *passes.METRICS, *(m for s in SYSTEMS for m in s.metrics)]
    yield "## Metrics"
    yield "Every leader shows the first two. Only the active one shows the rest."
    yield _table(
        ["Metric", "Type", "Labels", "Meaning"],
        [
            (f"`{m.exposed_name}`", type(m).__name__.lower(), _code(m.labels), m.help)
            for m in metrics
        ],
    )


def _permissions() -> Iterator[str]:
    yield "## Permissions"
    yield (
        "A system that is off, or idle for lack of settings, is granted nothing. A name with a dot "
        "is granted only where that option is in use. `kubetend rbac` prints the roles for your "
        "settings."
    )
    yield _table(
        ["For", "Where", "API group", "Resources", "Verbs"],
        [
            (
                name,
                _SCOPES[each.scope],
                each.group or "core",
                _code(each.resources) + (f" named {_code(each.names)}" if each.names else ""),
                ", ".join(each.verbs),
            )
            for name, wanted in permissions_by_feature().items()
            for each in wanted
        ],
    )


def _redis_acl() -> Iterator[str]:
    yield "## Redis ACL"
    yield (
        "The least that a fleet needs, for database 0 and the default `redis_prefix`. For others, "
        "`kubetend doctor` prints it when something is missing."
    )
    rules = f"ACL SETUSER kubetend on >PASSWORD {acl.rules(Store(Settings()))}"
    yield "```\n" + textwrap.fill(rules, 100, break_on_hyphens=False) + "\n```"
