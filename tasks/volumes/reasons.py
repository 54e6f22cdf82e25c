"""The `Outcome.reason` codes of a volume pass."""

NOTHING_ASKED = "nothing-asked"
QUEUED = "queued"
PROGRESSING = "progressing"  # an ordinary step, which the claims' own status shows too
COOLING = "cooling"
BLOCKED = "blocked"  # it waits for something that the message names
INTERRUPTED = "interrupted"  # the request was removed or replaced halfway
MOVE_ENDED = "move-ended"  # nothing is asked now, and the last move has left something to report
ABSENT = "absent"  # the StatefulSet is deleted, and creating it fails
