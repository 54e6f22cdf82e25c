"""Whether policies let the ingress controller, or a Gateway's proxy, reach its backends."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from tasks.routing import codes
from tasks.routing.checks import connections
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.callers import Call
from tasks.routing.model.pods import Pod
from tasks.routing.model.services import Service
from tasks.routing.model.wording import listed
from tasks.routing.policies.ports import single
from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import NotChecked

# The names that controllers' own charts give their pods, with a word of their classes.
_CONTROLLERS = {
    "ingress-nginx": "nginx",
    "rke2-ingress-nginx": "nginx",
    "nginx-ingress": "nginx",
    "nginx-ingress-controller": "nginx",
    "traefik": "traefik",
    "rke2-traefik": "traefik",
    "haproxy-ingress": "haproxy",
    "kubernetes-ingress": "haproxy",
    "kong": "kong",
}
_HELPERS = ("default-backend", "admission-webhook")
_GATEWAY_LABELS = (
    "gateway.networking.k8s.io/gateway-name",
    "gateway.envoyproxy.io/owning-gateway-name",
)


class IngressPaths:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory

    def problems(
        self, service: Service, pods: Sequence[Pod], calls: Sequence[Call]
    ) -> Iterator[Finding | NotChecked]:
        policies = self._inventory.policies
        entering = {(c.via, c.port): c for c in calls if c.via and c.sends and c.ports_of(service)}
        if not entering or not (policies.all or policies.admin):
            return
        for call in entering.values():
            port = call.ports_of(service)[0]
            targets = [
                (alike[0], single(port.protocol, number))
                for alike in policies.groups(pod for pod in pods if not pod.host_network)
                if (number := alike[0].ports.number(port.protocol, port.target))
            ]
            clients = self._clients(call)
            # An address that nothing names stands for a controller that was not found.
            asked = [
                connections.connection(self._inventory, client, target, wary=False)
                for client in clients or [Pod("", "", {})]
                for target in targets
            ]
            if not asked or any(each["allowed"] for each in asked):
                continue
            if not clients:
                why = "Policies limit who may connect, and the controller's pods were not found."
                yield NotChecked("routing", service.key, why)
            elif any(each["allowed"] is None for each in asked) or any(
                c.host_network for c in clients
            ):
                why = next(doubt for each in asked for doubt in each["doubts"])
                yield NotChecked("routing", service.key, why)
            else:
                sides = (asked[0][side] for side in ("egress", "ingress"))
                reasons = " ".join(side["reason"] for side in sides if not side["allowed"])
                yield codes.POLICY_BLOCKS_INGRESS.about(
                    service.ref,
                    f"{call.who} sends to it, but its controller ({listed(c.key for c in clients)})"
                    f" may not connect, so requests time out. {reasons}",
                )

    def _clients(self, call: Call) -> list[Pod]:
        """Where several controllers may serve it, any one of them will do."""
        if call.is_route:
            return [pod for name in call.via for pod in self._proxies.get(("gateway", name), ())]
        named = self._inventory.ingress_classes.get(call.via[0], call.via[0])
        words = sorted({word for word in _CONTROLLERS.values() if word in named or not named})
        return [pod for word in words for pod in self._proxies.get(("class", word), ())]

    @cached_property
    def _proxies(self) -> dict[tuple[str, str], list[Pod]]:
        inventory, found = self._inventory, defaultdict(list)
        for pod in inventory.everywhere.all:
            labels = pod.labels
            if (
                pod.template
                and not inventory.of_manifests
                and inventory.knows("Pod", pod.namespace)
            ):
                continue  # its pods say more
            word = _CONTROLLERS.get(labels.get("app.kubernetes.io/name") or labels.get("app") or "")
            if word and labels.get("app.kubernetes.io/component") not in _HELPERS:
                found["class", word].append(pod)
            for name in {labels[key] for key in _GATEWAY_LABELS if key in labels}:
                found["gateway", name].append(pod)
        return found
