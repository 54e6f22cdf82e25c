"""The entry point. It imports nothing slow before SIGTERM can end the process."""

import gc
import os
import signal


def main() -> None:
    # The kernel drops a signal that PID 1 has no handler for. Commands later install their own.
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))

    gc.set_threshold(200_000)  # imports and parsed JSON make many objects, and few cycles
    from workers.cli.main import main as run_command

    try:
        run_command()
    finally:
        gc.freeze()  # or the exit would search a whole cluster's objects for cycles, and free them


if __name__ == "__main__":
    main()
