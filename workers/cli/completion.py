"""`completion`: tab completion, for `kubetend` and for `kubectl tend`."""

import sys

import click
from click.shell_completion import BashComplete, FishComplete, ShellComplete, ZshComplete

from workers.cli.main import kubetend

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}
_VARIABLE = "_KUBETEND_COMPLETE"
# The last line of an answer to kubectl says whether the shell should offer file names.
_OFFER_FILES, _NO_FILES = ":0", ":4"


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
def completion(shell: str) -> None:
    """Print the script that completes commands, flags and choices in a shell.

    \b
    Examples:
      source <(kubetend completion bash)
      source <(kubetend completion zsh)
      kubetend completion fish | source
    """
    click.echo(_SHELLS[shell](kubetend, {}, "kubetend", _VARIABLE).source())


def for_kubectl() -> None:
    """`kubectl_complete-tend`, which kubectl runs with the words that follow `kubectl tend`."""
    *words, incomplete = sys.argv[1:] or [""]
    items = ShellComplete(kubetend, {}, "kubetend", _VARIABLE).get_completions(words, incomplete)
    choices = [item for item in items if item.type == "plain"]
    for item in choices:
        click.echo(f"{item.value}\t{item.help}" if item.help else item.value)
    click.echo(_NO_FILES if choices == items else _OFFER_FILES)
