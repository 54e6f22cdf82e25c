"""Lists of names in a sentence."""

from collections.abc import Iterable
from itertools import islice


def some(names: Iterable[str], total: int, most: int = 3) -> str:
    """`a, b, c and 4 more`. It takes no more of `names` than it shows."""
    shown = list(islice(names, total if total <= most + 1 else most))
    if total > len(shown):
        shown.append(f"{total - len(shown):,} more")
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def listed(names: Iterable[str], most: int = 3) -> str:
    distinct = dict.fromkeys(names)
    return some(distinct, len(distinct), most)
