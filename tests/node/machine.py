"""The emulated machine, and the cache that it boots from."""

import hashlib
import json
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import platformdirs

from workers.local.processes import free_port

HERE = Path(__file__).parent
# The only address outside itself that the guest can reach. It leads to the API server.
API_ADDRESS = "10.0.2.100"
DISKS = [f"disk{number}" for number in range(16)]


def run_to_end(group, name, argv):
    """In the group, so that an interrupted build leaves nothing running."""
    process = group.spawn(name, argv)
    if process.wait():
        process.check()


def cached_guest(group):
    recipe = HERE / "build-guest"
    digest = hashlib.sha256(recipe.read_bytes()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("kubetend") / "node" / f"guest-{digest}"
    if not folder.exists():
        print(f"Building the guest, once, into {folder}", flush=True)
        run_to_end(group, "build-guest", [recipe, folder])
    return folder


class Machine:
    def __init__(self, group, binaries):
        self._group = group
        self._binaries = binaries
        self._cache = cached_guest(group)
        self._monitor = group.folder / "qmp.sock"
        self._monitor_lock = threading.Lock()
        self.kubelet_port = free_port()
        self.share = group.folder / "share"  # the guest's /share
        shutil.copytree(HERE / "guest", self.share)

    def boot(self, api_port):
        folder = self._group.folder
        for program in ("kubelet", "kube-proxy"):
            shutil.copy(self._binaries / program, self.share)
        self._build_images(self.share / "busybox.tar", "busybox")
        mke2fs = ["mke2fs", "-q", "-t", "ext4", "-d", self.share, folder / "share.img", "512M"]
        subprocess.run(mke2fs, check=True, stdout=subprocess.DEVNULL)
        for disk in ("images", *DISKS):
            (folder / f"{disk}.img").write_bytes(bytes(4096))
        files = {"root": f"{self._cache}/root.img,snapshot=on"}
        files |= {disk: f"{folder}/{disk}.img" for disk in ("share", "images", *DISKS)}
        network = (
            "user,id=net,restrict=on,ipv6=off",
            f"hostfwd=tcp:127.0.0.1:{self.kubelet_port}-:10250",
            f"guestfwd=tcp:{API_ADDRESS}:{api_port}-cmd:socat - TCP:127.0.0.1:{api_port}",
        )
        # Emulation is slow enough for the kernel to suspect its clock and its CPU.
        kernel = "console=ttyS0 quiet panic=-1 mitigations=off nosoftlockup tsc=reliable apparmor=0"
        argv = [
            *("qemu-system-x86_64", "-accel", "tcg,tb-size=1024", "-smp", "1", "-m", "4096"),
            *("-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"),
            *("-qmp", f"unix:{self._monitor},server=on,wait=off", "-append", kernel),
            *("-kernel", self._cache / "vmlinuz", "-initrd", self._cache / "initrd"),
            *("-netdev", ",".join(network), "-device", "virtio-net-pci,netdev=net,romfile="),
            *("-device", "virtio-rng-pci"),
        ]
        for disk, file in files.items():
            argv += ["-drive", f"id={disk},if=none,format=raw,cache=unsafe,file={file}"]
            argv += ["-device", f"virtio-blk-pci,drive={disk},serial={disk}"]
        self.process = self._group.spawn("guest", argv)

    def has_said(self, text):
        self.process.check()
        return text in self.process.output()

    def resize(self, disk, size):
        commands = {"qmp_capabilities": {}, "block_resize": {"device": disk, "size": size}}
        with self._monitor_lock, socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(60)
            monitor.connect(str(self._monitor))
            replies = (
                r for r in map(json.loads, monitor.makefile()) if r.keys() & {"return", "error"}
            )
            for command, arguments in commands.items():
                monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
                reply = next(replies)
                assert "return" in reply, reply

    def send_images(self, *names):
        """Builds them onto a disk, which the guest imports when it sees it grow."""
        disk = self._group.folder / "images.img"
        self._build_images(disk, *names)
        self.resize("images", disk.stat().st_size)

    def _build_images(self, archive, *names):
        argv = [HERE / "build-images", self._cache, self._binaries, archive, *names]
        run_to_end(self._group, "build-images", argv)
