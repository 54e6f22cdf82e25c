"""Finds the selectors that may take a pod, without trying them all."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from tasks.runtime.values.objects import Object

T = TypeVar("T")
Labels = Mapping[str, str]
NAME_LABEL = "kubernetes.io/metadata.name"


class SelectorIndex(Generic[T]):
    """Each item lies under the rarest requirement of its namespace and pod selectors."""

    def __init__(self, entries: Iterable[tuple[Object, Object, T]]) -> None:
        found = [([*_needs("ns", ns), *_needs("pod", pods)], item) for ns, pods, item in entries]
        counts = Counter(mark for needs, _ in found for need in needs for mark in need)
        self._items = [item for _, item in found]
        self._under: dict[Hashable, list[int]] = defaultdict(list)
        for position, (needs, _) in enumerate(found):
            for mark in min(needs, key=lambda n: sum(counts[m] for m in n), default=[None]):
                self._under[mark].append(position)

    def candidates(self, namespace: Labels, pod: Labels) -> list[T]:
        """In their first order. The caller must still match them."""
        marks = [None, *_marks("ns", namespace), *_marks("pod", pod)]
        return [
            self._items[at] for at in sorted({at for m in marks for at in self._under.get(m, ())})
        ]


def only(namespace: str) -> Object:
    return {"matchLabels": {NAME_LABEL: namespace}}


def _needs(subject: str, selector: Object) -> Iterator[list[Hashable]]:
    """Every match has one mark of each list."""
    for key, value in (selector.get("matchLabels") or {}).items():
        yield [(subject, key, value)]
    for each in selector.get("matchExpressions") or ():
        if each["operator"] == "In":
            yield [(subject, each["key"], value) for value in each["values"]]
        elif each["operator"] == "Exists":
            yield [(subject, each["key"])]


def _marks(subject: str, labels: Labels) -> list[Hashable]:
    return [mark for key in labels for mark in ((subject, key), (subject, key, labels[key]))]
