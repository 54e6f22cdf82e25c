"""Downloads the sandbox's programs from conda-forge, checked against pinned hashes."""

import fcntl
import hashlib
import platform
import shutil
import tempfile
import urllib.request
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from pathlib import Path

import platformdirs
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from tasks.runtime.errors import KubetendError
from tasks.runtime.settings import SandboxSettings
from tasks.runtime.text import redact


@dataclass(frozen=True)
class Package:
    file: str
    sha256: str
    size: int
    keep: tuple[str, ...]  # the paths that we need, as patterns


REDIS = (
    Package(
        "redis-server-8.8.0-h9a70dda_0.conda",
        "5b3e688329464e616cb933e24486ddb267390a742d37a4a72be98ddf586f51a7",
        11_470_147,
        ("bin/redis-server", "bin/redis-cli"),
    ),
    Package(
        "openssl-3.6.5-h781a0a9_0.conda",
        "9c1533f1cf784f0e250919c0c9762d0b0e6bc727a79290ffb7cea1ceca1d038c",
        3_195_299,
        ("lib/lib*.so.3",),
    ),
)
CONTROL_PLANE = (
    Package(
        "etcd-3.4.16-ha8f183a_0.tar.bz2",
        "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        23_939_076,
        ("bin/etcd", "bin/etcdctl"),
    ),
    Package(
        "kubernetes-server-1.34.3-h6950dcc_0.conda",
        "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        62_080_794,
        ("bin/kube-apiserver", "bin/kube-controller-manager"),
    ),
    Package(
        "kubernetes-client-1.34.3-h6950dcc_0.conda",
        "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        26_335_888,
        ("bin/kubectl",),
    ),
)
HELM = (
    Package(
        "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        14_583_884,
        ("bin/helm",),
    ),
)
PROMETHEUS = (
    Package(
        "prometheus-2.34.0-ha8f183a_0.tar.bz2",
        "8fa3d0b91d722c2e98ce9f74f497f9e5a7134f60cd9454766a84bd887b948954",
        34_940_655,
        ("bin/prometheus",),
    ),
)
TRAEFIK = (
    Package(
        "traefik-3.7.1-h1266ff2_0.conda",
        "3b807f754028a8c3df7e3f3abc88c441b33dc6d85601ec14faaca91b106a448a",
        88_791_000,
        ("bin/traefik",),
    ),
)
COMPOSE = (
    Package(
        "docker-compose-5.5.1-hfc2019e_0.conda",
        "3e0d851dd1a79de75ae7b07d4821179dac2724d870a76b207a6832670bec1bc0",
        9_878_929,
        ("bin/docker-compose",),
    ),
)

_OWN_BINARIES = "set KUBETEND_SANDBOX__BINARIES to a folder with your own builds"


def install(packages: Sequence[Package], settings: SandboxSettings, cache: str = "sandbox") -> Path:
    """The folder that holds the packages' programs, fetching whichever it lacks."""
    if settings.binaries:
        return settings.binaries
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise KubetendError(f"The sandbox has downloads for Linux on x86-64 only: {_OWN_BINARIES}.")
    prefix = platformdirs.user_cache_path("kubetend") / cache
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if missing := [p for p in packages if not (prefix / f".{p.sha256}").exists()]:
            _fetch_all(missing, prefix, settings.channel)
    return prefix / "bin"


def _fetch_all(packages: Sequence[Package], prefix: Path, channel: str) -> None:
    try:
        from rattler import Channel
    except ImportError:
        raise KubetendError(
            "The sandbox needs the `sandbox` extra. Install kubetend again with [sandbox]."
        ) from None
    base = Channel(channel).base_url.rstrip("/")
    console = Console(stderr=True)
    console.print(f"Downloading the sandbox's programs, once, into {prefix}", markup=False)
    columns = (TextColumn("{task.description}"), BarColumn(), DownloadColumn())
    with Progress(*columns, console=console) as progress, ThreadPoolExecutor() as pool:

        def fetch(package: Package) -> None:
            bar = progress.add_task(package.file.rsplit("-", 1)[0], total=package.size)
            _fetch(
                package, f"{base}/linux-64/{package.file}", prefix, partial(progress.advance, bar)
            )

        list(pool.map(fetch, packages))


def _fetch(package: Package, url: str, prefix: Path, advance: Callable[[int], None]) -> None:
    from rattler.package_streaming import extract

    with tempfile.TemporaryDirectory(dir=prefix) as scratch:
        archive, unpacked = Path(scratch, package.file), Path(scratch, "unpacked")
        digest = hashlib.sha256()
        try:
            with urllib.request.urlopen(url, timeout=60) as reply, archive.open("wb") as file:
                while chunk := reply.read(1 << 18):
                    file.write(chunk)
                    digest.update(chunk)
                    advance(len(chunk))
        except (OSError, HTTPException) as error:
            raise KubetendError(
                f"Cannot download {redact(url)}: {error}. Check the network and HTTPS_PROXY and "
                f"run this again, name a mirror in KUBETEND_SANDBOX__CHANNEL, or {_OWN_BINARIES}."
            ) from error
        if digest.hexdigest() != package.sha256:
            raise KubetendError(
                f"{redact(url)} does not match its pinned SHA-256, so it was discarded. Run this "
                f"again; if a proxy alters downloads, {_OWN_BINARIES}."
            )
        extract(archive, unpacked)
        for found in [path for pattern in package.keep for path in unpacked.glob(pattern)]:
            target = prefix / found.relative_to(unpacked)
            target.parent.mkdir(exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.move(found, target)
    (prefix / f".{package.sha256}").touch()
