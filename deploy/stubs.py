"""Writes the Python messages and stubs for etcd.proto: `python -m deploy.stubs`."""

import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROTO = "tasks/etcd/client/etcd.proto"


def generate(root: Path) -> None:
    """The files get the same path under `root` as the .proto has in the repository."""
    plugin = Path(sysconfig.get_path("scripts"), "protoc-gen-grpclib_python")
    outputs = (f"--{kind}_out={root}" for kind in ("python", "pyi", "grpclib_python"))
    protoc = (sys.executable, "-m", "grpc_tools.protoc", f"--plugin={plugin}", "--proto_path=.")
    subprocess.run([*protoc, *outputs, PROTO], cwd=ROOT, check=True)


if __name__ == "__main__":
    generate(ROOT)
