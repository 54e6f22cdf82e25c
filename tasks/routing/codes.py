"""What the audit can find. A code keeps its meaning."""

import re

from tasks.runtime.findings.finding import Codes

ALL = "all"
CODES = Codes("routing")

NO_READY_ENDPOINTS = CODES.add(
    "no-ready-endpoints",
    "error",
    "Rejected: there are endpoints, but none is usable.",
    "Check the pods and their readiness probes.",
)
SLICES_UNUSABLE = CODES.add(
    "slices-unusable",
    "error",
    "Rejected: the slices have another port, protocol or family, or a label that hides them.",
    "Make the Service's ports and ipFamilies match its pods or slices.",
)
INTERNAL_LOCAL_DROP = CODES.add(
    "internal-local-drop",
    "error",
    "Dropped on nodes without an endpoint, by `internalTrafficPolicy: Local`.",
    "Run a pod on every node, or set internalTrafficPolicy to Cluster.",
)
EXTERNAL_BLACK_HOLE = CODES.add(
    "external-black-hole",
    "error",
    "External traffic is dropped on every node.",
    "Check the endpoints' nodeName, or set externalTrafficPolicy to Cluster.",
)
SELECTOR_MISMATCH = CODES.add(
    "selector-mismatch",
    "error",
    "The selector matches no pod, and a workload looks meant.",
    "Correct the selector, or the labels in the pod's template.",
)
NO_READY_PODS = CODES.add(
    "no-ready-pods",
    "error",
    "Rejected: the selector matches pods, but none has started.",
    "See why with `kubectl describe pod`.",
)
HEADLESS_NO_READY_POD = CODES.add(
    "headless-no-ready-pod",
    "error",
    "A headless Service has no ready pod, so its name has no address.",
    "Check the pods. If they must find each other to become ready, set publishNotReadyAddresses.",
)
EXTERNAL_NAME_DANGLING = CODES.add(
    "external-name-dangling",
    "error",
    "An ExternalName points at a missing Service, at itself or at an IP address.",
    "Correct the externalName.",
)
INGRESS_PORT_MISSING = CODES.add(
    "ingress-port-missing",
    "error",
    "An Ingress names a port that the Service lacks.",
    "Name one of the Service's ports, and not a targetPort.",
)
SERVICE_MISSING = CODES.add(
    "service-missing",
    "error",
    "A caller names a Service that does not exist. Critical for a webhook that fails closed.",
    "Correct the name, create the Service, or delete the caller if it is left over.",
)
SERVICE_PORT_MISSING = CODES.add(
    "service-port-missing",
    "error",
    "A route, webhook or APIService names a port that the Service lacks.",
    "Name one of the Service's ports, and not a targetPort.",
)
PODS_NOT_CREATED = CODES.add(
    "pods-not-created",
    "error",
    "The Service's workload wants pods and has none. A warning while it gives no reason.",
    "Remove what refuses the pods. `kubectl describe` on the workload shows it.",
)
POLICY_BLOCKS_INGRESS = CODES.add(
    "policy-blocks-ingress",
    "error",
    "Policies keep the ingress controller or Gateway from a backend.",
    "Allow the controller's pods to reach the backend's targetPort.",
)
BALANCER_NO_NODE = CODES.add(
    "load-balancer-no-node",
    "error",
    "No node that the load balancer may use can answer.",
    "Run a pod on a Ready node that is not excluded from load balancers.",
)
EXTERNAL_LOCAL_DROP = CODES.add(
    "external-local-drop",
    "warning",
    "External traffic is dropped on some nodes, and no health check steers it away.",
    "Send clients only to nodes with a pod, or set externalTrafficPolicy to Cluster.",
)
NO_SLICES = CODES.add(
    "no-slices",
    "warning",
    "Rejected: the Service has no EndpointSlice at all.",
    "Give it a selector or a slice, or check kube-controller-manager.",
)
TERMINATING_FALLBACK = CODES.add(
    "terminating-fallback",
    "warning",
    "Only terminating endpoints take the traffic.",
    "Check why no replacement pod is ready.",
)
AMBIGUOUS_DUPLICATE = CODES.add(
    "ambiguous-duplicate",
    "warning",
    "Slices disagree about an address, and chance decides a route.",
    "If it lasts, remove the address from the stale slice.",
)
HINTS_MISSING = CODES.add(
    "hints-missing",
    "warning",
    "Hints were asked for and not written.",
    "Meet the controller's condition, or stop asking for hints.",
)
HINTS_IGNORED = CODES.add(
    "hints-ignored",
    "warning",
    "Hints are incomplete, too new for kube-proxy, not enabled, or under a Local policy.",
    "Remove what overrules the hints, or stop asking for them.",
)
ZONE_OVERLOAD = CODES.add(
    "zone-overload",
    "warning",
    "A zone's endpoints would take `routing.overload_factor` times their share, or more.",
    "Spread the pods like the nodes, with a topology spread constraint.",
)
NODE_WITHOUT_ZONE = CODES.add(
    "node-without-zone",
    "warning",
    "Nodes lack a zone, though others have one or a Service asks for hints.",
    "Set the label topology.kubernetes.io/zone on those nodes.",
)
BALANCER_PENDING = CODES.add(
    "load-balancer-pending",
    "warning",
    "The load balancer has no address.",
    "See the Service's Events, and check that a controller provides load balancers of its class.",
)
SELECTOR_TOO_WIDE = CODES.add(
    "selector-too-wide",
    "warning",
    "The selector also takes pods that serve none of its ports.",
    "Add a label that only the servers have to the selector.",
)
TARGET_PORT_UNDECLARED = CODES.add(
    "target-port-undeclared",
    "warning",
    "The pods declare other ports than the targetPort, or another protocol.",
    "Correct the targetPort or its protocol or, if the pods do listen there, declare it.",
)
TARGET_PORT_PARTIAL = CODES.add(
    "target-port-partial",
    "warning",
    "Some of the pods lack the targetPort.",
    "Give them the port, or narrow the selector.",
)
PODS_UNREADY = CODES.add(
    "pods-unready",
    "warning",
    "Some selected pods are unready, and not merely starting.",
    "See why with `kubectl describe pod`.",
)
SLICE_UNMAINTAINED = CODES.add(
    "slice-unmaintained",
    "warning",
    "A slice is in use that no controller keeps up.",
    "Delete the slice unless it is meant, or restore the selector.",
)
STALE_ENDPOINT = CODES.add(
    "stale-endpoint",
    "warning",
    "A ready endpoint's pod or node is gone or down.",
    "Restore what is down, or remove the address. If a controller keeps the slice, check that.",
)
POLICY_BLOCKS_PORT = CODES.add(
    "policy-blocks-port",
    "warning",
    "NetworkPolicies admit nobody to the pods' port.",
    "Add an ingress rule for the targetPort.",
)
POLICY_WRONG_PORT = CODES.add(
    "policy-wrong-port",
    "warning",
    "A NetworkPolicy opens the Service's port instead of the pods'.",
    "Open the targetPort instead.",
)
POLICY_PEER_MISSPELT = CODES.add(
    "policy-peer-misspelt",
    "warning",
    "A NetworkPolicy's peer matches no pod, and misses a workload by a misspelling.",
    "Correct the peer's podSelector.",
)
POLICY_BLOCKS_DNS = CODES.add(
    "policy-blocks-dns",
    "warning",
    "A policy, on either side, keeps clients from the cluster's DNS.",
    "Allow UDP and TCP port 53 to the DNS pods in kube-system.",
)
NO_ENDPOINTS = CODES.add(
    "no-endpoints",
    "info",
    "Rejected: it is scaled to zero, or selects nothing. An error if something calls it.",
    "Start its pods, correct its selector, or delete it if it is left over.",
)
EXTERNAL_LOCAL_BALANCED = CODES.add(
    "external-local-balanced",
    "info",
    "External traffic is dropped on some nodes, behind a health-checked load balancer.",
    "Make sure that the load balancer uses the health check port.",
)
HINTS_FALLBACK = CODES.add(
    "hints-fallback",
    "info",
    "Some nodes use all endpoints, because they have no zone or theirs has no hint.",
    "To keep that traffic in its zone, label the nodes and run a pod there.",
)
POLICY_SEALS = CODES.add(
    "policy-seals-server",
    "info",
    "A NetworkPolicy lets a Service's pods call no other pod, not even DNS.",
    "If they look up names, allow egress to port 53 of the DNS pods.",
)
TARGET_PORT_UNCONFIRMED = CODES.add(
    "target-port-unconfirmed",
    "info",
    "The pods declare some of the Service's targetPorts, but not this one.",
    "If they listen there, declare the port.",
)
UNKNOWN_SILENCE = CODES.add(
    "unknown-silence", "info", "The silence annotation names no code.", "Correct the annotation."
)
NO_NODES = CODES.add(
    "no-nodes",
    "info",
    "The cluster has no Nodes, so no pod can run.",
    "Check the context.",
)
_SPREAD = "Run more pods, spread over nodes and zones."
WOULD_BE_DOWN = CODES.add("would-be-down", "error", "`what-if`: it would not answer.", _SPREAD)
WOULD_DROP = CODES.add("would-drop", "warning", "`what-if`: some nodes would drop.", _SPREAD)
WOULD_OVERLOAD = CODES.add("would-overload", "warning", "`what-if`: a zone overloads.", _SPREAD)
SINGLE_POINT = CODES.add("single-point", "info", "`what-if`: it has all of a Service.", _SPREAD)


def silenced_codes(annotation: str) -> set[str]:
    return set(re.findall(r"""[^\s,;\[\]"']+""", annotation.lower().replace("*", ALL)))


def is_silenced(code: str, annotation: str) -> bool:
    return bool(annotation) and not silenced_codes(annotation).isdisjoint((code, ALL))
