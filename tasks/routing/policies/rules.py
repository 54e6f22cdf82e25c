"""What NetworkPolicies allow between two pods. Both sides must agree."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from tasks.routing.pods import Pod
from tasks.routing.policies.model import Direction, NetworkPolicy, Peer, Rule
from tasks.routing.policies.ports import ALL, Ports, common, union
from tasks.runtime.objects import Object
from tasks.runtime.selectors import matches

NAME_LABEL = "kubernetes.io/metadata.name"


class Side(NamedTuple):
    """What the policies of one end allow."""

    isolating: list[NetworkPolicy]
    admitting: list[tuple[Rule, Ports]]

    @property
    def ports(self) -> Ports:
        if not self.isolating:
            return ALL
        return union(each for _, ports in self.admitting for each in ports)


class Verdict(NamedTuple):
    egress: Side
    ingress: Side

    @property
    def ports(self) -> Ports:
        return common(self.egress.ports, self.ingress.ports)


def label_keys(selector: Object) -> set[str]:
    expressions = selector.get("matchExpressions") or ()
    return {*(selector.get("matchLabels") or ()), *(each["key"] for each in expressions)}


def required_label(selector: Object) -> tuple[str, str] | None:
    """One label that every match has, under which the selector can be indexed."""
    return min((selector.get("matchLabels") or {}).items(), default=None)


class Policies:
    def __init__(
        self, policies: Iterable[NetworkPolicy], namespaces: Mapping[str, Mapping[str, str]]
    ) -> None:
        self.all = sorted(policies, key=lambda policy: policy.key)
        self._namespaces = namespaces
        self._index: dict[Hashable, list[NetworkPolicy]] = defaultdict(list)
        for policy in self.all:
            self._index[policy.namespace, required_label(policy.selector)].append(policy)
        peers = [p for policy in self.all for rule in _rules(policy) for p in rule.peers]
        selectors = [*(policy.selector for policy in self.all), *(peer.pods for peer in peers)]
        self._keys = {key for selector in selectors for key in label_keys(selector)}
        self._blocks = list({peer.block for peer in peers if peer.block})
        self._selecting: dict[Hashable, list[NetworkPolicy]] = {}

    def groups(self, pods: Iterable[Pod], *, by_address: bool = False) -> list[list[Pod]]:
        """Pods that no selector or named port tells apart, nor, if asked, any ipBlock."""
        alike = defaultdict(list)
        for pod in pods:
            blocks = tuple(block.holds(pod) for block in self._blocks) if by_address else ()
            alike[self._identity(pod), pod.ports.declared, pod.host_network, blocks].append(pod)
        return list(alike.values())

    def isolating(self, pod: Pod, direction: Direction) -> list[NetworkPolicy]:
        if (identity := self._identity(pod)) not in self._selecting:
            self._selecting[identity] = [
                policy
                for label in (None, *pod.labels.items())
                for policy in self._index.get((pod.namespace, label), ())
                if matches(policy.selector, pod.labels)
            ]
        return [policy for policy in self._selecting[identity] if direction in policy.rules]

    def between(self, client: Pod, server: Pod) -> Verdict:
        if client == server:  # no policy can cut a pod off from itself
            return Verdict(Side([], []), Side([], []))
        return Verdict(
            self.side("egress", client, server, server),
            self.side("ingress", server, client, server),
        )

    def side(self, direction: Direction, own: Pod, other: Pod | None, server: Pod) -> Side:
        """With no `other`, what is open to anybody at all."""
        isolating = self.isolating(own, direction)
        admitting = [
            (rule, rule.ports_of(server))
            for policy in isolating
            for rule in policy.rules[direction]
            if other is None
            or not rule.peers
            or any(self.takes(peer, policy.namespace, other) for peer in rule.peers)
        ]
        return Side(isolating, admitting)

    def takes(self, peer: Peer, home: str, pod: Pod) -> bool:
        if peer.block:
            return peer.block.holds(pod)
        if peer.namespaces is None:
            return pod.namespace == home and matches(peer.pods, pod.labels)
        labels = {**self._namespaces.get(pod.namespace, {}), NAME_LABEL: pod.namespace}
        inside = bool(pod.namespace) and matches(peer.namespaces, labels)
        return inside and matches(peer.pods, pod.labels)

    def _identity(self, pod: Pod) -> Hashable:
        return pod.namespace, frozenset([p for p in pod.labels.items() if p[0] in self._keys])


def _rules(policy: NetworkPolicy) -> Iterator[Rule]:
    return (rule for rules in policy.rules.values() for rule in rules)
