"""`sandbox`: a throwaway cluster on this machine, until Ctrl-C."""

import os
import shlex
import sysconfig
from collections.abc import Mapping

import click

from workers.cli import render
from workers.cli.options import DURATION
from workers.cli.shell import Shell, pass_shell
from workers.cli.signals import supervise
from workers.sandbox.cluster import NOTICE, Sandbox

ADMISSION_POLICY_FLAGS = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)


@click.command()
@click.option(
    "--resize-delay",
    type=DURATION,
    default="0s",
    help="How long a node takes to grow a file system. A real one takes about a minute.",
)
@click.option("--admission-policies", is_flag=True, help="Serve MutatingAdmissionPolicy.")
@pass_shell
def sandbox(shell: Shell, resize_delay: float, admission_policies: bool) -> None:
    """Run a throwaway local cluster and Redis until Ctrl-C, and print what to export."""
    render.note(f"Starting the sandbox. {NOTICE}")
    flags = ADMISSION_POLICY_FLAGS if admission_policies else ()
    with Sandbox(shell.settings.sandbox, pace=0.3, api_flags=flags) as cluster:
        cluster.stand_ins.node_delay = resize_delay
        cluster.install_crds()
        print_exports(cluster, cluster.exports)
        render.note("Ready. Paste those lines into another shell. Ctrl-C removes everything.")
        supervise(cluster.group.members)


def print_exports(cluster: Sandbox, variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        render.line(f"export {name}={shlex.quote(value)}")
    programs = f"{cluster.binaries}{os.pathsep}{sysconfig.get_path('scripts')}"
    render.line(f'export PATH={shlex.quote(programs)}{os.pathsep}"$PATH"')
