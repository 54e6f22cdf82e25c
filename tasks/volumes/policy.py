"""The admission policy that turns a larger template in a manifest into a request."""

from tasks.runtime.errors import NotServed, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.objects import Object, Resource
from tasks.volumes.annotations import SIZE, TEMPLATE

GROUP = "admissionregistration.k8s.io"
VERSIONS = ("v1", "v1beta1", "v1alpha1")
NAMESPACE_LABEL = "kubetend.io/git-first"
NAME = "kubetend-git-first"

_POLICIES = Resource(GROUP, None, "mutatingadmissionpolicies", "MutatingAdmissionPolicy", False)
# The size that the manifest last had, which tells its request from one made with `modify`.
_MANIFEST_SIZE = "manifest-size.kubetend.io/"


def _annotate(key: str, value: str) -> str:
    path = f'"/metadata/annotations/" + jsonpatch.escapeKey({key})'
    return f'JSONPatch{{op: "add", path: {path}, value: {value}}}'


_SAME_TEMPLATES = (
    "has(object.spec.volumeClaimTemplates) && has(oldObject.spec.volumeClaimTemplates) && "
    "object.spec.volumeClaimTemplates.map(t, t.metadata.name) == "
    "oldObject.spec.volumeClaimTemplates.map(t, t.metadata.name)"
)
_SIZES = "spec.volumeClaimTemplates.map(t, string(t.spec.resources.requests.storage))"
_ANNOTATIONS = 'variables.names.map(n, object.metadata.?annotations[?("{}" + n)].orValue(""))'
_VARIABLES = {
    "names": "object.spec.volumeClaimTemplates.map(t, t.metadata.name)",
    "live": f"oldObject.{_SIZES}",
    "asked": f"object.{_SIZES}",
    "requests": _ANNOTATIONS.format(SIZE),
    "previous": _ANNOTATIONS.format(_MANIFEST_SIZE),
    # A manifest may lower its own request, but not a larger one that someone else made.
    "raised": (
        "variables.asked.transformList(i, size, "
        "quantity(size).isGreaterThan(quantity(variables.live[i])) && "
        "(!isQuantity(variables.requests[i]) || variables.requests[i] == variables.previous[i] || "
        "quantity(size).isGreaterThan(quantity(variables.requests[i]))), i)"
    ),
}
_PATCHES = (
    # The template stays as it is, which is all that the API server allows.
    'variables.live.transformList(i, size, JSONPatch{op: "replace", value: size, path: '
    '"/spec/volumeClaimTemplates/" + string(i) + "/spec/resources/requests/storage"})',
    "(size(variables.raised) > 0 && !has(object.metadata.annotations) ? "
    '[JSONPatch{op: "add", path: "/metadata/annotations", value: {}}] : [])',
    *(
        "variables.raised.map(i, "
        + _annotate(f'"{prefix}" + variables.names[i]', "variables.asked[i]")
        + ")"
        for prefix in (SIZE, _MANIFEST_SIZE)
    ),
    f'(size(variables.raised) > 0 && !object.metadata.?annotations[?"{TEMPLATE}"].hasValue() ? ['
    + _annotate(f'"{TEMPLATE}"', '"keep"')
    + "] : [])",
)


def served_version(kube: Kube) -> str:
    try:
        return str(kube.resolve(_POLICIES).version)
    except NotServed:
        raise Refused(
            "This cluster does not serve MutatingAdmissionPolicy. On Kubernetes 1.34 it needs "
            "--feature-gates=MutatingAdmissionPolicy=true and "
            f"--runtime-config={GROUP}/v1beta1=true. "
            "Without it, leave the template in your manifest as it is, and add the annotations "
            f"`{SIZE}TEMPLATE: 20Gi` and `{TEMPLATE}: keep` to the StatefulSet."
        ) from None


def manifests(version: str) -> list[Object]:
    updates = {
        "apiGroups": ["apps"],
        "apiVersions": ["v1"],
        "operations": ["UPDATE"],
        "resources": ["statefulsets"],
    }
    policy = {
        # If it fails, the API server refuses a changed size as usual, and no other update suffers.
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "Never",
        "matchConstraints": {"resourceRules": [updates]},
        "matchConditions": [{"name": "same-templates", "expression": _SAME_TEMPLATES}],
        "variables": [{"name": name, "expression": text} for name, text in _VARIABLES.items()],
        "mutations": [
            {"patchType": "JSONPatch", "jsonPatch": {"expression": " + ".join(_PATCHES)}}
        ],
    }
    namespaces = {"namespaceSelector": {"matchLabels": {NAMESPACE_LABEL: "true"}}}
    binding = {"policyName": NAME, "matchResources": namespaces}
    return [
        {"apiVersion": f"{GROUP}/{version}", "kind": kind, "metadata": {"name": NAME}, "spec": spec}
        for kind, spec in ((_POLICIES.kind, policy), (f"{_POLICIES.kind}Binding", binding))
    ]
