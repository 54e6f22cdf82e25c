"""Questions to the user."""

import click

from tasks.runtime.errors import Refused


def confirm(question: str, untouched: str = "Nothing was changed.") -> None:
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        raise Refused(f"{untouched} Answer yes, or pass --yes.")
