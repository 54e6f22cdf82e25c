"""The node half of a CSI driver: ext4 on the virtio disk whose serial is the volume's handle.

A file named `fault` in a volume makes its expansion fail with the gRPC code that the file holds.
"""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import csi_pb2 as csi
import grpc

NAME = "disk.node.kubetend.io"
SOCKET = "/var/lib/kubelet/plugins_registry/disk.sock"
STAGE, STATS, EXPAND = 1, 2, 3
BYTES, INODES = 1, 2
FAULTS = {
    "FailedPrecondition": (
        grpc.StatusCode.FAILED_PRECONDITION,
        "cannot grow a mounted file system",
    ),
    "Internal": (grpc.StatusCode.INTERNAL, "resize2fs: Permission denied to resize filesystem"),
}

handlers = {}


def rpc(name, request=csi.Empty):
    def register(function):
        handlers[name] = grpc.unary_unary_rpc_method_handler(
            lambda message, context: function(message, context) or csi.Empty(),
            request.FromString,
            lambda reply: reply.SerializeToString(),
        )

    return register


def run(*command):
    subprocess.run(command, check=True)


def device(volume_id):
    serials = Path("/sys/block").glob("vd*/serial")
    return next(f"/dev/{path.parent.name}" for path in serials if path.read_text() == volume_id)


def fault_in(path):
    file = Path(path, "fault")
    return file.read_text().strip() if file.exists() else None


@rpc("GetInfo")
def plugin_info(request, context):
    return csi.PluginInfo(type="CSIPlugin", name=NAME, endpoint=SOCKET, versions=["1.0.0"])


@rpc("NotifyRegistrationStatus")
def registered(request, context):
    print("The driver is registered.")


@rpc("NodeGetInfo")
def node_info(request, context):
    return csi.NodeInfo(node_id=os.uname().nodename)


@rpc("NodeGetCapabilities")
def capabilities(request, context):
    return csi.Capabilities(capabilities=[{"rpc": {"type": t}} for t in (STAGE, STATS, EXPAND)])


@rpc("NodeStageVolume", csi.Mount)
def stage(request, context):
    disk = device(request.volume_id)
    if not os.path.ismount(request.staging_path):
        if subprocess.run(["blkid", "--probe", disk], capture_output=True).returncode:
            run("mkfs.ext4", "-q", "-m0", "-b4096", disk)
        run("mount", disk, request.staging_path)


@rpc("NodePublishVolume", csi.Publish)
def publish(request, context):
    if not os.path.ismount(request.target_path):
        run("mount", "--mkdir", "--bind", request.staging_path, request.target_path)


@rpc("NodeUnpublishVolume", csi.Mounted)
def unpublish(request, context):
    if fault_in(request.path) == "FailedPrecondition":  # it asked for this remount
        Path(request.path, "fault").unlink()
    if os.path.ismount(request.path):
        run("umount", request.path)
        Path(request.path).rmdir()


@rpc("NodeUnstageVolume", csi.Mounted)
def unstage(request, context):
    if os.path.ismount(request.path):
        run("umount", request.path)


@rpc("NodeExpandVolume", csi.Mounted)
def expand(request, context):
    if fault := fault_in(request.path):
        context.abort(*FAULTS[fault])
    run("resize2fs", device(request.volume_id))


@rpc("NodeGetVolumeStats", csi.Mounted)
def stats(request, context):
    fs = os.statvfs(request.path)
    blocks = {"available": fs.f_bavail, "total": fs.f_blocks, "used": fs.f_blocks - fs.f_bfree}
    space = {name: count * fs.f_frsize for name, count in blocks.items()}
    inodes = {"available": fs.f_ffree, "total": fs.f_files, "used": fs.f_files - fs.f_ffree}
    return csi.Stats(usage=[{**space, "unit": BYTES}, {**inodes, "unit": INODES}])


if __name__ == "__main__":
    services = ("pluginregistration.Registration", "csi.v1.Node")
    server = grpc.server(
        ThreadPoolExecutor(), [grpc.method_handlers_generic_handler(s, handlers) for s in services]
    )
    server.add_insecure_port(f"unix:{SOCKET}")
    server.start()
    server.wait_for_termination()
