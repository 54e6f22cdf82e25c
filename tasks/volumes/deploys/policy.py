"""The admission policies with which a manifest's size may differ from the live one."""

from collections.abc import Mapping

from tasks.runtime.errors import NotServed, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import CLAIMS, STATEFUL_SETS, Object, Resource
from tasks.volumes.annotations import MANIFEST_APPLIER, MANIFEST_SIZE, REQUESTED_SIZE, SIZE

GROUP = "admissionregistration.k8s.io"
VERSIONS = ("v1", "v1beta1", "v1alpha1")
NAMESPACE_LABEL = "kubetend.io/git-first"
NAME = "kubetend-git-first"

_POLICIES = Resource(GROUP, None, "mutatingadmissionpolicies", "MutatingAdmissionPolicy", False)
# Helm, Argo CD and Flux leave the policies in place when they remove kubetend. A manifest may
# depend on them, and a forced apply that is refused deletes the object.
_KEPT = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}
_DEPLOY_TOOLS = (
    '"helm", "helm-controller", "kustomize-controller", "argocd-controller", '
    '"kubectl-client-side-apply"'
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_FIRST_KEY = """'"metadata":{"annotations":{"'"""  # in that JSON


def _at(key: str) -> str:
    return f'"/metadata/annotations/" + jsonpatch.escapeKey({key})'


def _add(path: str, value: str) -> str:
    return f'JSONPatch{{op: "add", path: {path}, value: {value}}}'


def _annotation(obj: str, key: str) -> str:
    return f'{obj}.metadata.?annotations[?({key})].orValue("")'


def _same_size(text: str, size: str) -> str:
    return f"(isQuantity({text}) && quantity({text}).compareTo(quantity({size})) == 0)"


_SAME_TEMPLATES = (
    "has(object.spec.volumeClaimTemplates) && has(oldObject.spec.volumeClaimTemplates) && "
    "object.spec.volumeClaimTemplates.map(t, t.metadata.name) == "
    "oldObject.spec.volumeClaimTemplates.map(t, t.metadata.name)"
)
_SIZES = "spec.volumeClaimTemplates.map(t, string(t.spec.resources.requests.storage))"
_SET_VARIABLES = {
    "live": f"oldObject.{_SIZES}",
    "asked": f"object.{_SIZES}",
    "keys": f'object.spec.volumeClaimTemplates.map(t, "{MANIFEST_SIZE}" + t.metadata.name)',
    "noted": f"variables.keys.map(key, {_annotation('object', 'key')})",
    "writer": "string(request.?options.?fieldManager.orValue(request.userInfo.username))",
    "applier": _annotation("object", f'"{MANIFEST_APPLIER}"'),
    "differing": "variables.asked.transformList(i, size, "
    f"!{_same_size('size', 'variables.live[i]')}, i)",
    # Every update carries the live size unless it changes it, so only a deploy's is a revert.
    "deploys": f"variables.writer in [variables.applier, {_DEPLOY_TOOLS}]",
    "settled": 'variables.noted.transformList(i, size, size != "" && !(i in variables.differing) '
    f"&& (variables.deploys || {_same_size('size', 'variables.live[i]')}), i)",
    "remaining": 'variables.noted.transformList(i, size, size != "" && '
    "!(i in variables.settled), i)",
    "argo": 'size(variables.differing) > 0 && variables.writer == "argocd-controller"',
    "applied": "object.metadata.?managedFields.orValue([]).transformList(i, entry, "
    'entry.?manager.orValue("") == variables.writer && entry.?operation.orValue("") == "Apply" && '
    'entry.?fieldsV1[?"f:metadata"][?"f:annotations"].hasValue(), i)',
    "lastApplied": _annotation("object", f'"{_LAST_APPLIED}"'),
}
_SET_PATCHES = (
    # The template stays as it is, which is all that the API server allows.
    'variables.differing.map(i, JSONPatch{op: "replace", value: variables.live[i], path: '
    '"/spec/volumeClaimTemplates/" + string(i) + "/spec/resources/requests/storage"})',
    "(size(variables.differing) > 0 && !has(object.metadata.annotations) ? ["
    + _add('"/metadata/annotations"', "{}")
    + "] : [])",
    f"variables.differing.map(i, {_add(_at('variables.keys[i]'), 'variables.asked[i]')})",
    f'variables.settled.map(i, JSONPatch{{op: "remove", path: {_at("variables.keys[i]")}}})',
    "(size(variables.differing) > 0 ? ["
    + _add(_at(f'"{MANIFEST_APPLIER}"'), "variables.writer")
    + '] : variables.applier != "" && size(variables.remaining) == 0 ? '
    + '[JSONPatch{op: "remove", path: '
    + _at(f'"{MANIFEST_APPLIER}"')
    + "}] : [])",
    # Argo CD syncs only when it sees a difference, and a revert to the live size makes none. So
    # the note is entered as if Argo CD had applied it, and it syncs once to take it away.
    '(variables.argo && variables.lastApplied != "" ? ['
    + _add(
        _at(f'"{_LAST_APPLIED}"'),
        f"variables.lastApplied.replace({_FIRST_KEY}, "
        f"""{_FIRST_KEY} + variables.keys[variables.differing[0]] + '":"","', 1)""",
    )
    + "] : [])",
    "(variables.argo ? variables.applied.map(i, "
    + _add(
        '"/metadata/managedFields/" + string(i) + "/fieldsV1/f:metadata/f:annotations/f:" + '
        "jsonpatch.escapeKey(variables.keys[variables.differing[0]])",
        "{}",
    )
    + ") : [])",
)

_STORAGE = "spec.resources.requests.storage"
_CLAIM_VARIABLES = {
    "live": f"string(oldObject.{_STORAGE})",
    "asked": f"string(object.{_STORAGE})",
    "capacity": 'string(oldObject.?status.?capacity[?"storage"].orValue(variables.live))',
    "sentBefore": _annotation("oldObject", f'"{REQUESTED_SIZE}"'),
    "sent": _annotation("object", f'"{REQUESTED_SIZE}"'),
    # Kubernetes lets an unfinished expansion be lowered, to recover from a mistake. That stays
    # possible, but only kubetend lowers a request of kubetend's.
    "recovers": "quantity(variables.asked).isGreaterThan(quantity(variables.capacity)) && "
    f"(!{_same_size('variables.sentBefore', 'variables.live')} || "
    f"{_same_size('variables.sent', 'variables.asked')})",
}
_IS_SMALLER = (
    f"quantity(string(object.{_STORAGE})).isLessThan(quantity(string(oldObject.{_STORAGE})))"
)
_CLAIM_PATCH = (
    'variables.recovers ? [] : [JSONPatch{op: "replace", '
    'path: "/spec/resources/requests/storage", value: variables.live}]'
)


def served_version(kube: Kube) -> str:
    try:
        return str(kube.resolve(_POLICIES).version)
    except NotServed:
        raise Refused(
            "This cluster does not serve MutatingAdmissionPolicy. Before Kubernetes 1.36 it needs "
            "--feature-gates=MutatingAdmissionPolicy=true and "
            f"--runtime-config={GROUP}/v1beta1=true. "
            "Without it, leave the template in your manifest as it is, and add the annotation "
            f"`{SIZE}TEMPLATE: 20Gi` to the StatefulSet."
        ) from None


def manifests(version: str) -> list[Object]:
    for_sets = _policy(STATEFUL_SETS, _SAME_TEMPLATES, _SET_VARIABLES, " + ".join(_SET_PATCHES))
    for_claims = _policy(CLAIMS, _IS_SMALLER, _CLAIM_VARIABLES, _CLAIM_PATCH)
    namespaces = {"namespaceSelector": {"matchLabels": {NAMESPACE_LABEL: "true"}}}
    return [
        {
            "apiVersion": f"{GROUP}/{version}",
            "kind": kind,
            "metadata": {"name": name, "annotations": _KEPT},
            "spec": spec,
        }
        for name, policy in ((NAME, for_sets), (f"{NAME}-claims", for_claims))
        for kind, spec in (
            (_POLICIES.kind, policy),
            (f"{_POLICIES.kind}Binding", {"policyName": name, "matchResources": namespaces}),
        )
    ]


def _policy(resource: Resource, condition: str, variables: Mapping[str, str], patch: str) -> Object:
    updates = {
        "apiGroups": [resource.group],
        "apiVersions": [resource.version],
        "operations": ["UPDATE"],
        "resources": [resource.plural],
    }
    return {
        # If it fails, the API server refuses a changed size as usual, and no other update suffers.
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "Never",
        "matchConstraints": {"resourceRules": [updates]},
        "matchConditions": [{"name": "applies", "expression": condition}],
        "variables": [{"name": name, "expression": text} for name, text in variables.items()],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    }
