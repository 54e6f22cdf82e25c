"""What the rows share. Each part is made when a row first asks for it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchmarks.speed import large_cluster
from benchmarks.speed.objects import Size
from benchmarks.speed.rig import Rig, Site
from tasks.runtime.settings import SandboxSettings
from workers.cli import render
from workers.local import binaries
from workers.sandbox.cluster import Sandbox
from workers.sandbox.servers import ApiServer

T = TypeVar("T")
Figures = dict[str, float]

LARGE = Size(nodes=1000, pods=30_000, services=5000)


class Bench(ExitStack):
    def __init__(self, settings: SandboxSettings, crds: Path | None, scale: float) -> None:
        super().__init__()
        self.settings, self.crds, self.scale = settings, crds, scale
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    @cached_property
    def kubectl(self) -> Path:
        return binaries.install(binaries.CONTROL_PLANE, self.settings) / "kubectl"

    @cached_property
    def sandbox(self) -> Sandbox:
        return self.enter_context(Sandbox(self.settings))

    @cached_property
    def rig(self) -> Rig:
        self.sandbox.install_crds(self.crds)
        rig = Rig(self.sandbox, self)
        render.note("warming up")
        site = rig.site(20)
        rig.kubetend(site)
        rig.kopf(site)
        return rig

    @cached_property
    def large(self) -> ApiServer:
        render.note("filling the large cluster")
        return large_cluster.start(self.sandbox, LARGE.times(self.scale))

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        if not (path := self.folder / name).exists():
            write(path)
        return path


@dataclass(frozen=True)
class Round:
    bench: Bench
    number: int

    @property
    def rig(self) -> Rig:
        return self.bench.rig

    def scaled(self, count: int) -> int:
        return max(10, round(count * self.bench.scale))

    def site(self, size: int) -> Site:
        return self.rig.site(self.scaled(size))

    def in_turn(self, **contenders: Callable[[], T]) -> dict[str, T]:
        names = list(contenders)
        shift = self.number % len(names)
        return {name: contenders[name]() for name in names[shift:] + names[:shift]}


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float

    @classmethod
    def of(cls, argv: Sequence[str | Path], env: Mapping[str, str]) -> "Cost":
        """Of a whole command, whose output is thrown away."""
        own = {"HOME": os.environ["HOME"], "PATH": os.environ["PATH"], **env}
        meter = [sys.executable, "-IS", Path(__file__).with_name("cost.py")]
        ended = subprocess.run([*meter, *argv], env=own, capture_output=True, text=True, check=True)
        *figures, status = map(float, ended.stdout.split())
        if status:
            raise RuntimeError(f"{argv} failed: {ended.stderr}")
        return cls(*figures)

    def figures(self, name: str) -> Figures:
        return {f"{name}: {what}": value for what, value in self._asdict().items()}
