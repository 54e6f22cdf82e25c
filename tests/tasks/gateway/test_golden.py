"""The documented output of the commands that need no server."""

from pathlib import Path

import pytest

from tests.support.fleet import invoke
from tests.support.golden import assert_golden

GOLDEN = Path(__file__).with_name("golden")


@pytest.mark.parametrize(
    ("name", "command", "status"),
    [
        ("check.json", "check -o json", 1),
        ("check.txt", "check", 1),
        ("trace.json", "trace shop.example -o json", 0),
    ],
)
def test_output(name, command, status, monkeypatch):
    monkeypatch.chdir(GOLDEN)
    result = invoke("gateway", *command.split(), "-f", "shop.yaml")
    assert_golden(GOLDEN / name, result.stdout)
    assert result.exit_code == status
