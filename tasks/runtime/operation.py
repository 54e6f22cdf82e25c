"""What a user can ask of a system: a generator that yields progress and returns its result."""

from collections.abc import Generator
from typing import Literal, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")


class Progress(NamedTuple):
    text: str
    # A count is replaced by the next one, and is not shown at all if the work ends soon.
    kind: Literal["step", "warning", "count"] = "step"


Operation: TypeAlias = Generator[Progress, None, T]


def complete(operation: Operation[T]) -> T:
    """Its result, for a caller with nobody to show the progress to."""
    while True:
        try:
            next(operation)
        except StopIteration as end:
            result: T = end.value
            return result
