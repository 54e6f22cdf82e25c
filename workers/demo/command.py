"""`demo`: every system at work on the sandbox."""

import time
from importlib import import_module

import click

from workers.cli import render
from workers.cli.shell import Shell, pass_shell
from workers.cli.signals import supervise
from workers.demo.stage import Scene, Stage
from workers.sandbox.cluster import NOTICE, Sandbox
from workers.sandbox.command import print_exports
from workers.systems import NAMES


@click.command()
@click.option("--keep", is_flag=True, help="Leave it running, with Flower, until Ctrl-C.")
@click.option("--only", type=click.Choice(NAMES), multiple=True, help="Show just this system.")
@pass_shell
def demo(shell: Shell, keep: bool, only: tuple[str, ...]) -> None:
    """Show the whole product on a throwaway local cluster. Your kubeconfig is not used."""
    started = time.monotonic()
    names = [name for name in NAMES if name in only or not only]
    scenes: list[Scene] = [import_module(f"workers.demo.{name}").SCENE for name in names]
    render.note(f"Starting the sandbox. {NOTICE}")
    with Sandbox(shell.settings.sandbox, pace=0.25) as sandbox:
        sandbox.install_crds()
        stage = Stage(sandbox)
        sections = {name: scene.prepare(stage) for name, scene in zip(names, scenes, strict=True)}
        render.note("Starting a leader and a worker.")
        stage.start_fleet({"systems": names, **sections}, flower=keep)
        for scene in scenes:
            stage.heading(scene.title)
            scene.play(stage)
        stage.heading("The fleet")
        stage.kubetend("status")
        stage.say("One command finds all that is still wrong. It needs only a kubeconfig:")
        stage.kubetend("check", *only, "-A", "--fail-on", "never")
        stage.say(f"The demo took {time.monotonic() - started:.0f} s.")
        if keep:
            stage.heading("Your turn")
            render.line(f"Flower is at {stage.flower_url}/tasks. In another shell:")
            print_exports(sandbox, stage.exports)
            render.line()
            for command in [tip for scene in scenes for tip in scene.tips]:
                render.line(command)
            render.note("Ctrl-C removes everything.")
            supervise(sandbox.group.members)
