"""Downloads the sandbox's programs from conda-forge, checked against pinned hashes."""

import fcntl
import hashlib
import platform
import shutil
import sys
import tempfile
import threading
import urllib.request
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import click
import platformdirs

from tasks.runtime.errors import KubetendError
from tasks.runtime.settings import SandboxSettings
from tasks.runtime.values.text import redact


@dataclass(frozen=True)
class Package:
    file: str
    sha256: str
    size: int
    keep: tuple[str, ...]  # the paths that we need, as patterns


OPENSSL = Package(
    "openssl-3.6.5-h781a0a9_0.conda",
    "9c1533f1cf784f0e250919c0c9762d0b0e6bc727a79290ffb7cea1ceca1d038c",
    3_195_299,
    ("lib/lib*.so.3",),
)
REDIS = (
    Package(
        "redis-server-8.8.0-h9a70dda_0.conda",
        "5b3e688329464e616cb933e24486ddb267390a742d37a4a72be98ddf586f51a7",
        11_470_147,
        ("bin/redis-server", "bin/redis-cli"),
    ),
    OPENSSL,
)
RSYNC = (  # it also needs Redis's OpenSSL
    Package(
        "rsync-3.4.4-h5440a77_0.conda",
        "0f8b7721bd3c3ccbe88c71211f89783396a1333144963f23105242e808ecd8af",
        376_631,
        ("bin/rsync",),
    ),
    Package(
        "popt-1.19-h5347b49_1.conda",
        "2c05f24020c7fee6fbe1d312d34077450bacbe71d276a2b60b8b11f556b03931",
        185_652,
        ("lib/libpopt.so.*",),
    ),
    Package(
        "libiconv-1.18-h0cb94f2_3.conda",
        "f943117edb9cd4d9c61cc972eee5a34291dc55ea7a6e9e38da104995841cbcb6",
        789_471,
        ("lib/libiconv.so.*",),
    ),
    Package(
        "lz4-c-1.10.0-hee9eb32_2.conda",
        "b8c0e930183e6b7f83cd35ace102f2b8c2f0faae41dc05255dc72f247dfc556a",
        181_812,
        ("lib/liblz4.so.*",),
    ),
    Package(
        "zstd-1.5.7-hb78ec9c_7.conda",
        "47d682b9f6d6ec9eb1a6e6c3e75ea6273e899e78fb7fc59f81d39745009fbc60",
        601_301,
        ("lib/libzstd.so.*",),
    ),
    Package(
        "xxhash-0.8.3-hec8ed23_1.conda",
        "540cf88e742b381244cbfdd2918cd5ed7523c1b0cc2945f3bb63620095c10e50",
        109_364,
        ("lib/libxxhash.so.*",),
    ),
    Package(
        "libzlib-1.3.2-h25fd6f3_3.conda",
        "eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736",
        63_713,
        ("lib/libz.so.*",),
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
HELM_3 = (
    Package(
        "kubernetes-helm-3.19.0-h519d9b9_0.conda",
        "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
        13_138_650,
        ("bin/helm",),
    ),
)
ARGO_CD = (
    Package(
        "argocd-cli-3.4.3-ha770c72_0.conda",
        "168a21319ac98dd1275f133484d08936e771acf57e2de4f2eea80fae611d4fe4",
        69_853_193,
        ("bin/argocd",),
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
NGINX = (
    Package(
        "nginx-1.31.1-h18e71d9_0.conda",
        "532dc641bd368ab07e7fe0335020646c00165b9e680c4b0a9c9fa354504362a8",
        616_589,
        ("sbin/nginx",),
    ),
    Package(
        "pcre2-10.47-h8b3dc9c_1.conda",
        "9ebb10a4eb3be51ae67d85c679f5a7a50cb040ed25c783e6331a225ea09991d4",
        1_218_833,
        ("lib/libpcre2-8.so*",),
    ),
    Package(
        "libzlib-1.3.2-h25fd6f3_3.conda",
        "eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736",
        63_713,
        ("lib/libz.so*",),
    ),
    OPENSSL,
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
    size = sum(package.size for package in packages)
    click.echo(f"Downloading {size / 1e6:.0f} MB of programs, once, into {prefix}", err=True)
    drawing = threading.Lock()
    with (
        click.progressbar(length=size, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar,
        ThreadPoolExecutor() as pool,
    ):

        def advance(received: int) -> None:
            with drawing:
                bar.update(received)

        def fetch(package: Package) -> None:
            _fetch(package, f"{base}/linux-64/{package.file}", prefix, advance)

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
