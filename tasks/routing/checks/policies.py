"""Findings about NetworkPolicies that shut a Service's port, or a client's DNS."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from tasks.routing import codes
from tasks.routing.checks import dns
from tasks.routing.codes import Problem
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model import Service, ServicePort
from tasks.routing.pods import Pod
from tasks.routing.policies.model import NetworkPolicy, Peer, Rule
from tasks.routing.policies.ports import Ports, common, single
from tasks.routing.policies.rules import required_label
from tasks.routing.wording import listed
from tasks.runtime.selectors import matches


class PolicyChecks:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._policies = inventory.policies
        self._doubt = ""
        if inventory.other_policies:
            self._doubt = f" Policies of {listed(sorted(inventory.other_policies))} may allow it."
        # Egress rules that name their servers, under a label that those must have.
        self._egress: dict[Hashable, list[tuple[NetworkPolicy, Rule, Peer]]] = defaultdict(list)
        for policy in self._policies.all:
            for rule in policy.rules.get("egress", ()):
                for peer in rule.peers:
                    if label := required_label(peer.pods):
                        self._egress[label].append((policy, rule, peer))

    def problems(self, service: Service, pods: Sequence[Pod]) -> Iterator[Problem]:
        if not self._policies.all:
            return
        groups = self._policies.groups(pod for pod in pods if not pod.host_network)
        found = [list(self._port(port, groups, len(pods))) for port in service.declared]
        # A headless Service often lists ports that only name what its pods might offer.
        if not service.headless or all(found):
            yield from (Problem(c, text + self._doubt) for each in found for c, text in each)

    def _port(self, port: ServicePort, groups: list[list[Pod]], total: int) -> Iterator[Problem]:
        shut: dict[tuple[str, int, str], list[str]] = defaultdict(list)
        for pods in groups:
            pod = pods[0]
            if not (number := pod.ports.number(port.protocol, port.target)):
                continue
            wanted, mistaken = single(port.protocol, number), single(port.protocol, port.number)
            side = self._policies.side("ingress", pod, None, pod)
            if not common(side.ports, wanted):
                instead = [rule for rule, ports in side.admitting if common(ports, mistaken)]
                rules = listed(f"{rule.policy}, rule ingress[{rule.position}]," for rule in instead)
                names = listed(policy.key for policy in side.isolating)
                shut[names, number, rules] += [each.name for each in pods]
            if number != port.number:
                for rule in self._mistaken_clients(pod, wanted, mistaken):
                    yield _wrong_port(f"{rule.policy}, rule egress[{rule.position}],", port, number)
        for (names, number, rules), affected in shut.items():
            if rules:
                yield _wrong_port(rules, port, number)
                continue
            which = "every pod" if len(affected) == total else f"{len(affected)} of {total} pods"
            yield Problem(
                codes.POLICY_BLOCKS_PORT,
                f"NetworkPolicy {names} selects {which} of the Service ({listed(affected)}) and "
                f"admits nobody to port {number}/{port.protocol}. Add an ingress rule for it.",
            )

    def _mistaken_clients(self, server: Pod, wanted: Ports, mistaken: Ports) -> Iterator[Rule]:
        for label in server.labels.items():
            for policy, rule, peer in self._egress.get(label, ()):
                if not common(rule.numbered, mistaken) or common(rule.numbered, wanted):
                    continue
                if self._policies.takes(peer, policy.namespace, server) and any(
                    not common(self._policies.side("egress", pod, server, server).ports, wanted)
                    for pod in self._inventory.pods_in(policy.namespace).running_workloads
                    if matches(policy.selector, pod.labels)
                ):
                    yield rule

    def without_dns(self, namespace: str | None) -> Iterator[tuple[NetworkPolicy, Problem]]:
        isolated = {each.namespace for each in self._policies.all if "egress" in each.rules}
        clients = (
            pod
            for pod in self._inventory.pods.values()
            if pod.namespace in isolated and namespace in (None, pod.namespace)
            if pod.live and pod.cluster_dns
        )
        resolver = dns.Dns(self._inventory)
        cut_off: dict[tuple[str, bool], tuple[NetworkPolicy, list[str]]] = {}
        for pods in self._policies.groups(clients):
            if not (blockers := resolver.blockers(pods[0])):
                continue
            rules = [rule for policy in blockers for rule in policy.rules["egress"]]
            calls = any(not r.peers or not all(peer.block for peer in r.peers) for r in rules)
            policy = max(blockers, key=lambda each: len(each.rules["egress"]))
            for pod in pods:
                # A server that may call no pod has probably been sealed on purpose.
                sealed = not calls and pod.key in self._inventory.served
                cut_off.setdefault((policy.key, sealed), (policy, []))[1].append(pod.name)
        for (_, sealed), (policy, names) in cut_off.items():
            message = (
                f"NetworkPolicy {policy.key} limits the egress of {listed(names)}, and no rule "
                f"lets DNS out, so no Service's name resolves there. {dns.ADVICE}{self._doubt}"
            )
            yield (
                policy,
                Problem(codes.POLICY_SEALS if sealed else codes.POLICY_BLOCKS_DNS, message),
            )


def _wrong_port(rules: str, port: ServicePort, number: int) -> Problem:
    return Problem(
        codes.POLICY_WRONG_PORT,
        f"NetworkPolicy {rules} opens the Service's port {port.number}, but policies see the "
        f"pod's port, {number}/{port.protocol}, which stays shut. Open {number} instead.",
    )
