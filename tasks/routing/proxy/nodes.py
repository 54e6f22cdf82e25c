"""The cluster's nodes, split into the few groups that one Service port can tell apart.

Nodes that share a profile and a zone route alike unless the port's endpoints name them. Asking
once per group keeps the cost at the number of endpoints, instead of Services times nodes.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from tasks.routing.model import profiles
from tasks.routing.model.profiles import Mode, Profile
from tasks.routing.model.services import HEADLESS_LABEL, Node, Service
from tasks.runtime.values.text import plural


class Group(NamedTuple):
    node: Node  # any one of them
    profile: Profile
    size: int
    share: float  # of the cluster's traffic that starts on them
    members: Callable[[], Iterable[Node]]


class _Cohort:
    """The nodes of one profile."""

    def __init__(self, profile: Profile, nodes: list[Node], shares: dict[str, float]) -> None:
        self._profile = profile
        self._shares = shares
        self._zones: dict[str, list[Node]] = defaultdict(list)
        self._zone_shares: dict[str, float] = defaultdict(float)
        for node in nodes:
            self._zones[node.zone].append(node)
            self._zone_shares[node.zone] += shares[node.name]
        self._size, self._share = len(nodes), sum(self._zone_shares.values())

    def split(self, apart: list[Node], zones: Collection[str]) -> Iterator[Group]:
        """One group for each node named in `apart`, one for each zone, and one for the rest."""
        names = {node.name for node in apart}
        sizes = {zone: len(self._zones[zone]) for zone in sorted(zones) if zone in self._zones}
        shares = {zone: self._zone_shares[zone] for zone in sizes}
        rest_size, rest_share = self._size - sum(sizes.values()), self._share - sum(shares.values())
        for node in apart:
            share = self._shares[node.name]
            yield Group(node, self._profile, 1, share, partial(iter, (node,)))
            if node.zone in sizes:
                sizes[node.zone] -= 1
                shares[node.zone] -= share
            else:
                rest_size -= 1
                rest_share -= share

        def in_zone(zone: str) -> Iterator[Node]:
            return (node for node in self._zones[zone] if node.name not in names)

        def rest() -> Iterator[Node]:
            return (node for zone in self._zones if zone not in sizes for node in in_zone(zone))

        for zone, size in sizes.items():
            if size:
                members = partial(in_zone, zone)
                yield Group(next(members()), self._profile, size, shares[zone], members)
        if rest_size:
            yield Group(next(rest()), self._profile, rest_size, rest_share, rest)


class Nodes:
    def __init__(
        self,
        nodes: Iterable[Node],
        proxy_minor: int | None = None,
        mode: Mode = "iptables",
        *,
        assumed: bool = False,
    ) -> None:
        self.assumed = assumed  # the real ones were not read
        self._mode = mode
        self.by_name = {node.name: node for node in sorted(nodes)}
        self._proxy_minor = proxy_minor
        self._minors = {
            name: profiles.minor_of(node.kubelet) if proxy_minor is None else proxy_minor
            for name, node in self.by_name.items()
        }
        self._profiles = {name: profiles.profile_for(m, mode) for name, m in self._minors.items()}
        self.workers = [node for node in self.by_name.values() if node.worker]
        self.balancing = {n.name for n in self.by_name.values() if not (n.down or n.excluded)}
        self.label_rules = sorted({profile.split_labels for profile in self._profiles.values()})
        alike = defaultdict(list)
        for name, node in self.by_name.items():
            alike[self._profiles[name]].append(node)
        shares = self._traffic_shares()
        self._cohorts = {each: _Cohort(each, members, shares) for each, members in alike.items()}

    def changed(self, without: Collection[str], proxy_minor: int | None) -> "Nodes":
        left = (node for name, node in self.by_name.items() if name not in without)
        return Nodes(left, self._proxy_minor if proxy_minor is None else proxy_minor, self._mode)

    def why_unproxied(self, service: Service) -> str:
        """Why no node writes rules for the Service, if so."""
        if service.unproxied or not service.has_headless_label or True in self.label_rules:
            return service.unproxied
        return f"it has the label {HEADLESS_LABEL}"

    def groups(self, apart: Iterable[str], zones: Collection[str]) -> Iterator[Group]:
        """Every node in exactly one group: alone if named in `apart`, and by zone for `zones`."""
        singles = defaultdict(list)
        for name in sorted(apart):
            if name in self.by_name:
                singles[self._profiles[name]].append(self.by_name[name])
        for profile, cohort in self._cohorts.items():
            yield from cohort.split(singles[profile], zones)

    def version_of(self, name: str) -> str:
        minor = self._minors[name]
        return f"1.{profiles.NEWEST.since if minor is None else minor}"

    def version_notes(self) -> list[str]:
        """Which kube-proxy versions are assumed, and on what grounds."""
        counts = Counter(self._minors.values())
        unknown = counts.pop(None, 0)
        minors = sorted(minor for minor in counts if minor is not None)
        notes = []
        if self._proxy_minor is not None:
            notes.append(f"Assuming kube-proxy 1.{self._proxy_minor} on every node, as asked.")
        elif minors and self.assumed:
            notes.append(
                f"Guessed from the API server's version: kube-proxy 1.{minors[0]}. "
                "--proxy-version overrides this."
            )
        elif minors:
            guesses = ", ".join(f"1.{minor} on {plural(counts[minor], 'node')}" for minor in minors)
            notes.append(
                f"Guessed from kubelet versions: kube-proxy {guesses}. "
                "--proxy-version overrides this."
            )
        if self._mode == "ipvs":
            notes.append("The rules of IPVS mode follow its source, and no recording.")
        if unknown and self.assumed:
            notes.append(f"Assuming kube-proxy 1.{profiles.NEWEST.since}; see --proxy-version.")
        elif unknown:
            notes.append(
                f"No kubelet version is known for {plural(unknown, 'node')}, so the rules of "
                f"1.{profiles.NEWEST.since} apply. --proxy-version overrides this."
            )
        return notes + [note for minor in minors if (note := profiles.caveat(minor))]

    def _traffic_shares(self) -> dict[str, float]:
        """Clients are taken to be spread like the workers' CPU, as the hints controller does."""
        sources = self.workers or list(self.by_name.values())
        by_cpu = all(node.cpu > 0 for node in sources)
        weights = {node.name: node.cpu if by_cpu else 1.0 for node in sources}
        total = sum(weights.values())
        return {name: weights.get(name, 0.0) / total for name in self.by_name}
