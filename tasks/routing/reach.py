"""Who may connect to whom: the table of all pairs, and single answers with their reasons."""

from collections.abc import Iterator, Sequence

from tasks.routing.checks import dns
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model import Service
from tasks.routing.pods import Pod
from tasks.routing.policies.model import Direction
from tasks.routing.policies.ports import ALL, Ports, Range, as_json, common, in_words, single, union
from tasks.routing.policies.rules import NAME_LABEL, Side, Verdict, label_keys
from tasks.routing.wording import listed
from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.objects import Object

Target = tuple[Pod, Ports]  # a pod, and the ports of it that are asked about


def allowed_pairs(inventory: Inventory, pods: Sequence[Pod]) -> Iterator[Object]:
    """Each pair of groups is decided once, and rows are made as they are asked for."""
    groups = inventory.policies.groups(pods, by_address=True)
    for clients in groups:
        for servers in groups:
            # The first and the last differ unless the group has one pod, and so no pair.
            if ports := inventory.policies.between(clients[0], servers[-1]).ports:
                shown = as_json(ports)
                yield from (
                    {"from": client.key, "to": server.key, "ports": shown}
                    for client in clients
                    for server in servers
                    if client is not server
                )


def connections(
    inventory: Inventory, client: Pod | None, server: Pod | Service | None, port: str | None
) -> list[Object]:
    """An end that is not given stands for every other pod."""
    pods = [inventory.pods[key] for key in sorted(inventory.pods)]
    if isinstance(server, Service):
        if not (targets := targets_of(inventory, server)):
            raise Refused(f"No pod is behind {server.key}. See `kubetend routing explain`.")
    else:
        targets = [(pod, _asked(pod, port)) for pod in ([server] if server else pods)]
    return [
        connection(inventory, each, target)
        for each in ([client] if client else pods)
        for target in targets
        if (client and server) or each is not target[0]
    ]


def _asked(pod: Pod, port: str | None) -> Ports:
    if port is None:
        return ALL
    declared = [each for each in pod.ports.declared if port in (each.name, str(each.number))]
    if declared:
        return union(r for each in declared for r in single(each.protocol, each.number))
    if not port.isdecimal():
        raise BadInput(f"{pod.key} has no port named {port!r}. Give its number.")
    return single("TCP", int(port))


def targets_of(inventory: Inventory, service: Service) -> list[Target]:
    """Policies see a connection after its Service has been replaced by a pod and targetPort."""
    targets = []
    for pod in inventory.selected(service):
        numbers = ((p.protocol, pod.ports.number(p.protocol, p.target)) for p in service.declared)
        ports = union(each for protocol, n in numbers if n for each in single(protocol, n))
        targets.append((pod, ports if service.declared else ALL))
    if not service.selector:
        targets = [
            (
                inventory.behind(service, endpoint),
                union(
                    Range(port.protocol, number, number)
                    for port in service.declared
                    if (number := each.ports.get((port.name, port.protocol)))
                ),
            )
            for each in inventory.slices_of(service)
            if each.family != "FQDN"
            for endpoint in each.endpoints
        ]
    return targets


def connection(inventory: Inventory, client: Pod, target: Target) -> Object:
    server, asked = target
    verdict = inventory.policies.between(client, server)
    ingress = _side("ingress", verdict.ingress, server, client, asked)
    if verdict.ingress.isolating and _is_node_of(inventory, client, server):
        verdict = verdict._replace(ingress=Side([], []))
        reason = "A pod's own node may always connect to it."
        ingress = {**ingress, "allowed": True, "rules": [], "reason": reason}
    ports = common(verdict.ports, asked)
    return {
        "from": client.key,
        "to": server.key,
        "allowed": bool(ports),
        "ports": as_json(ports),
        "asked": as_json(asked),
        "egress": _side("egress", verdict.egress, client, server, asked),
        "ingress": ingress,
        "doubts": list(_doubts(inventory, client, server, verdict)),
    }


def dns_problem(inventory: Inventory, client: Pod) -> str | None:
    if not (blockers := dns.Dns(inventory).blockers(client)):
        return None
    return (
        f"{client.key} cannot look up names: no egress rule of NetworkPolicy "
        f"{listed(policy.key for policy in blockers)} lets DNS out. {dns.ADVICE}"
    )


def doubts_about_all(inventory: Inventory, pods: Sequence[Pod]) -> Iterator[str]:
    policies = inventory.policies.all
    if policies and (hosted := [pod.key for pod in pods if pod.host_network]):
        yield _host_doubt(listed(hosted))
    peers = [p for each in policies for rs in each.rules.values() for r in rs for p in r.peers]
    if any(peer.block for peer in peers) and any(pod.ips for pod in pods):
        yield _BLOCK_DOUBT


_BLOCK_DOUBT = (
    "An ipBlock is taken to cover the pods whose address it holds. Some CNIs, such as Cilium, "
    "apply it to outside addresses only."
)


def _host_doubt(names: str) -> str:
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
    names = [policy.key for policy in side.isolating]
    if not side.isolating:
        reason = f"No policy limits the {direction} of {own.key}."
        if own == other:
            reason = "A pod may always connect to itself."
    elif deciding:
        reason = " ".join(
            f"NetworkPolicy {rule.policy}, rule {direction}[{rule.position}], allows "
            f"{in_words(as_json(ports))}."
            for rule, ports in deciding
        )
    else:
        lack = f"no {direction} rule names {other.key}"
        if side.admitting:
            rules = listed(f"{r.policy} {direction}[{r.position}]" for r, _ in side.admitting)
            lack = f"the rules for {other.key} ({rules}) open only {in_words(as_json(side.ports))}"
        reason = f"NetworkPolicy {listed(names)} selects {own.key}, and {lack}."
    return {
        "allowed": bool(deciding) or not side.isolating,
        "policies": names,
        "rules": [
            {"policy": rule.policy, "rule": rule.position, "ports": as_json(ports)}
            for rule, ports in deciding
        ],
        "reason": reason,
    }


def _doubts(inventory: Inventory, client: Pod, server: Pod, verdict: Verdict) -> Iterator[str]:
    for pod in (client, server):
        if pod.namespace and not inventory.knows("NetworkPolicy", pod.namespace):
            yield f"No NetworkPolicy of namespace {pod.namespace} was read."
    if not (verdict.egress.isolating or verdict.ingress.isolating):
        return
    if hosted := [pod.key for pod in (client, server) if pod.host_network]:
        yield _host_doubt(listed(hosted))
    if not client.namespace:
        yield "A node port or load balancer may replace the client's address before policies apply."
    sides: dict[Direction, tuple[Side, Pod]] = {
        "egress": (verdict.egress, server),
        "ingress": (verdict.ingress, client),
    }
    for direction, (side, other) in sides.items():
        if not other.namespace:
            continue
        peers = [p for each in side.isolating for r in each.rules[direction] for p in r.peers]
        if any(peer.block and peer.block.holds(other) for peer in peers):
            yield _BLOCK_DOUBT
        keys = {key for peer in peers for key in label_keys(peer.namespaces or {})}
        if keys - {NAME_LABEL} and other.namespace not in inventory.namespaces:
            yield f"A rule selects namespaces by label, and {other.namespace}'s were not read."
