"""Runs a command, and prints its seconds, CPU seconds, peak megabytes and exit status.

It is a small process of its own, since a child's peak memory starts at its parent's.
"""

import os
import sys
import time

started = time.monotonic()
discard = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[discard])
_, status, usage = os.wait4(pid, 0)
cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
print(time.monotonic() - started, cpu, megabytes, os.waitstatus_to_exitcode(status))
