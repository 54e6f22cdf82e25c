"""Who may connect to whom: the table of all pairs, and single answers with their reasons."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tasks.routing.checks.connections import (
    BLOCK_DOUBT,
    Target,
    connection,
    host_doubt,
    judged,
    unseen_kinds,
)
from tasks.routing.checks.dns import Dns
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.pods import Pod
from tasks.routing.model.services import Service
from tasks.routing.model.wording import listed
from tasks.routing.policies.ports import ALL, Ports, Range, as_json, single, union
from tasks.routing.policies.rules import in_family
from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.values.objects import Object


def allowed_pairs(inventory: Inventory, pods: Sequence[Pod]) -> Iterator[Object]:
    """Each pair of groups is decided once, and rows are made as they are asked for."""
    groups = inventory.policies.groups(pods, by_address=True)
    for clients in groups:
        for servers in groups:
            # The first and the last differ unless the group has one pod, and so no pair.
            verdict, doubts = judged(inventory, clients[0], servers[-1])
            if verdict.ports:
                shown: Object = {"ports": as_json(verdict.ports)}
                shown |= {"allowed": None, "doubts": doubts} if doubts else {}
                yield from (
                    {"from": client.key, "to": server.key, **shown}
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
        if not (targets := targets_of(inventory, server, port)):
            raise Refused(f"No pod is behind {server.key}. See `kubetend routing explain`.")
    else:
        targets = [(pod, _asked(pod, port)) for pod in ([server] if server else pods)]
    return [
        connection(inventory, each, target)
        for each in ([client] if client else pods)
        for target in targets
        if (client and server) or each.key != target[0].key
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


def targets_of(inventory: Inventory, service: Service, port: str | None = None) -> list[Target]:
    """Policies see a connection after its Service has been replaced by a pod and targetPort."""
    if service.external_name:
        return _through_alias(inventory, service, port)
    targets, families = [], {each.family for each in service.ports} or {"IPv4", "IPv6"}
    for pod in inventory.selected(service):
        numbers = ((p.protocol, pod.ports.number(p.protocol, p.target)) for p in service.declared)
        ports = union(each for protocol, n in numbers if n for each in single(protocol, n))
        targets.append(
            (in_family(pod, families) if pod.ips[1:] else pod, ports if service.declared else ALL)
        )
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


def _through_alias(inventory: Inventory, alias: Service, port: str | None) -> list[Target]:
    """DNS changes only the name, so the client keeps its port's number."""
    *_, last = inventory.aliases(alias)
    numbers = {each.number for each in alias.declared} if port else set()
    numbers |= {int(port)} if port and port.isdecimal() else set()
    if last.alias_of:  # it dangles
        return []
    if last.external_name:
        asked = union(Range("TCP", number, number) for number in numbers)
        return [(Pod("", last.external_name, {}), asked or ALL)]
    declared = tuple(each for each in last.declared if not numbers or each.number in numbers)
    if last.declared and not declared:
        raise BadInput(f"{alias.key} leads to {last.key}, which has no port {port}.")
    return targets_of(inventory, replace(last, declared=declared))


def dns_problem(inventory: Inventory, client: Pod) -> str | None:
    if not (obstacles := Dns(inventory).obstacles(client)):
        return None
    causes = " ".join(f"{each.in_words(client.key)}. {each.doubt}".rstrip() for each in obstacles)
    verb = "may not" if all(each.doubt for each in obstacles) else "cannot"
    return f"{client.key} {verb} look up names: {causes}"


def doubts_about_all(inventory: Inventory, pods: Sequence[Pod]) -> Iterator[str]:
    if inventory.policies.all and (hosted := [pod.key for pod in pods if pod.host_network]):
        yield host_doubt(listed(hosted))
    if inventory.policies.blocks and any(pod.ips for pod in pods):
        yield BLOCK_DOUBT
    homes = sorted({pod.namespace for pod in pods})
    yield from dict.fromkeys(each for home in homes for each in inventory.unread_policies(home))
    yield from unseen_kinds(inventory)
