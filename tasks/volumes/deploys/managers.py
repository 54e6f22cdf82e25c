"""The tools and operators that write an object again from their own copy of it. No I/O."""

from tasks.runtime.values.objects import (
    CLAIMS,
    Object,
    annotations_of,
    dig,
    labels_of,
)
from tasks.volumes.statefulsets import controller_of

# A prefix of the labels, annotations or field managers that each tool leaves, most telling first.
_TOOLS = {
    "Argo CD": ("argocd.argoproj.io/", "argocd-"),
    "Flux": ("kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/", "kustomize-controller"),
    "Helm": ("meta.helm.sh/", "helm"),
    "`kubectl apply`": (
        "kubectl.kubernetes.io/last-applied-configuration",
        "kubectl-client-side-apply",
    ),
}
# These make a claim from a template, and never write its size again.
_CONTROLLERS = ("kube-controller-manager", "k3s")
# The names that commands and client libraries go by, which say nothing of a manager.
_CLIENTS = ("kubetend", "kubectl", "curl", "python", "openapi-generator", "go-http-client")


def manager_of(obj: Object) -> str | None:
    entries = obj["metadata"].get("managedFields") or []
    traces = [entry.get("manager", "") for entry in entries]
    creators = [e.get("manager", "") for e in entries if "f:accessModes" in spec_fields(e)]
    if owner := _owner_of(obj):
        return owner
    if is_from_template := any(creator in _CONTROLLERS for creator in creators):
        creators = []  # its labels and annotations are the template's, and tell of the set
    else:
        traces += [*labels_of(obj), *annotations_of(obj)]
    for tool, prefixes in _TOOLS.items():
        if any(trace.startswith(prefixes) for trace in traces):
            return tool
    for entry in entries:
        if entry["operation"] == "Apply" and spec_fields(entry):
            return f"server-side apply ({entry['manager']})"
    if obj["kind"] != CLAIMS.kind or is_from_template:
        return None
    named = (creator for creator in creators if not creator.lower().startswith(_CLIENTS))
    return labels_of(obj).get("app.kubernetes.io/managed-by") or next(named, None)


def operator_of(obj: Object) -> str | None:
    """What created it from a resource of its own, and looks after its replicas."""
    manager = labels_of(obj).get("app.kubernetes.io/managed-by", "")
    return _owner_of(obj) or (manager if manager.endswith("operator") else None)


def _owner_of(obj: Object) -> str | None:
    owner = controller_of(obj)
    if owner and not (obj["kind"] == CLAIMS.kind and owner["kind"] in ("Pod", "StatefulSet")):
        return f"{owner['kind']} {owner['name']}"
    return None


def spec_fields(entry: Object) -> Object:
    return dig(entry, "fieldsV1", "f:spec") or {}


def manifest_of(obj: Object) -> str:
    """Where its size is written down."""
    if release := annotations_of(obj).get("meta.helm.sh/release-name"):
        return f"the values of Helm release {release}"
    labels, owner = labels_of(obj), controller_of(obj)
    if cluster := labels.get("strimzi.io/cluster"):  # Strimzi's claims have no owner
        return f"the spec of Kafka {cluster}, or of its node pool"
    return f"the spec of {owner['kind']} {owner['name']}" if owner else "its manifest"
