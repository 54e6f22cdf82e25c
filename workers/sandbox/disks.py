"""The stand-in node's disks, which are folders, and the movers that it really runs on them.

A mover is a process of this machine, given folders in place of its mounts. A folder has no size,
and nothing keeps a mover from writing to one that is mounted read-only.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import (
    CLAIMS,
    PODS,
    VOLUMES,
    Object,
    dig,
    is_terminating,
    name_of,
    namespace_of,
    uid_of,
)
from tasks.volumes.claims import is_bound
from tasks.volumes.move.manifests import COMMAND
from tasks.volumes.survey import claims_by_volume, has_ended
from workers.sandbox.csi import DRIVER, HOLD


class Disks:
    def __init__(self, folder: Path, binaries: Path) -> None:
        self._folder, self._binaries = folder, binaries
        self._movers: dict[str, subprocess.Popen[bytes]] = {}  # by pod UID

    def folder_of(self, volume: str) -> Path:
        (folder := self._folder / "disks" / volume).mkdir(parents=True, exist_ok=True)
        return folder

    def log_of(self, namespace: str, pod: str) -> Path:
        return self._folder / "movers" / namespace / pod

    def reclaim(self, kube: Kube, volume: Object) -> None:
        spec, phase = volume["spec"], dig(volume, "status", "phase")
        is_due = (phase, spec["persistentVolumeReclaimPolicy"]) == ("Released", "Delete")
        if is_due and dig(spec, "csi", "driver") == DRIVER and not is_terminating(volume):
            kube.delete(VOLUMES, volume, unchanged=True)
            shutil.rmtree(self.folder_of(name_of(volume)), ignore_errors=True)

    def run_mover(self, kube: Kube, pod: Object) -> bool:
        if not is_mover(pod) or has_ended(pod):
            return False
        if is_terminating(pod):
            self.kill(uid_of(pod))
            return False
        if (process := self._movers.get(uid_of(pod))) is None:
            return self._start(kube, pod)
        if (code := process.poll()) is None:
            if pod["status"]["phase"] == "Pending":
                _report(kube, pod, "Running", {"running": {}})
            return True
        told = self.log_of(namespace_of(pod), name_of(pod)).with_suffix(".report")
        ended = {"exitCode": code, "message": told.read_text()}
        _report(kube, pod, "Failed" if code else "Succeeded", {"terminated": ended})
        return False

    def kill(self, uid: str) -> None:
        if (process := self._movers.pop(uid, None)) and process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def close(self) -> None:
        for uid in list(self._movers):
            self.kill(uid)

    def _start(self, kube: Kube, pod: Object) -> bool:
        namespace, (container,) = namespace_of(pod), pod["spec"]["containers"]
        affinity = dig(pod, "spec", "affinity", "nodeAffinity")
        if affinity and not pod["spec"].get("nodeName"):  # the sandbox has no scheduler
            (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"][
                "nodeSelectorTerms"
            ]
            target = {"name": term["matchFields"][0]["values"][0]}
            kube.post(PODS, pod, "binding", {"metadata": {"name": name_of(pod)}, "target": target})
            return False
        log, names = self.log_of(namespace, name_of(pod)), claims_by_volume(pod["spec"])
        paths = {container["terminationMessagePath"]: log.with_suffix(".report")}
        for mount in container["volumeMounts"]:
            claim = kube.find(CLAIMS, namespace, names[mount["name"]])
            if not (claim and is_bound(claim)) or dig(claim, "metadata", "annotations", HOLD):
                return True
            paths[mount["mountPath"]] = self.folder_of(claim["spec"]["volumeName"])
        log.parent.mkdir(parents=True, exist_ok=True)
        log.with_suffix(".report").write_text("")
        argv = [sys.executable, *COMMAND[1:], *(paths.get(arg, arg) for arg in container["args"])]
        if os.geteuid() == 0:  # root keeps only the capabilities that the container asks for
            added = dig(container, "securityContext", "capabilities", "add") or ()
            kept = "".join(f",+{name.lower()}" for name in added)
            argv = ["setpriv", f"--bounding-set=-all{kept}", *argv]
        env = {**os.environ, "PATH": f"{self._binaries}{os.pathsep}{os.environ['PATH']}"}
        with log.open("wb") as output:
            self._movers[uid_of(pod)] = subprocess.Popen(
                argv, stdout=output, stderr=output, env=env, start_new_session=True
            )
        return True


def is_mover(pod: Object) -> bool:
    return bool(pod["spec"]["containers"][0].get("command") == COMMAND)


def _report(kube: Kube, pod: Object, phase: str, state: Object) -> None:
    container = pod["spec"]["containers"][0]
    known = {"name": container["name"], "image": container["image"], "imageID": ""}
    statuses = [{**known, "ready": False, "restartCount": 0, "state": state}]
    status = {"phase": phase, "containerStatuses": statuses}
    kube.patch(PODS, pod, {"status": status}, subresource="status")
