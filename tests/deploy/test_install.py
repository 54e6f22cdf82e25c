"""The wheel, installed outside the checkout. Its dependencies are borrowed, not downloaded."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from workers.local import binaries

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed")
    venv.create(prefix, symlinks=True)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", prefix],
        cwd=ROOT,
        check=True,
    )
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python", "install"]
    subprocess.run(
        [*pip, "--no-deps", "--no-index", "--no-compile", *prefix.glob("*.whl")], check=True
    )
    # A folder named in a .pth file has its own .pth files ignored, so the checkout stays out.
    (site,) = prefix.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return prefix


@pytest.fixture
def run(installed, sandbox_settings, tmp_path):
    """Runs a command in a folder where the user has modules with the same names as ours."""
    for name in ("tasks", "workers", "beat_schedule", "celeryconfig", "flowerconfig"):
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('imported the local {name}.py')")
    programs = binaries.install(binaries.CONTROL_PLANE, sandbox_settings)
    path = os.pathsep.join(map(str, [installed / "bin", programs, os.defpath]))

    def run(*command):
        env = {**os.environ, "PATH": path}
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_the_demo_runs_beside_a_users_own_modules(run, installed):
    origin = run("python", "-P", "-c", "import workers; print(workers.__file__)")
    assert origin.startswith(str(installed))
    assert "RequestWatchProgress" in run("kubetend", "demo", "--only", "etcd")


def test_kubectl_finds_the_plugin_and_its_completion(run):
    assert run("kubectl", "tend", "--help").startswith("Usage: kubectl tend")
    assert run("kubectl", "__complete", "tend", "pause", "v").split()[0] == "volumes"
