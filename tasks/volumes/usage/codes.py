"""The kinds of finding about usage."""

from functools import partial

from tasks.runtime.findings import Code

_code = partial(Code, "volumes")

AT_LIMIT = _code(
    "at-limit", "critical", "A volume is due to grow but has its `max-size`. An error until urgent."
)
HELD = _code(
    "growth-held", "error", "A volume is due to grow, but a budget or an unfinished job holds it."
)
FILLING = _code(
    "filling",
    "error",
    "A volume that has not opted in is 95% full. From 80%, or full within a day, a warning.",
)
INODES = _code(
    "out-of-inodes",
    "error",
    "A volume runs out of inodes with space to spare. Under 95%, a warning.",
)
UNKNOWN = _code(
    "usage-unknown",
    "error",
    "Statistics are missing, stale or absurd, so nothing grows. Just after a change, it is info.",
)
BAD_OPTION = _code(
    "growth-refused", "error", "A `max-size`, `grow-at` or `grow-by` cannot be used."
)

CODES = (AT_LIMIT, HELD, FILLING, INODES, UNKNOWN, BAD_OPTION)
