"""Findings about NetworkPolicies that shut a Service's port, or misname a peer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from tasks.routing import codes
from tasks.routing.checks.near_misses import NearMisses
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.pods import Pod
from tasks.routing.model.services import Service, ServicePort
from tasks.routing.model.wording import listed
from tasks.routing.policies.index import SelectorIndex, only
from tasks.routing.policies.model import Rule
from tasks.routing.policies.ports import ALL, Ports, common, single
from tasks.routing.policies.rules import label_keys
from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import NotChecked


class PolicyChecks:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._policies = inventory.policies
        # Egress rules that name their servers, and might name the wrong port.
        self._egress = SelectorIndex(
            (
                only(policy.namespace) if peer.namespaces is None else peer.namespaces,
                peer.pods,
                (policy, rule, peer),
            )
            for policy in self._policies.all
            for rule in policy.rules.get("egress", ())
            for peer in rule.peers
            if label_keys(peer.pods) and rule.numbered not in ((), ALL)
        )

    def problems(self, service: Service, pods: Sequence[Pod]) -> Iterator[Finding | NotChecked]:
        if not self._policies.all:
            return
        groups = self._policies.groups(pod for pod in pods if not pod.host_network)
        found = [list(self._port(service, port, groups, len(pods))) for port in service.declared]
        # A headless Service often lists ports that only name what its pods might offer.
        if not any(found) or (service.headless and not all(found)):
            return
        others = (
            name for each in groups for name in self._policies.unevaluated(each[0], "ingress")
        )
        doubts = [
            f"{name} may open what NetworkPolicies shut, and is not evaluated." for name in others
        ]
        if doubts := [*doubts, *self._inventory.skipped_policies(service.namespace)]:
            yield NotChecked("routing", service.key, doubts[0])
        else:
            yield from (finding for each in found for finding in each)

    def _port(
        self, service: Service, port: ServicePort, groups: list[list[Pod]], total: int
    ) -> Iterator[Finding]:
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
                    yield _wrong_port(
                        service, f"{rule.policy}, rule egress[{rule.position}],", port, number
                    )
        for (names, number, rules), affected in shut.items():
            if rules:
                yield _wrong_port(service, rules, port, number)
                continue
            which = "every pod" if len(affected) == total else f"{len(affected)} of {total} pods"
            yield codes.POLICY_BLOCKS_PORT.about(
                service.ref,
                f"NetworkPolicy {names} selects {which} of the Service ({listed(affected)}) and "
                f"admits nobody to port {number}/{port.protocol}.",
            )

    def _mistaken_clients(self, server: Pod, wanted: Ports, mistaken: Ports) -> Iterator[Rule]:
        policies = self._policies
        for policy, rule, peer in self._egress.candidates(
            policies.labels_of(server.namespace), server.labels
        ):
            if not common(rule.numbered, mistaken) or common(rule.numbered, wanted):
                continue
            if policies.takes(peer, policy.namespace, server) and any(
                not common(policies.side("egress", pod, server, server).ports, wanted)
                for pod in self._clients.get(policy.key, ())
            ):
                yield rule

    @cached_property
    def _clients(self) -> dict[str, list[Pod]]:
        """The workloads whose egress each policy limits."""
        found = defaultdict(list)
        for pods in self._policies.groups(self._inventory.everywhere.all):
            for policy in self._policies.isolating(pods[0], "egress"):
                found[policy.key].append(pods[0])
        return found


def misspelt_peers(inventory: Inventory, near: NearMisses) -> Iterator[Finding]:
    """A peer that matches nothing is usual, as for clients yet to come. A misspelt one is not."""
    code = codes.POLICY_PEER_MISSPELT
    for policy in inventory.policies.all:
        slips = [
            f"A peer of rule {direction}[{rule.position}] matches no pod. It seems to mean {slip}."
            for direction, rules in policy.rules.items()
            for rule in rules
            for peer in rule.peers
            if peer.namespaces is None and (labels := peer.pods.get("matchLabels"))
            if (slip := near.misspelling(policy.namespace, set(labels.items())))
        ]
        if slips and inventory.knows("Pod", policy.namespace):
            silenced = codes.is_silenced(code.name, policy.silence)
            details = {"nodes": [], "policy": policy.key, "silenced": silenced}
            yield code.about(policy.ref, " ".join(slips), details=details)


def _wrong_port(service: Service, rules: str, port: ServicePort, number: int) -> Finding:
    return codes.POLICY_WRONG_PORT.about(
        service.ref,
        f"NetworkPolicy {rules} opens the Service's port {port.number}, but policies see the "
        f"pod's port, {number}/{port.protocol}, which stays shut.",
        f"Open {number} instead.",
    )
