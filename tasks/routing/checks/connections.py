"""One connection: whether policies allow it, which rules decide, and what is in doubt."""

from collections.abc import Iterator

from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.pods import Pod
from tasks.routing.model.wording import listed
from tasks.routing.policies import doubts
from tasks.routing.policies.model import Direction
from tasks.routing.policies.ports import ALL, Ports, as_json, common, in_words, union, without
from tasks.routing.policies.rules import Side, Verdict
from tasks.runtime.values.objects import Object

Target = tuple[Pod, Ports]  # a pod, and the ports of it that are asked about

_VERBS = {"Allow": "allows", "Deny": "denies", "Pass": "passes on"}


def connection(inventory: Inventory, client: Pod, target: Target, *, wary: bool = True) -> Object:
    """`allowed` is None where something that was not evaluated could overturn it.

    If `wary`, so could a kind of policy that was not read, though none may exist.
    """
    server, asked = target
    verdict = inventory.policies.between(client, server)
    sides = {
        direction: _side(direction, side, own, other, asked)
        for direction, side, own, other in _ends(verdict, client, server)
    }
    unsure = []
    for direction, side, own, other in () if client == server else _ends(verdict, client, server):
        unread = inventory.unread_policies(own.namespace) if wary and own.namespace else ()
        if found := [*doubts_of(inventory, direction, side, own, other, asked), *unread]:
            sides[direction]["allowed"] = None
            unsure += found
    if _is_node_of(inventory, client, server) and verdict.ingress.isolating:
        verdict = verdict._replace(ingress=Side())
        reason = "A pod's own node may always connect to it."
        sides["ingress"] |= {"allowed": True, "rules": [], "reason": reason}
    ports, answers = common(verdict.ports, asked), [side["allowed"] for side in sides.values()]
    return {
        "from": client.key,
        "to": server.key,
        "allowed": None if None in answers and False not in answers else bool(ports),
        "ports": as_json(ports),
        "asked": as_json(asked),
        "egress": sides["egress"],
        "ingress": sides["ingress"],
        "doubts": [*dict.fromkeys([*unsure, *_caveats(inventory, client, server, verdict)])],
    }


def judged(inventory: Inventory, client: Pod, server: Pod) -> tuple[Verdict, list[str]]:
    """With only the doubts that are particular to these two."""
    policies, labelled = inventory.policies, inventory.namespaces
    verdict = policies.between(client, server)
    found = (
        doubts.of_side(policies, labelled, *end, ALL) for end in _ends(verdict, client, server)
    )
    return verdict, [*dict.fromkeys(doubt for each in found for doubt in each)]


def doubts_of(
    inventory: Inventory, direction: Direction, side: Side, own: Pod, other: Pod, asked: Ports
) -> list[str]:
    if not own.namespace:
        return []
    found = doubts.of_side(
        inventory.policies, inventory.namespaces, direction, side, own, other, asked
    )
    return [*found, *inventory.skipped_policies(own.namespace)]


def _ends(verdict: Verdict, client: Pod, server: Pod) -> list[tuple[Direction, Side, Pod, Pod]]:
    return [
        ("egress", verdict.egress, client, server),
        ("ingress", verdict.ingress, server, client),
    ]


def unseen_kinds(inventory: Inventory) -> Iterator[str]:
    if inventory.of_files and not (inventory.policies.admin or inventory.policies.of_cnis):
        yield (
            "The files hold no admin, Cilium, Calico or Antrea policy, and cannot show that the "
            "cluster has none."
        )


def _caveats(inventory: Inventory, client: Pod, server: Pod, verdict: Verdict) -> Iterator[str]:
    """Where CNIs differ, or files may be incomplete. These leave the answer as it is."""
    for pod in (client, server):
        if pod.namespace and not inventory.knows("NetworkPolicy", pod.namespace):
            yield f"No NetworkPolicy of namespace {pod.namespace} was read."
    if verdict.egress.isolating or verdict.ingress.isolating:
        if hosted := [pod.key for pod in (client, server) if pod.host_network]:
            yield host_doubt(listed(hosted))
        if not client.namespace:
            yield "A node port or load balancer may replace the client's address on the way."
    for direction, side, _, other in _ends(verdict, client, server):
        peers = [p for each in side.isolating for r in each.rules[direction] for p in r.peers]
        if other.namespace and any(peer.block and peer.block.holds(other) for peer in peers):
            yield BLOCK_DOUBT
    yield from unseen_kinds(inventory)


BLOCK_DOUBT = (
    "An ipBlock is taken to cover the pods whose address it holds. Some CNIs, such as Cilium, "
    "apply it to outside addresses only."
)


def host_doubt(names: str) -> str:
    return (
        f"Host networking ({names}) puts this in doubt: most CNIs apply no policy to such a pod, "
        "and see its traffic as its node's."
    )


def _is_node_of(inventory: Inventory, client: Pod, server: Pod) -> bool:
    if client.host_network:
        return bool(client.node) and client.node == server.node
    node = inventory.nodes.get(server.node)
    return node is not None and not client.namespace and client.name in node.addresses


def _side(direction: Direction, side: Side, own: Pod, other: Pod, asked: Ports) -> Object:
    deciding = [(rule, found) for rule, ports in side.admitting if (found := common(ports, asked))]
    rulings = [r._replace(ports=found) for r in side.rulings if (found := common(r.ports, asked))]
    names = [policy.key for policy in side.isolating]
    reasons = [
        f"{r.policy}, rule {direction}[{r.rule.position}], {_VERBS[r.action]} "
        f"{in_words(as_json(r.ports))}."
        for r in rulings
    ]
    reasons += [
        f"NetworkPolicy {rule.policy}, rule {direction}[{rule.position}], allows "
        f"{in_words(as_json(ports))}."
        for rule, ports in deciding
    ]
    settled = union(each for r in rulings if r.action != "Pass" for each in r.ports)
    if own == other:
        reasons = ["A pod may always connect to itself."]
    elif not (side.isolating or rulings):
        reasons = [f"No policy limits the {direction} of {own.key}."]
    elif side.isolating and not deciding and (without(asked, settled) or not asked):
        lack = f"no {direction} rule names {other.key}"
        if side.admitting:
            rules = listed(f"{r.policy} {direction}[{r.position}]" for r, _ in side.admitting)
            lack = f"the rules for {other.key} ({rules}) open only {in_words(as_json(side.ports))}"
        reasons.append(f"NetworkPolicy {listed(names)} selects {own.key}, and {lack}.")
    return {
        "allowed": bool(common(side.ports, asked)),
        "policies": [*dict.fromkeys(r.rule.policy for r in rulings), *names],
        "rules": [
            {"policy": rule.policy, "rule": rule.position, "ports": as_json(ports)}
            for rule, ports in [
                *((r.rule, r.ports) for r in rulings if r.action == "Allow"),
                *deciding,
            ]
        ],
        "reason": " ".join(reasons),
    }
