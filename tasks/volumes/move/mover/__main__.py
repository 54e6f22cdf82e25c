"""Does one task for each volume, and reports by its exit status and a termination message.

The message is JSON: `used`, the bytes of each volume; or `volume`, an index, and `error`.
"""

import argparse
import json
import os
import sys
from pathlib import Path

from tasks.volumes.move.mover.copying import CopyFailed, Volume

_LONGEST_ERROR = 600  # escaped, it must fit the 4,096 bytes of a termination message


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=("measure", "warm", "final"))
    parser.add_argument("--report", type=Path, required=True)
    parser.add_argument("--notes", required=True, help="A file name that no source has.")
    parser.add_argument(
        "--volume", nargs=3, action="append", required=True, metavar=("FROM", "TO", "MOST_BYTES")
    )
    given = parser.parse_args()
    used: list[int] = []
    try:
        for source, target, most_bytes in given.volume:
            used.append(getattr(Volume(source, target, int(most_bytes), given.notes), given.task)())
    except PermissionError as error:
        cause = f"User {os.geteuid()} has no access to {error.filename}. Give it to that user."
    except (CopyFailed, OSError) as error:
        cause = str(error)
    else:
        given.report.write_text(json.dumps({"used": used}))
        return 0
    # A file's name may be no valid UTF-8.
    cause = cause[:_LONGEST_ERROR].encode(errors="backslashreplace").decode()
    given.report.write_text(json.dumps({"volume": len(used), "error": cause}, ensure_ascii=False))
    return 1


if __name__ == "__main__":
    sys.exit(main())
