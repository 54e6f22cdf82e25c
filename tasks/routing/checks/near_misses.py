"""Finds the workload that a selector may have meant.

Likely corrections are looked up in indexes, and only a few other pods are compared, so the cost for
one Service does not grow with its namespace.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from itertools import chain, islice

from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.pods import PER_POD_LABELS, Pod, PodIndex
from tasks.routing.model.services import Service
from tasks.routing.model.wording import listed

_FEW = 4  # taken from each list of candidates
_SHORTEST_MISSPELT = 5  # api and app are different words
_SAME_START = 3


class _Neighbours:
    """One namespace's workloads, each as a running pod or a template."""

    def __init__(self, pods: list[Pod], served: set[str]) -> None:
        self.all = PodIndex(pods)
        self.unserved = PodIndex(pod for pod in pods if pod.key not in served)
        self.by_name = {pod.name.partition("/")[2]: pod for pod in pods if pod.template}
        # Labels under what a mistake would leave of them. Siblings, like pr-1 and pr-2, take one
        # place together, so that they cannot crowd out the one that was misspelt.
        self._alike: dict[Hashable, dict[str, tuple[str, str]]] = defaultdict(dict)
        for key, value in self.all.by_label:
            if key not in PER_POD_LABELS:
                self._alike[value][key] = key, value
                stem = _stem(value)
                for variant in _variants(value):
                    self._alike[key, variant].setdefault(stem, (key, value))
        self._resembling: dict[Hashable, list[Pod]] = defaultdict(list)
        for (key, value), found in self.unserved.by_label.items():
            for part in _parts(value):
                self._resembling[key, part] += found[:_FEW]

    def candidates(self, wanted: set[tuple[str, str]]) -> Iterator[Pod]:
        """Pods that may differ from the selector by one label."""
        for key, value in sorted(wanted):
            rest = wanted - {(key, value)}
            marks = [value, *((key, variant) for variant in sorted(_variants(value)))]
            found = (islice(self._alike[m].values(), _FEW) for m in marks if m in self._alike)
            for label in dict.fromkeys(chain.from_iterable(found)):
                yield from self.all.matching({*rest, label})[:_FEW]
            yield from self.unserved.matching(rest)[:_FEW]
            for part in () if rest else _parts(value):
                yield from self._resembling.get((key, part), [])[:_FEW]


class NearMisses:
    """A Service that is asked about has a selector that matches nothing."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._known: dict[str, _Neighbours] = {}

    def meant(self, service: Service, *, surely: bool) -> tuple[Pod, str] | None:
        """With `surely`, something unseen may create its pods, so only a plain slip counts."""
        inventory, near, wanted = (
            self._inventory,
            self._around(service.namespace),
            set(service.selector),
        )
        for pod in near.candidates(wanted):
            if len(unmet := wanted.difference(pod.labels.items())) == 1:
                ((key, value),) = unmet
                if has := _slip(service, pod, key, value, surely or pod.key in inventory.served):
                    rest = "matches the rest of it but " if len(wanted) > 1 else ""
                    return pod, f"It wants {key}={value}, and {_named(pod)} {rest}has {has}."
        namesake = near.by_name.get(service.name)
        if namesake and not (namesake.key in inventory.served and _only_lacks(namesake, wanted)):
            return namesake, f"It has the name of {_differences(namesake, wanted)}."
        if surely:
            return None
        for pod in inventory.everywhere.matching(wanted)[:_FEW]:
            if pod.key not in inventory.served and inventory.knows("Service", pod.namespace):
                return pod, (
                    f"It fits {_named(pod)} in namespace {pod.namespace}, but a Service selects "
                    "only in its own."
                )
        closest = _closest(near.unserved, wanted)
        if closest and any(map(closest.ports.offers, service.declared)):
            return closest, f"No Service selects the nearest, {_differences(closest, wanted)}."
        return None

    def nearest(self, service: Service) -> str | None:
        wanted = set(service.selector)
        if found := self._inventory.everywhere.matching(wanted):
            return f"The nearest is {_named(found[0])}, in namespace {found[0].namespace}."
        pod = _closest(self._around(service.namespace).all, wanted)
        return pod and f"The nearest is {_differences(pod, wanted)}."

    def labelled_later(self, service: Service) -> Pod | None:
        """Vault and Patroni label their leader, for a second Service beside that of all pods."""
        wanted = set(service.selector)
        pod = _closest(self._around(service.namespace).all, wanted)
        return (
            pod if pod and pod.key in self._inventory.served and _only_lacks(pod, wanted) else None
        )

    def misspelling(self, namespace: str, wanted: set[tuple[str, str]]) -> str | None:
        """Of labels that no pod or workload has."""
        inventory = self._inventory
        if inventory.pods_in(namespace).matching(wanted) or inventory.templates_in(
            namespace
        ).matching(wanted):
            return None
        for pod in self._around(namespace).candidates(wanted):
            if len(unmet := wanted.difference(pod.labels.items())) == 1:
                ((key, value),) = unmet
                if _misspelt(value, pod.labels.get(key, "")):
                    return _differences(pod, wanted)
        return None

    def _around(self, namespace: str) -> _Neighbours:
        inventory = self._inventory
        if namespace not in self._known:
            pods = inventory.pods_in(namespace).running_workloads
            if not inventory.of_manifests:
                pods = pods + [p for p in inventory.templates_in(namespace).all if not p.of_job]
            self._known[namespace] = _Neighbours(pods, inventory.served)
        return self._known[namespace]


def _closest(index: PodIndex, wanted: set[tuple[str, str]]) -> Pod | None:
    """Of those that have one of the labels."""
    pods = (pod for pair in sorted(wanted) for pod in index.by_label.get(pair, [])[:_FEW])
    return max(pods, key=lambda pod: len(wanted.intersection(pod.labels.items())), default=None)


def _only_lacks(pod: Pod, wanted: set[tuple[str, str]]) -> bool:
    return all(pod.labels.get(key, value) == value for key, value in wanted)


def _named(pod: Pod) -> str:
    return pod.name if pod.template else f"running pod {pod.name}"


def _differences(pod: Pod, wanted: set[tuple[str, str]]) -> str:
    has = (
        f"{key}={pod.labels[key]} instead of {value}" if key in pod.labels else f"no {key}={value}"
        for key, value in sorted(wanted.difference(pod.labels.items()))
    )
    return f"{_named(pod)}, which has {listed(has)}"


def _slip(service: Service, pod: Pod, key: str, value: str, taken: bool) -> str | None:
    """What the pod has instead, if that looks like a mistake and not like another workload.

    A pod that is `taken` has a Service already, so only a misspelling counts.
    """
    if key in PER_POD_LABELS:
        return None
    several, actual = len(service.selector) > 1, pod.labels.get(key)
    if actual is None:
        moved = next((k for k, v in pod.labels.items() if v == value), None)
        moved = None if moved in dict(service.selector) else moved
        has = f"{moved}={value}" if moved else f"no label {key}"
        misspelt = moved is not None and _misspelt(key, moved)
        close = related = several or moved is not None
    else:
        has, misspelt = f"{key}={actual}", _misspelt(value, actual)
        contains = bool(value and actual) and (value in actual or actual in value)
        related = several or contains or not _variants(value).isdisjoint(_variants(actual))
        # front is close to frontend, whereas web-worker is another part of web.
        close = contains and len(_words(value)) == len(_words(actual))
    if not (misspelt or related):
        return None
    offers = any(map(pod.ports.offers, service.declared))
    if misspelt and (offers or not pod.ports.telling):
        return has
    if taken:
        return None
    return has if misspelt or offers or (close and not pod.ports.telling) else None


def _parts(text: str) -> list[str]:
    return [*_words(text), text[:_SAME_START], text[-_SAME_START:]]


def _stem(text: str) -> str:
    """web and web-2, or shard-a and shard-b, are siblings with one stem."""
    return re.sub(r"\d|\b[a-z]\b|[-_.]", "", text.lower())


def _words(text: str) -> list[str]:
    return re.split(r"[-_./]", text.lower())


@lru_cache(maxsize=256)
def _variants(text: str) -> frozenset[str]:
    """Two texts share one of these if a character was added, lost, changed or moved."""
    plain = "".join(_words(text))
    return frozenset([plain, *(plain[:at] + plain[at + 1 :] for at in range(len(plain)))])


def _misspelt(wanted: str, actual: str) -> bool:
    if _variants(wanted).isdisjoint(_variants(actual)):
        return False
    ours, theirs = ("".join(_words(text)) for text in (wanted, actual))
    if ours == theirs:
        return True
    long_enough = max(len(ours), len(theirs)) >= _SHORTEST_MISSPELT
    return _stem(wanted) != _stem(actual) and (long_enough or sorted(ours) == sorted(theirs))
