"""What could overturn a verdict."""

from collections.abc import Collection, Iterator

from tasks.routing.model.pods import Pod
from tasks.routing.model.services import family_of
from tasks.routing.policies.index import NAME_LABEL
from tasks.routing.policies.model import Block, Direction, Peer
from tasks.routing.policies.ports import Ports, common, without
from tasks.routing.policies.rules import Policies, Side, label_keys
from tasks.runtime.values.selectors import matches


def of_side(
    policies: Policies,
    labelled: Collection[str],
    direction: Direction,
    side: Side,
    own: Pod,
    other: Pod,
    asked: Ports,
) -> Iterator[str]:
    """`labelled` are the namespaces whose labels were read."""
    server = own if direction == "ingress" else other
    for name in policies.unevaluated(own, direction):
        yield f"{name} may apply to the {direction} of {own.key}, and is not evaluated."
    for policy in policies.admin:
        if policy.rules[direction] and _needs_labels(policy.subject, own, labelled):
            yield f"{policy} selects namespaces by label, and {own.namespace}'s were not read."
    peers = (
        []
        if not without(asked, side.ports)
        else [
            (f"NetworkPolicy {policy.key}", peer)
            for policy in side.isolating
            for rule in policy.rules[direction]
            if common(rule.ports_of(server), asked)
            for peer in rule.peers
        ]
    )
    for policy, each in policies.admin_rules(own, direction):
        peers += [(str(policy), peer) for peer in each.rule.peers]
        if each.unknown and (other.host_network or not other.namespace):
            yield f"{policy} names {' and '.join(each.unknown)}, which are not evaluated."
        for first in side.rulings:
            if (
                first.policy.ref != policy.ref
                and (first.policy.baseline, first.policy.priority)
                == (policy.baseline, policy.priority)
                and first.action != each.action
                and common(first.ports, each.rule.ports_of(server))
                and any(policies.takes(peer, "", other) for peer in each.rule.peers)
            ):
                yield f"{first.policy} and {policy} have one priority, so either may decide."
    for name, peer in peers:
        if _needs_labels(peer, other, labelled):
            yield f"{name} selects namespaces by label, and {other.namespace}'s were not read."
        elif peer.block and not other.ips and _may_hold(peer.block, own):
            yield f"{name} names addresses, and that of {other.key} is not known."


def _needs_labels(peer: Peer, pod: Pod, labelled: Collection[str]) -> bool:
    unread = bool(pod.namespace) and pod.namespace not in labelled
    by_label = bool(label_keys(peer.namespaces or {}) - {NAME_LABEL})
    return unread and by_label and matches(peer.pods, pod.labels)


def _may_hold(block: Block, own: Pod) -> bool:
    return not own.ips or f"IPv{block.network.version}" in map(family_of, own.ips)
