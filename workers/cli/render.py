"""Output. Results go to stdout and progress to stderr; text is never read as markup."""

from collections.abc import Iterable, Sequence
from typing import Any

import click
import orjson

from tasks.runtime.values.text import printable


def line(text: str = "", **style: Any) -> None:
    click.secho(printable(text), **style)


def note(text: str, **style: Any) -> None:
    click.secho(printable(text), err=True, **style)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns as kubectl prints them: never wrapped or cut, so that grep and awk work."""
    cells = [[header.upper() for header in headers]]
    cells += [[printable("-" if cell in (None, "") else str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = ("   ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    click.echo("\n".join(padded))


def document(data: Any, output: str) -> None:
    as_json = orjson.dumps(data, option=orjson.OPT_INDENT_2)
    if output == "json":
        click.echo(as_json)
    else:
        import yaml

        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        click.echo(yaml.dump(orjson.loads(as_json), Dumper=dumper, sort_keys=False), nl=False)
