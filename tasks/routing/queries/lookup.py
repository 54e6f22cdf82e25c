"""Finds the Services, pods and nodes that someone named, or says what they may have meant."""

import re
from dataclasses import replace
from typing import NamedTuple

from tasks.routing.inputs.inventory import Inventory
from tasks.routing.inputs.kinds import WORKLOAD_KINDS
from tasks.routing.model.pods import Pod
from tasks.routing.model.profiles import Mode
from tasks.routing.model.services import Node, Service, parse_ip
from tasks.routing.model.wording import listed
from tasks.routing.proxy.nodes import Nodes
from tasks.runtime.errors import BadInput
from tasks.runtime.values.text import did_you_mean

_MOST_CHOICES = 10
_KINDS = {
    "svc": "Service",
    "service": "Service",
    "services": "Service",
    "pod": "Pod",
    "pods": "Pod",
    **{
        name: kind
        for kind in WORKLOAD_KINDS
        for name in (kind.lower(), f"{kind.lower()}s", f"{kind.lower()}.apps")
    },
    "deploy": "Deployment",
    "sts": "StatefulSet",
    "ds": "DaemonSet",
}
_WITH_PORT = re.compile(r"(\[.*\]|[^:]*):([^:]+)")


class Reference(NamedTuple):
    kind: str | None
    namespace: str | None
    name: str  # or an IP address
    port: str | None

    @property
    def is_address(self) -> bool:
        return parse_ip(self.name) is not None


def nodes(inventory: Inventory, minor: int | None, mode: Mode, only: str | None = None) -> Nodes:
    """Without Nodes, those that the endpoints name stand in, and one more for all others."""
    known, assumed = inventory.nodes, not inventory.nodes
    if assumed:
        slices = (each for s in inventory.services.values() for each in inventory.slices_of(s))
        known = {e.node: Node(e.node, e.zone) for each in slices for e in each.endpoints if e.node}
        other = only or ("any other node" if known else "any node")
        known.setdefault(other, Node(other))
        known = {name: n._replace(kubelet=inventory.server_version) for name, n in known.items()}
    if only is not None:
        check_known("node", only, set(known))
    return Nodes([known[only]] if only else known.values(), minor, mode, assumed=assumed)


def check_known(noun: str, name: str, known: set[str]) -> None:
    if name not in known:
        raise BadInput(f"There is no {noun} {name!r}. {_suggest(name, known)}")


def services_in(inventory: Inventory, namespace: str | None, *, of_files: bool) -> list[Service]:
    if not (services := inventory.in_namespace(namespace)) and namespace and of_files:
        advice = _suggest(namespace, {known for known, _ in inventory.services})
        raise BadInput(f"The dump has no Service in namespace {namespace!r}. {advice}")
    return services


def pods_in(inventory: Inventory, namespace: str | None) -> list[Pod]:
    if namespace and inventory.pods:
        check_known("Pod in namespace", namespace, {known for known, _ in inventory.pods})
    return [inventory.pods[key] for key in sorted(inventory.pods) if namespace in (None, key[0])]


def parse_reference(text: str, flag: str | None, *, strict: bool = True) -> Reference:
    """`flag` is the namespace of a bare name. If `strict`, the text may not name another."""
    match = _WITH_PORT.fullmatch(text)
    rest, port = (str(match[1]), match[2]) if match else (text, None)
    if ip := parse_ip(rest.strip("[]")):
        return Reference(None, flag if strict else None, str(ip), port)
    *prefixes, name = rest.split("/")
    kind = _KINDS[prefixes.pop(0)] if prefixes and prefixes[0] in _KINDS else None
    if not kind and prefixes[1:] and prefixes[-1] in _KINDS:  # as answers name a template
        kind = _KINDS[prefixes.pop()]
    namespace = "/".join(prefixes)
    if not namespace and kind in (None, "Service"):
        name, namespace = [*name.split("."), ""][:2]
    if strict and namespace and flag and namespace != flag:
        raise BadInput(f"{text!r} is in namespace {namespace}, but -n says {flag}. Give only one.")
    return Reference(kind, namespace or flag, name, port)


def _services(inventory: Inventory, wanted: Reference) -> list[Service]:
    candidates = inventory.in_namespace(wanted.namespace)
    found = [each for each in candidates if wanted.name in (each.name, *each.addresses)]
    # Services may share an external address, each with ports of its own.
    with_port = [each for each in found if wanted.is_address and narrowed(each, wanted).declared]
    return with_port or found


def _pods(inventory: Inventory, wanted: Reference) -> list[Pod]:
    return [
        pod
        for pod in inventory.pods.values()
        if wanted.namespace in (None, pod.namespace)
        if pod.name == wanted.name or (wanted.name in pod.ips and pod.live and not pod.host_network)
    ]


def service(inventory: Inventory, wanted: Reference) -> Service:
    found = _services(inventory, wanted)
    names = {each.name for each in inventory.in_namespace(wanted.namespace)}
    _check_one("Service", wanted, [each.key for each in found], names)
    if wanted.port and found[0].declared and not narrowed(found[0], wanted).declared:
        ports = listed((str(port.number) for port in found[0].declared), _MOST_CHOICES)
        raise BadInput(f"Service {found[0].key} has no port {wanted.port!r}. Use {ports}.")
    return found[0]


def narrowed(found: Service, wanted: Reference) -> Service:
    """The Service with only the port that was asked for, if one was."""
    return replace(
        found,
        ports=tuple(p for p in found.ports if wanted.port in (None, p.name, str(p.number))),
        declared=tuple(p for p in found.declared if wanted.port in (None, p.name, str(p.number))),
    )


def pod(inventory: Inventory, wanted: Reference) -> Pod:
    """An address that no pod has is taken to be outside the cluster."""
    if wanted.kind in WORKLOAD_KINDS:
        return _pod_of_workload(inventory, wanted)
    if not (found := _pods(inventory, wanted)) and wanted.is_address:
        return Pod("", wanted.name, {}, (wanted.name,))
    names = {name for namespace, name in inventory.pods if wanted.namespace in (None, namespace)}
    _check_one("Pod", wanted, [each.key for each in found], names)
    return found[0]


def _pod_of_workload(inventory: Inventory, wanted: Reference) -> Pod:
    """One that runs, a ready one if possible; or else its template."""
    alike = [
        each
        for (namespace, _), each in inventory.workloads.items()
        if each.kind == wanted.kind and wanted.namespace in (None, namespace)
    ]
    found = [each.template for each in alike if each.name == wanted.name]
    _check_one(
        str(wanted.kind), wanted, [each.key for each in found], {each.name for each in alike}
    )
    own = (
        pod
        for pod in inventory.pods_in(found[0].namespace).matching(found[0].labels.items())
        if pod.live and pod.name.startswith(f"{wanted.name}-")
    )
    return min(own, key=lambda pod: (not pod.ready, len(pod.labels), pod.name), default=found[0])


def pod_or_service(inventory: Inventory, wanted: Reference) -> Pod | Service:
    is_service = wanted.kind in (None, "Service") and bool(_services(inventory, wanted))
    if is_service and not wanted.kind and _pods(inventory, wanted):
        raise BadInput(f"{wanted.name!r} is both a Pod and a Service. Put pod/ or svc/ before it.")
    if is_service or wanted.kind == "Service":
        return narrowed(service(inventory, wanted), wanted)
    return pod(inventory, wanted)


def _check_one(kind: str, wanted: Reference, keys: list[str], names: set[str]) -> None:
    if len(keys) > 1 and wanted.is_address:
        raise BadInput(f"{listed(keys)} share the address {wanted.name}. Name one of them.")
    if len(keys) > 1:
        where = listed(key.partition("/")[0] for key in keys)
        raise BadInput(f"There is a {kind} {wanted.name!r} in {where}. Choose one with -n.")
    if not keys:
        where = f"namespace {wanted.namespace}" if wanted.namespace else "any namespace"
        advice = (
            _suggest(wanted.name, names) if names else "Check -n, and that such objects were read."
        )
        raise BadInput(f"There is no {kind} {wanted.name!r} in {where}. {advice}")


def _suggest(word: str, known: set[str]) -> str:
    advice = did_you_mean(word, known)
    if advice.startswith("Choose") and len(known) > _MOST_CHOICES:
        return f"Choose from {listed(sorted(known), _MOST_CHOICES)}."
    return advice
