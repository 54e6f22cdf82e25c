"""Rules and their obstacles, in words."""

from tasks.routing.model.services import ZONE_LABEL
from tasks.routing.proxy.rules import Route, Rule, Unused
from tasks.runtime.values.objects import Object

_RULES = {
    Rule.NODE_HINTS: "Every ready endpoint has a node hint, and these are hinted for the node.",
    Rule.ZONE_HINTS: "Every ready endpoint has a zone hint, and these are for the node's zone.",
    Rule.ALL_READY: "The Cluster policy uses every ready endpoint.",
    Rule.TERMINATING: "No endpoint is ready, so those that are terminating but serving are used.",
    Rule.LOCAL_READY: "The Local policy uses the ready endpoints on the node itself.",
    Rule.LOCAL_TERMINATING: (
        "The policy is Local and no endpoint on the node is ready, so its terminating but "
        "serving ones are used."
    ),
    Rule.NO_LOCAL_ENDPOINT: (
        "The policy is Local and the node has no usable endpoint, though some exist elsewhere."
    ),
    Rule.NO_ENDPOINT: "The port has no usable endpoint anywhere.",
    Rule.IPVS_FALLBACK: (
        "The policy is Local and the node has no usable endpoint, so IPVS uses the cluster's. "
        "That serves clients in the cluster; replies to those outside are usually lost."
    ),
    Rule.SLICE_ORDER: (
        "Slices disagree about an address, and kube-proxy reads slices in random order."
    ),
}
UNUSED = {
    Unused.NODE_HINTS_TOO_NEW: "Node hints are ignored: kube-proxy reads them from 1.34 on.",
    Unused.NODE_HINTS_PARTIAL: "Node hints are ignored: some ready endpoints have none.",
    Unused.NODE_NOT_HINTED: "No ready endpoint is hinted for the node.",
    Unused.NOT_ENABLED: (
        "Zone hints are ignored: kube-proxy before 1.31 needs the annotation topology-mode: Auto "
        "(before 1.27, topology-aware-hints: Auto)."
    ),
    Unused.ZONE_HINTS_PARTIAL: "Zone hints are ignored: some ready endpoints have none.",
    Unused.NODE_HAS_NO_ZONE: f"Zone hints are ignored: the node has no {ZONE_LABEL} label.",
    Unused.ZONE_NOT_HINTED: "Zone hints are ignored: none is for the node's zone.",
}


def reason(route: Route) -> str:
    return " ".join([_RULES[route.rule], *(UNUSED[each] for each in route.unused)])


def describe(route: Route) -> Object:
    return {
        "action": route.action,
        "endpoints": sorted(endpoint.address for endpoint in route.endpoints),
        "rule": route.rule.value,
        "reason": reason(route),
    }
