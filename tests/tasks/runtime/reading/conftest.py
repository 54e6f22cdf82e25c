import os

import pytest

from workers.local import binaries


@pytest.fixture
def kubectl(sandbox_settings, monkeypatch):
    """The pinned one, first on the PATH. It needs no server."""
    folder = binaries.install(binaries.CONTROL_PLANE, sandbox_settings)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder / "kubectl"
