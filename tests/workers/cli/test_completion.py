import os
import subprocess
import sysconfig

import pytest

from tests.support.fleet import invoke
from workers.cli.completion import for_kubectl


def test_bash_completes_commands_flags_and_choices():
    script = """
        source <(kubetend completion bash)
        ask() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
            _kubetend_completion kubetend; echo "${COMPREPLY[*]}"
        }
        ask kubetend d; ask kubetend --kube; ask kubetend pause v
    """
    path = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
    answers = subprocess.check_output(["bash", "-c", script], env={**os.environ, "PATH": path})
    assert answers.decode().splitlines() == ["demo doctor", "--kubeconfig", "volumes"]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_get_a_script(shell):
    assert f"_KUBETEND_COMPLETE={shell}_complete" in invoke("completion", shell).stdout


@pytest.mark.parametrize(
    ("words", "answer"), [(["pause", "v"], "volumes\n:4\n"), (["status", "--config", ""], ":0\n")]
)
def test_kubectl_gets_its_answer(monkeypatch, capsys, words, answer):
    monkeypatch.setattr("sys.argv", ["kubectl_complete-tend", *words])
    for_kubectl()
    assert capsys.readouterr().out == answer
