"""The fault run reaches into the product. These say in a second when a rename has broken it."""

import subprocess
import sys
from pathlib import Path

from tests.faults.witness import HELD_UP
from workers.systems import codes


def test_the_witness_names_only_codes_that_exist():
    assert HELD_UP - {code.name for code in codes()} == set()


def test_the_sabotage_finds_what_it_replaces():
    """As sitecustomize, its error would only be printed, and the fleet would run unharmed."""
    script = Path(__file__).parent / "sabotage/sitecustomize.py"
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
