"""Waits for its standard input to close, then kills its process group and removes a folder.

Only the parent holds the other end of the pipe, so this happens however the parent dies.
"""

import os
import shutil
import signal
import sys
import time
from pathlib import Path


def reap(folder: Path) -> None:
    sys.stdin.buffer.read()
    group = os.getpgrp()
    if os.fork():
        time.sleep(10)  # until the child below kills the group
        return
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    for _ in range(20):  # a dying process may still be writing
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.1)


if __name__ == "__main__":
    for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    reap(Path(sys.argv[1]))
