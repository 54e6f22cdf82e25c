"""The last release, for the rolling upgrade."""

import subprocess
from pathlib import Path

RELEASE = "69c9fb7"  # 0.2.0


def unpack(commit, folder):
    """It runs on this checkout's libraries, which include all of its own."""
    folder.mkdir()
    archive = subprocess.run(
        ["git", "-C", Path(__file__).parents[2], "archive", commit],
        check=True,
        stdout=subprocess.PIPE,
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
