"""Child processes and a scratch folder that never outlive their parent."""

import errno
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from tasks.runtime.errors import KubetendError
from tasks.runtime.store.connection import StoreError
from workers.local import reaper

_START_TIMEOUT = 120.0


def free_port() -> int:
    """A loopback port that the kernel will give to nobody else for a minute.

    A connection left in TIME_WAIT reserves it; servers bind with SO_REUSEADDR, and so still can.
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        with socket.create_connection(address):
            server.accept()[0].close()
    return int(address[1])


def is_free(host: str, port: int) -> bool:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        return error.errno != errno.EADDRINUSE
    return True


class Process:
    """One program. It can be stopped and started again, with the same arguments and log."""

    def __init__(
        self,
        name: str,
        argv: list[str],
        env: Mapping[str, str] | None,
        log: Path | None,
        group: int,
    ) -> None:
        self.name = name
        self.argv = argv
        self.log = log
        self._env = env
        self._group = group
        self.start()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def start(self) -> None:
        output = self.log.open("ab") if self.log else None
        try:
            self._child = subprocess.Popen(
                self.argv,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=self._group,
            )
        except OSError as error:
            raise KubetendError(
                f"Cannot start {self.argv[0]}: {error.strerror}. Check that it is installed there."
            ) from error
        finally:
            if output:
                output.close()

    def send_signal(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def wait(self) -> int:
        return self._child.wait()

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def stop(self, grace: float = 30.0) -> int:
        """SIGTERM, then SIGKILL after the grace period. Returns the exit status."""
        self._child.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(grace)
        self.kill()
        return self._child.returncode

    def output(self) -> str:
        return self.log.read_text(errors="replace") if self.log else ""

    def check(self) -> None:
        if not self.running:
            raise self._failure(f"exited with status {self._child.returncode}")

    def wait_until(self, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while time.monotonic() < deadline:
            self.check()
            with suppress(KubetendError, StoreError, OSError):
                if ready():
                    return
            time.sleep(0.05)
        raise self._failure(f"was not ready after {_START_TIMEOUT:.0f} s")

    def _failure(self, what: str) -> KubetendError:
        tail = "\n".join(self.output().splitlines()[-15:])
        return KubetendError(f"{self.name} {what}." + (f" Its log ends:\n{tail}" if tail else ""))


class ProcessGroup:
    """Its members share a process group with a reaper, apart from the terminal's Ctrl-C."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="kubetend-"))
        self.members: list[Process] = []
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, self.folder],
            stdin=subprocess.PIPE,
            process_group=0,
        )

    def spawn(
        self,
        name: str,
        argv: Sequence[str | os.PathLike[str]],
        env: Mapping[str, str] | None = None,
        *,
        capture: bool = True,
    ) -> Process:
        log = self.folder / f"{name}-{len(self.members)}.log" if capture else None
        self.members.append(Process(name, [*map(str, argv)], env, log, self._reaper.pid))
        return self.members[-1]

    def close(self) -> None:
        for member in reversed(self.members):
            member.kill()
        self._reaper.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
