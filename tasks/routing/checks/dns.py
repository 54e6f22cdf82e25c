"""Whether policies keep a pod from the cluster's DNS."""

from tasks.routing.inputs.inventory import Inventory
from tasks.routing.pods import ContainerPort, Listening, Pod
from tasks.routing.policies.model import NetworkPolicy, Rule
from tasks.routing.policies.ports import ALL, common, single

_LABELS = {"k8s-app": "kube-dns"}
_USUAL_PORTS = Listening((ContainerPort("dns", "UDP", 53),))
_USUAL_SERVER = Pod("kube-system", "kube-dns", _LABELS, ports=_USUAL_PORTS)

ADVICE = "Allow UDP and TCP port 53 to the DNS pods in kube-system."


class Dns:
    def __init__(self, inventory: Inventory) -> None:
        self._policies = inventory.policies
        service = inventory.services.get(("kube-system", "kube-dns"))
        ports = [port for port in service.declared if port.protocol == "UDP"] if service else []
        self._target = ports[0].target if ports else 53
        found = inventory.pods_in("kube-system").matching(
            service.selector if service else _LABELS.items()
        )
        self._servers = [pods[0] for pods in self._policies.groups(found)] or [_USUAL_SERVER]

    def blockers(self, client: Pod) -> list[NetworkPolicy]:
        """The client's policies, if none of them lets a query out."""
        if client.host_network or not client.cluster_dns:
            return []
        isolating = self._policies.isolating(client, "egress")
        rules = [rule for policy in isolating for rule in policy.rules["egress"]]
        for server in self._servers:
            query = single("UDP", server.ports.number("UDP", self._target) or 53)
            if common(self._policies.side("egress", client, server, server).ports, query):
                return []
            if any(common(r.ports_of(server), query) and _may_lead(r, server) for r in rules):
                return []
        return isolating


def _may_lead(rule: Rule, server: Pod) -> bool:
    """A rule may be meant for a node-local cache, or for DNS pods that were not read."""
    for_dns, unread = rule.numbered != ALL, server is _USUAL_SERVER
    return any(
        for_dns or unread if peer.block else for_dns and unread and peer.namespaces is not None
        for peer in rule.peers
    )
