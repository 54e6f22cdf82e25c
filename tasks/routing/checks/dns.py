"""Whether policies keep a pod from the cluster's DNS, on its own side or on the server's."""

from collections.abc import Iterator
from typing import NamedTuple

from tasks.routing import codes
from tasks.routing.checks.connections import doubts_of
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.pods import ContainerPort, Listening, Pod
from tasks.routing.model.services import family_of
from tasks.routing.model.wording import listed
from tasks.routing.policies.admin import AdminPolicy
from tasks.routing.policies.model import Direction, NetworkPolicy, Peer
from tasks.routing.policies.ports import ALL, Ports, common, single
from tasks.routing.policies.rules import Side
from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import NotChecked

_HOME = "kube-system"
_LABELS = {"k8s-app": "kube-dns"}
_USUAL_PORTS = Listening((ContainerPort("dns", "UDP", 53),))
_USUAL_SERVER = Pod(_HOME, "kube-dns", _LABELS, ports=_USUAL_PORTS)
_CACHE_ADDRESS = "169.254.20.10"
_CAUSES = {
    "egress": "limits the egress of {}, and no rule lets DNS out",
    "ingress": "does not let {} reach the DNS pods",
    "cache": "limits the egress of {}, and no ipBlock lets DNS out to NodeLocal DNS, which runs on "
    "the host's network, where no selector finds it",
}
_ACTIONS = {
    "ingress": "Admit every pod to UDP and TCP port 53 of the DNS pods.",
    "cache": "Allow UDP and TCP port 53 to the addresses of the cache and of the kube-dns Service.",
}


class Obstacle(NamedTuple):
    policy: NetworkPolicy | AdminPolicy
    cause: str  # a key of _CAUSES
    doubt: str  # why the query may pass all the same

    def in_words(self, clients: str) -> str:
        ref = self.policy.ref
        return f"{ref.kind} {ref.path} {_CAUSES[self.cause].format(clients)}"


class Dns:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory, self._policies = inventory, inventory.policies
        service = inventory.services.get((_HOME, "kube-dns"))
        ports = [port for port in service.declared if port.protocol == "UDP"] if service else []
        self._target = ports[0].target if ports else 53
        self._addresses = service.addresses if service else ()
        pods = inventory.pods_in(_HOME)
        found = [*pods.matching(service.selector if service else _LABELS.items())]
        caches = [pod for pod in pods.matching([("k8s-app", "node-local-dns")]) if pod.live]
        self._has_cache = any(pod.host_network for pod in caches)
        found += [pod for pod in caches if not pod.host_network]  # Cilium redirects to these
        alike = self._policies.groups((pod for pod in found if pod.live), by_address=True)
        self._servers = [each[0] for each in alike] or [_USUAL_SERVER]

    def obstacles(self, client: Pod) -> list[Obstacle]:
        """None, if a query gets through to some server."""
        if client.host_network or not client.cluster_dns or not client.namespace:
            return []
        found = (
            [self._to_cache(client)]
            if self._has_cache
            else [self._to(client, s) for s in self._servers]
        )
        return found[0] if all(found) else []

    def _to_cache(self, client: Pod) -> list[Obstacle]:
        """The cache answers on its own address, and on the Service's."""
        query, sides = single("UDP", 53), []
        for address in (_CACHE_ADDRESS, *self._addresses):
            cache = Pod("", address, {}, (address,), _USUAL_PORTS)
            sides.append(self._policies.side("egress", client, cache, cache))
        unsure = any(
            peer.block and (peer.block.network.is_link_local or not self._addresses)
            for peer, _ in self._peers(client, cache, query)
        )
        if unsure or any(common(side.ports, query) for side in sides):
            return []
        return [self._obstacle("egress", sides[0], client, cache, query)._replace(cause="cache")]

    def _to(self, client: Pod, server: Pod) -> list[Obstacle]:
        query = single("UDP", server.ports.number("UDP", self._target) or 53)
        egress, ingress = self._policies.between(client, server)
        found = []
        if not common(egress.ports, query) and (
            _denier(egress, query)
            or not any(
                self._may_lead(*each, client, server) for each in self._peers(client, server, query)
            )
        ):
            found.append(self._obstacle("egress", egress, client, server, query))
        if not (common(ingress.ports, query) or server is _USUAL_SERVER or server.host_network):
            found.append(self._obstacle("ingress", ingress, server, client, query))
        return found

    def _peers(self, client: Pod, server: Pod, query: Ports) -> Iterator[tuple[Peer, bool]]:
        """Those that the client may send a query, each with whether its rule names the port."""
        for policy in self._policies.isolating(client, "egress"):
            for rule in policy.rules["egress"]:
                if common(rule.ports_of(server), query):
                    yield from ((peer, rule.numbered != ALL) for peer in rule.peers)

    def _may_lead(self, peer: Peer, for_dns: bool, client: Pod, server: Pod) -> bool:
        """A rule may be meant for a cache, or for DNS pods, that were not read."""
        if not (block := peer.block):
            return for_dns and server is _USUAL_SERVER and peer.namespaces is not None
        families = {family_of(ip) for ip in server.ips or client.ips}
        if block.network.is_link_local:
            return True
        if families and f"IPv{block.network.version}" not in families:
            return False
        # Some CNIs see the Service's address, and not the pod's.
        return not server.ips or block.holds(server._replace(ips=self._addresses))

    def _obstacle(
        self, direction: Direction, side: Side, own: Pod, other: Pod, query: Ports
    ) -> Obstacle:
        policy = _denier(side, query) or max(side.isolating, key=lambda p: len(p.rules[direction]))
        doubts = doubts_of(self._inventory, direction, side, own, other, query)
        return Obstacle(policy, direction, next(iter(doubts), ""))

    def problems(self, namespace: str | None) -> Iterator[Finding | NotChecked]:
        inventory, policies = self._inventory, self._policies
        if not (policies.all or policies.admin):
            return
        clients = (
            pod
            for pod in inventory.pods.values()
            if namespace in (None, pod.namespace) and pod.live and pod.cluster_dns
        )
        cut_off: dict[object, tuple[Obstacle, bool, list[Pod]]] = {}
        for pods in policies.groups(clients):
            for obstacle in self.obstacles(pods[0]):
                rules = [
                    r for p in policies.isolating(pods[0], "egress") for r in p.rules["egress"]
                ]
                calls = any(not r.peers or not all(peer.block for peer in r.peers) for r in rules)
                own = obstacle.cause != "ingress" and isinstance(obstacle.policy, NetworkPolicy)
                for pod in pods:
                    # A server that may call no pod has probably been sealed on purpose.
                    sealed = own and not calls and pod.key in inventory.served
                    key = obstacle.policy.ref, obstacle.cause, bool(obstacle.doubt), sealed
                    cut_off.setdefault(key, (obstacle, sealed, []))[2].append(pod)
        yield from (_reported(*each) for each in cut_off.values())


def _denier(side: Side, query: Ports) -> AdminPolicy | None:
    return next(
        (r.policy for r in side.rulings if r.action == "Deny" and common(r.ports, query)), None
    )


def _reported(obstacle: Obstacle, sealed: bool, pods: list[Pod]) -> Finding | NotChecked:
    policy, ref = obstacle.policy, obstacle.policy.ref
    names = listed(pod.name if pod.namespace == ref.namespace else pod.key for pod in pods)
    if obstacle.doubt:
        return NotChecked("routing", f"DNS for {names}", obstacle.doubt)
    code = codes.POLICY_SEALS if sealed else codes.POLICY_BLOCKS_DNS
    silenced = codes.is_silenced(code.name, policy.silence)
    return code.about(
        ref,
        f"{obstacle.in_words(names)}, so no Service's name resolves there.",
        _ACTIONS.get(obstacle.cause, ""),
        affects=tuple(sorted({pod.namespace for pod in pods} - {ref.namespace})),
        details={"nodes": [], "policy": ref.path, "silenced": silenced},
    )
