# Written by `./dev python -m deploy.generate`.
apiVersion: admissionregistration.k8s.io/VERSION
kind: MutatingAdmissionPolicy
metadata:
  name: kubetend-git-first
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - statefulsets
  matchConditions:
  - name: applies
    expression: has(object.spec.volumeClaimTemplates) && has(oldObject.spec.volumeClaimTemplates) && object.spec.volumeClaimTemplates.map(t,
      t.metadata.name) == oldObject.spec.volumeClaimTemplates.map(t, t.metadata.name)
  variables:
  - name: live
    expression: oldObject.spec.volumeClaimTemplates.map(t, string(t.spec.resources.requests.storage))
  - name: asked
    expression: object.spec.volumeClaimTemplates.map(t, string(t.spec.resources.requests.storage))
  - name: keys
    expression: object.spec.volumeClaimTemplates.map(t, "manifest-size.kubetend.io/" + t.metadata.name)
  - name: noted
    expression: variables.keys.map(key, object.metadata.?annotations[?(key)].orValue(""))
  - name: writer
    expression: string(request.?options.?fieldManager.orValue(request.userInfo.username))
  - name: applier
    expression: object.metadata.?annotations[?("kubetend.io/manifest-applier")].orValue("")
  - name: differing
    expression: variables.asked.transformList(i, size, !(isQuantity(size) && quantity(size).compareTo(quantity(variables.live[i]))
      == 0), i)
  - name: deploys
    expression: variables.writer in [variables.applier, "helm", "helm-controller", "kustomize-controller",
      "argocd-controller", "kubectl-client-side-apply"]
  - name: settled
    expression: variables.noted.transformList(i, size, size != "" && !(i in variables.differing) && (variables.deploys
      || (isQuantity(size) && quantity(size).compareTo(quantity(variables.live[i])) == 0)), i)
  - name: remaining
    expression: variables.noted.transformList(i, size, size != "" && !(i in variables.settled), i)
  - name: argo
    expression: size(variables.differing) > 0 && variables.writer == "argocd-controller"
  - name: applied
    expression: object.metadata.?managedFields.orValue([]).transformList(i, entry, entry.?manager.orValue("")
      == variables.writer && entry.?operation.orValue("") == "Apply" && entry.?fieldsV1[?"f:metadata"][?"f:annotations"].hasValue(),
      i)
  - name: lastApplied
    expression: object.metadata.?annotations[?("kubectl.kubernetes.io/last-applied-configuration")].orValue("")
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: 'variables.differing.map(i, JSONPatch{op: "replace", value: variables.live[i], path:
        "/spec/volumeClaimTemplates/" + string(i) + "/spec/resources/requests/storage"}) + (size(variables.differing)
        > 0 && !has(object.metadata.annotations) ? [JSONPatch{op: "add", path: "/metadata/annotations",
        value: {}}] : []) + variables.differing.map(i, JSONPatch{op: "add", path: "/metadata/annotations/"
        + jsonpatch.escapeKey(variables.keys[i]), value: variables.asked[i]}) + variables.settled.map(i,
        JSONPatch{op: "remove", path: "/metadata/annotations/" + jsonpatch.escapeKey(variables.keys[i])})
        + (size(variables.differing) > 0 ? [JSONPatch{op: "add", path: "/metadata/annotations/" + jsonpatch.escapeKey("kubetend.io/manifest-applier"),
        value: variables.writer}] : variables.applier != "" && size(variables.remaining) == 0 ? [JSONPatch{op:
        "remove", path: "/metadata/annotations/" + jsonpatch.escapeKey("kubetend.io/manifest-applier")}]
        : []) + (variables.argo && variables.lastApplied != "" ? [JSONPatch{op: "add", path: "/metadata/annotations/"
        + jsonpatch.escapeKey("kubectl.kubernetes.io/last-applied-configuration"), value: variables.lastApplied.replace(''"metadata":{"annotations":{"'',
        ''"metadata":{"annotations":{"'' + variables.keys[variables.differing[0]] + ''":"","'', 1)}] :
        []) + (variables.argo ? variables.applied.map(i, JSONPatch{op: "add", path: "/metadata/managedFields/"
        + string(i) + "/fieldsV1/f:metadata/f:annotations/f:" + jsonpatch.escapeKey(variables.keys[variables.differing[0]]),
        value: {}}) : [])'
---
apiVersion: admissionregistration.k8s.io/VERSION
kind: MutatingAdmissionPolicyBinding
metadata:
  name: kubetend-git-first
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: kubetend-git-first
  matchResources:
    namespaceSelector:
      matchLabels:
        kubetend.io/git-first: 'true'
---
apiVersion: admissionregistration.k8s.io/VERSION
kind: MutatingAdmissionPolicy
metadata:
  name: kubetend-git-first-claims
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - persistentvolumeclaims
  matchConditions:
  - name: applies
    expression: quantity(string(object.spec.resources.requests.storage)).isLessThan(quantity(string(oldObject.spec.resources.requests.storage)))
  variables:
  - name: live
    expression: string(oldObject.spec.resources.requests.storage)
  - name: asked
    expression: string(object.spec.resources.requests.storage)
  - name: capacity
    expression: string(oldObject.?status.?capacity[?"storage"].orValue(variables.live))
  - name: sentBefore
    expression: oldObject.metadata.?annotations[?("kubetend.io/requested-size")].orValue("")
  - name: sent
    expression: object.metadata.?annotations[?("kubetend.io/requested-size")].orValue("")
  - name: recovers
    expression: quantity(variables.asked).isGreaterThan(quantity(variables.capacity)) && (!(isQuantity(variables.sentBefore)
      && quantity(variables.sentBefore).compareTo(quantity(variables.live)) == 0) || (isQuantity(variables.sent)
      && quantity(variables.sent).compareTo(quantity(variables.asked)) == 0))
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: 'variables.recovers ? [] : [JSONPatch{op: "replace", path: "/spec/resources/requests/storage",
        value: variables.live}]'
---
apiVersion: admissionregistration.k8s.io/VERSION
kind: MutatingAdmissionPolicyBinding
metadata:
  name: kubetend-git-first-claims
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: kubetend-git-first-claims
  matchResources:
    namespaceSelector:
      matchLabels:
        kubetend.io/git-first: 'true'
