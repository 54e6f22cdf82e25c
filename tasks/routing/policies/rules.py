"""What policies allow between two pods. Both sides must agree."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tasks.routing.model.pods import Pod
from tasks.routing.model.services import family_of
from tasks.routing.policies.admin import AdminPolicy, AdminRule
from tasks.routing.policies.cnis import CniPolicy
from tasks.routing.policies.index import NAME_LABEL, Labels, SelectorIndex, only
from tasks.routing.policies.model import Direction, NetworkPolicy, Peer, Rule
from tasks.routing.policies.ports import ALL, Ports, common, union, without
from tasks.runtime.values.objects import Object
from tasks.runtime.values.selectors import matches


class Ruling(NamedTuple):
    """The ports that a rule of an admin policy was the first to name."""

    policy: AdminPolicy
    action: str
    rule: Rule
    ports: Ports


class Side(NamedTuple):
    """What the policies of one end allow."""

    isolating: Sequence[NetworkPolicy] = ()
    admitting: Sequence[tuple[Rule, Ports]] = ()
    rulings: Sequence[Ruling] = ()
    ports: Ports = ALL


class Verdict(NamedTuple):
    egress: Side = Side()
    ingress: Side = Side()

    @property
    def ports(self) -> Ports:
        return common(self.egress.ports, self.ingress.ports)


def label_keys(selector: Object) -> set[str]:
    expressions = selector.get("matchExpressions") or ()
    return {*(selector.get("matchLabels") or ()), *(each["key"] for each in expressions)}


class Policies:
    def __init__(
        self,
        policies: Iterable[NetworkPolicy],
        namespaces: Mapping[str, Labels],
        admin: Iterable[AdminPolicy] = (),
        of_cnis: Iterable[CniPolicy] = (),
    ) -> None:
        self.all = sorted(policies, key=lambda policy: policy.key)
        self.admin = sorted(admin, key=lambda policy: (policy.priority, policy.ref))
        self.of_cnis = list(of_cnis)
        self._namespaces = namespaces
        self._index = SelectorIndex((only(p.namespace), p.selector, p) for p in self.all)
        self._cni_index = SelectorIndex(
            (p.subject.namespaces or {}, p.subject.pods, p) for p in self.of_cnis
        )
        rules = [rule for policy in self.all for rs in policy.rules.values() for rule in rs]
        rules += [each.rule for policy in self.admin for rs in policy.rules.values() for each in rs]
        peers = [peer for rule in rules for peer in rule.peers]
        peers += [p.subject for p in self.admin] + [p.subject for p in self.of_cnis]
        selectors = [*(policy.selector for policy in self.all), *(peer.pods for peer in peers)]
        self._keys = {key for selector in selectors for key in label_keys(selector)}
        self.blocks = list({peer.block for peer in peers if peer.block})
        self._selecting: dict[Hashable, list[NetworkPolicy]] = {}

    def groups(self, pods: Iterable[Pod], *, by_address: bool = False) -> list[list[Pod]]:
        """Pods that no selector or named port tells apart, nor, if asked, any ipBlock."""
        alike = defaultdict(list)
        for pod in pods:
            held = [
                tuple(b.holds(pod._replace(ips=(ip,))) for b in self.blocks)
                for ip in pod.ips
                if by_address
            ]
            places = tuple(zip(map(family_of, pod.ips), held, strict=False))
            alike[self._identity(pod), pod.ports.declared, pod.host_network, places].append(pod)
        return list(alike.values())

    def isolating(self, pod: Pod, direction: Direction) -> list[NetworkPolicy]:
        if (identity := self._identity(pod)) not in self._selecting:
            self._selecting[identity] = [
                policy
                for policy in self._index.candidates({NAME_LABEL: pod.namespace}, pod.labels)
                if policy.namespace == pod.namespace and matches(policy.selector, pod.labels)
            ]
        return [policy for policy in self._selecting[identity] if direction in policy.rules]

    def unevaluated(self, pod: Pod, direction: Direction) -> list[str]:
        """The CNI's own policies that may apply to the pod."""
        candidates = self._cni_index.candidates({NAME_LABEL: pod.namespace}, pod.labels)
        return [
            p.name
            for p in candidates
            if direction in p.directions and self.takes(p.subject, "", pod)
        ]

    def between(self, client: Pod, server: Pod) -> Verdict:
        """In the IP family that allows most, since a connection has only one."""
        if client == server:  # no policy can cut a pod off from itself
            return Verdict()
        verdicts = (
            Verdict(
                self.side("egress", ours, theirs, theirs),
                self.side("ingress", theirs, ours, theirs),
            )
            for ours, theirs in (by_family(client, server) if self.blocks else [(client, server)])
        )
        return max(verdicts, key=lambda v: sum(last - first + 1 for _, first, last in v.ports))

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
        ports = union(each for _, found in admitting for each in found) if isolating else ALL
        if not self.admin:
            return Side(isolating, admitting, (), ports)
        rulings = self._rulings(False, ALL, direction, own, other, server)
        left = without(ALL, _ports_of(rulings, "Allow", "Deny"))
        if not isolating:
            rulings += self._rulings(True, left, direction, own, other, server)
        ports = without(union([*ports, *_ports_of(rulings, "Allow")]), _ports_of(rulings, "Deny"))
        return Side(isolating, [(rule, common(p, left)) for rule, p in admitting], rulings, ports)

    def admin_rules(
        self, own: Pod, direction: Direction
    ) -> Iterator[tuple[AdminPolicy, AdminRule]]:
        for policy in () if own.host_network else self.admin:
            if self.takes(policy.subject, "", own):
                yield from ((policy, each) for each in policy.rules[direction])

    def _rulings(
        self,
        baseline: bool,
        left: Ports,
        direction: Direction,
        own: Pod,
        other: Pod | None,
        server: Pod,
    ) -> list[Ruling]:
        rulings = []
        for policy, (action, rule, _) in self.admin_rules(own, direction):
            if other is None:
                named = action == "Allow"
            else:  # selectors here leave out pods on the host's network
                peers = (peer for peer in rule.peers if peer.block or not other.host_network)
                named = any(self.takes(peer, "", other) for peer in peers)
            if (
                named
                and policy.baseline == baseline
                and (ports := common(rule.ports_of(server), left))
            ):
                rulings.append(Ruling(policy, action, rule, ports))
                left = without(left, ports)
        return rulings

    def takes(self, peer: Peer, home: str, pod: Pod) -> bool:
        if peer.block:
            return peer.block.holds(pod)
        if peer.namespaces is None:
            return pod.namespace == home and matches(peer.pods, pod.labels)
        inside = bool(pod.namespace) and matches(peer.namespaces, self.labels_of(pod.namespace))
        return inside and matches(peer.pods, pod.labels)

    def labels_of(self, namespace: str) -> Labels:
        return {**self._namespaces.get(namespace, {}), NAME_LABEL: namespace}

    def _identity(self, pod: Pod) -> Hashable:
        return pod.namespace, frozenset([p for p in pod.labels.items() if p[0] in self._keys])


def by_family(client: Pod, server: Pod) -> list[tuple[Pod, Pod]]:
    """The two ends, once for each IP family that they could use, with only its addresses."""
    ours, theirs = ({family_of(ip) for ip in pod.ips} for pod in (client, server))
    return [
        (in_family(client, {family}), in_family(server, {family}))
        for family in sorted(ours & theirs or theirs or ours)
    ] or [(client, server)]


def in_family(pod: Pod, families: set[str]) -> Pod:
    return pod._replace(ips=tuple(ip for ip in pod.ips if family_of(ip) in families))


def _ports_of(rulings: Iterable[Ruling], *actions: str) -> Ports:
    return union(each for ruling in rulings if ruling.action in actions for each in ruling.ports)
