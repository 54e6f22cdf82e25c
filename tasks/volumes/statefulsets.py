"""Facts that can be read off a StatefulSet."""

import re

from tasks.runtime.objects import Object, annotations_of, dig, labels_of, name_of, owners_of

_MOST_SCALED_AWAY = 1000  # a larger number is more likely a date on a copy


def templates_of(stateful_set: Object) -> dict[str, Object]:
    return {name_of(t): t for t in stateful_set["spec"].get("volumeClaimTemplates") or []}


def ordinals_of(stateful_set: Object) -> range:
    start = dig(stateful_set, "spec", "ordinals", "start") or 0
    return range(start, start + stateful_set["spec"].get("replicas", 1))


def ordinal_in(name: str, prefix: str) -> int | None:
    match = re.fullmatch(rf"{re.escape(prefix)}-(0|[1-9][0-9]*)", name)
    return int(match[1]) if match else None


def could_have_made(stateful_set: Object, claim: Object, ordinal: int) -> bool:
    """Whether a claim that no replica uses looks like what a scale-down leaves."""
    # The controller copies the selector's labels to each claim that it makes.
    labels = stateful_set["spec"]["selector"].get("matchLabels") or {}
    owner = controller_of(claim)
    return (
        bool(labels)
        and labels.items() <= labels_of(claim).items()
        and (
            owner is None
            or owner["name"] in (name_of(stateful_set), f"{name_of(stateful_set)}-{ordinal}")
        )
        and ordinal < ordinals_of(stateful_set).stop + _MOST_SCALED_AWAY
    )


def controller_of(obj: Object) -> Object | None:
    return next((owner for owner in owners_of(obj) if owner.get("controller")), None)


def manifest_of(stateful_set: Object) -> str:
    """Where the templates are written down."""
    release = annotations_of(stateful_set).get("meta.helm.sh/release-name")
    return f"the values of Helm release {release}" if release else "its manifest"


# A prefix of the labels, annotations or field managers that each tool leaves, most telling first.
_TOOLS = {
    "Argo CD": ("argocd.argoproj.io/", "argocd-"),
    "Flux": ("kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/", "kustomize-controller"),
    "Helm": ("meta.helm.sh/", "helm"),
    "`kubectl apply`": ("kubectl.kubernetes.io/last-applied-configuration",),
}


def manager_of(stateful_set: Object) -> str | None:
    """Whatever will write the set again from its own copy of the templates."""
    if owner := controller_of(stateful_set):
        return f"{owner['kind']} {owner['name']}"
    entries = stateful_set["metadata"].get("managedFields") or []
    traces = [*labels_of(stateful_set), *annotations_of(stateful_set)]
    traces += [entry.get("manager", "") for entry in entries]
    for tool, prefixes in _TOOLS.items():
        if any(trace.startswith(prefixes) for trace in traces):
            return tool
    appliers = (e for e in entries if e["operation"] == "Apply" and "f:spec" in e["fieldsV1"])
    return next((f"server-side apply ({entry['manager']})" for entry in appliers), None)
