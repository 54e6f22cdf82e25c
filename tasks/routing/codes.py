"""What the audit can find. A code keeps its meaning and its severity."""

import re
from typing import NamedTuple

from tasks.runtime.findings import Code, Severity

ALL = "all"
CODES: dict[str, Code] = {}
ACTIONS: dict[Code, str] = {}


def _code(name: str, severity: Severity, meaning: str, action: str) -> Code:
    code = CODES[name] = Code("routing", name, severity, meaning)
    ACTIONS[code] = action
    return code


NO_READY_ENDPOINTS = _code(
    "no-ready-endpoints",
    "error",
    "Rejected: there are endpoints, but none is usable.",
    "Check the pods and their readiness probes.",
)
SLICES_UNUSABLE = _code(
    "slices-unusable",
    "error",
    "Rejected: the slices have another port, protocol or family, or a label that hides them.",
    "Make the Service's ports and ipFamilies match its pods or slices.",
)
INTERNAL_LOCAL_DROP = _code(
    "internal-local-drop",
    "error",
    "Dropped on nodes without an endpoint, by `internalTrafficPolicy: Local`.",
    "Run a pod on every node, or set internalTrafficPolicy to Cluster.",
)
EXTERNAL_BLACK_HOLE = _code(
    "external-black-hole",
    "error",
    "External traffic is dropped on every node.",
    "Check the endpoints' nodeName, or set externalTrafficPolicy to Cluster.",
)
SELECTOR_MISMATCH = _code(
    "selector-mismatch",
    "error",
    "The selector matches no pod, and misses running ones by one label.",
    "Correct the selector, or the pods' labels.",
)
NO_READY_PODS = _code(
    "no-ready-pods",
    "error",
    "Rejected: the selector matches pods, but none has started.",
    "See why with `kubectl describe pod`.",
)
HEADLESS_NO_READY_POD = _code(
    "headless-no-ready-pod",
    "error",
    "A headless Service has no ready pod, so its name has no address.",
    "Check the pods and their readiness probes.",
)
EXTERNAL_NAME_DANGLING = _code(
    "external-name-dangling",
    "error",
    "An ExternalName points at a missing Service, at itself or at an IP address.",
    "Correct the externalName.",
)
INGRESS_PORT_MISSING = _code(
    "ingress-port-missing",
    "error",
    "An Ingress names a port that the Service lacks.",
    "Name one of the Service's ports in the Ingress.",
)
BALANCER_NO_NODE = _code(
    "load-balancer-no-node",
    "error",
    "No node that the load balancer may use can answer.",
    "Run a pod on a Ready node that is not excluded from load balancers.",
)
EXTERNAL_LOCAL_DROP = _code(
    "external-local-drop",
    "warning",
    "External traffic is dropped on some nodes, and no health check steers it away.",
    "Send clients only to nodes with a pod, or set externalTrafficPolicy to Cluster.",
)
NO_SLICES = _code(
    "no-slices",
    "warning",
    "Rejected: the Service has no EndpointSlice at all.",
    "Give it a selector or a slice, or check kube-controller-manager.",
)
TERMINATING_FALLBACK = _code(
    "terminating-fallback",
    "warning",
    "Only terminating endpoints take the traffic.",
    "Check why no replacement pod is ready.",
)
AMBIGUOUS_DUPLICATE = _code(
    "ambiguous-duplicate",
    "warning",
    "Slices disagree about an address, and chance decides a route.",
    "If it lasts, remove the address from the stale slice.",
)
HINTS_MISSING = _code(
    "hints-missing",
    "warning",
    "Hints were asked for and not written.",
    "Meet the controller's condition, or stop asking for hints.",
)
HINTS_IGNORED = _code(
    "hints-ignored",
    "warning",
    "Hints are incomplete, too new for kube-proxy, not enabled, or under a Local policy.",
    "Remove what overrules the hints, or stop asking for them.",
)
ZONE_OVERLOAD = _code(
    "zone-overload",
    "warning",
    "A zone's endpoints would take `routing.overload_factor` times their share, or more.",
    "Spread the pods like the nodes, with a topology spread constraint.",
)
NODE_WITHOUT_ZONE = _code(
    "node-without-zone",
    "warning",
    "Nodes lack a zone, though others have one or a Service asks for hints.",
    "Set the label topology.kubernetes.io/zone on those nodes.",
)
BALANCER_PENDING = _code(
    "load-balancer-pending",
    "warning",
    "The load balancer has no address.",
    "See the Service's Events.",
)
SELECTOR_TOO_WIDE = _code(
    "selector-too-wide",
    "warning",
    "The selector also takes pods that serve none of its ports.",
    "Add a label that only the servers have to the selector.",
)
TARGET_PORT_UNDECLARED = _code(
    "target-port-undeclared",
    "warning",
    "The pods declare other ports than the targetPort, or another protocol.",
    "Correct the targetPort, or declare it in the pods.",
)
TARGET_PORT_PARTIAL = _code(
    "target-port-partial",
    "warning",
    "Some of the pods lack the targetPort.",
    "Give them the port, or narrow the selector.",
)
PODS_UNREADY = _code(
    "pods-unready",
    "warning",
    "Some selected pods are unready, and not merely starting.",
    "See why with `kubectl describe pod`.",
)
SLICE_UNMAINTAINED = _code(
    "slice-unmaintained",
    "warning",
    "A slice is in use that no controller keeps up.",
    "Delete the slice, or restore the selector.",
)
STALE_ENDPOINT = _code(
    "stale-endpoint",
    "warning",
    "A ready endpoint's pod or node is gone or down.",
    "Restore the pod or node, or remove the address from its slice.",
)
POLICY_BLOCKS_PORT = _code(
    "policy-blocks-port",
    "warning",
    "NetworkPolicies admit nobody to the pods' port.",
    "Add an ingress rule for the targetPort.",
)
POLICY_WRONG_PORT = _code(
    "policy-wrong-port",
    "warning",
    "A NetworkPolicy opens the Service's port instead of the pods'.",
    "Open the targetPort instead.",
)
POLICY_BLOCKS_DNS = _code(
    "policy-blocks-dns",
    "warning",
    "A NetworkPolicy keeps clients from the cluster's DNS.",
    "Allow egress to port 53 of the DNS pods.",
)
NO_ENDPOINTS = _code(
    "no-endpoints",
    "info",
    "Rejected: the slices are empty. It is scaled to zero, or its selector matches nothing.",
    "Unless it is scaled to zero, compare its selector with the pods' labels.",
)
EXTERNAL_LOCAL_BALANCED = _code(
    "external-local-balanced",
    "info",
    "External traffic is dropped on some nodes, behind a health-checked load balancer.",
    "Make sure that the load balancer uses the health check port.",
)
HINTS_FALLBACK = _code(
    "hints-fallback",
    "info",
    "Some nodes use all endpoints, because they have no zone or theirs has no hint.",
    "To keep that traffic in its zone, label the nodes and run a pod there.",
)
POLICY_SEALS = _code(
    "policy-seals-server",
    "info",
    "A NetworkPolicy lets a Service's pods call no other pod, not even DNS.",
    "If they look up names, allow egress to port 53 of the DNS pods.",
)
TARGET_PORT_UNCONFIRMED = _code(
    "target-port-unconfirmed",
    "info",
    "The pods declare some of the Service's targetPorts, but not this one.",
    "If they listen there, declare the port.",
)
UNKNOWN_SILENCE = _code(
    "unknown-silence", "info", "The silence annotation names no code.", "Correct the annotation."
)
NO_NODES = _code(
    "no-nodes",
    "info",
    "The fleet's audit found no Nodes, so it checked nothing.",
    "Check the fleet's context, or leave routing out of `systems`.",
)


class Problem(NamedTuple):
    code: Code
    message: str


def silenced_codes(annotation: str) -> set[str]:
    return set(re.findall(r"""[^\s,;\[\]"']+""", annotation.lower().replace("*", ALL)))


def is_silenced(code: Code, annotation: str) -> bool:
    return bool(annotation) and not silenced_codes(annotation).isdisjoint((code.name, ALL))
