# Written by `./dev python -m deploy.generate`.
apiVersion: admissionregistration.k8s.io/VERSION
kind: MutatingAdmissionPolicy
metadata:
  name: kubetend-git-first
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
  - name: same-templates
    expression: has(object.spec.volumeClaimTemplates) && has(oldObject.spec.volumeClaimTemplates) && object.spec.volumeClaimTemplates.map(t,
      t.metadata.name) == oldObject.spec.volumeClaimTemplates.map(t, t.metadata.name)
  variables:
  - name: names
    expression: object.spec.volumeClaimTemplates.map(t, t.metadata.name)
  - name: live
    expression: oldObject.spec.volumeClaimTemplates.map(t, string(t.spec.resources.requests.storage))
  - name: asked
    expression: object.spec.volumeClaimTemplates.map(t, string(t.spec.resources.requests.storage))
  - name: requests
    expression: variables.names.map(n, object.metadata.?annotations[?("size.kubetend.io/" + n)].orValue(""))
  - name: previous
    expression: variables.names.map(n, object.metadata.?annotations[?("manifest-size.kubetend.io/" + n)].orValue(""))
  - name: raised
    expression: variables.asked.transformList(i, size, quantity(size).isGreaterThan(quantity(variables.live[i]))
      && (!isQuantity(variables.requests[i]) || variables.requests[i] == variables.previous[i] || quantity(size).isGreaterThan(quantity(variables.requests[i]))),
      i)
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: 'variables.live.transformList(i, size, JSONPatch{op: "replace", value: size, path: "/spec/volumeClaimTemplates/"
        + string(i) + "/spec/resources/requests/storage"}) + (size(variables.raised) > 0 && !has(object.metadata.annotations)
        ? [JSONPatch{op: "add", path: "/metadata/annotations", value: {}}] : []) + variables.raised.map(i,
        JSONPatch{op: "add", path: "/metadata/annotations/" + jsonpatch.escapeKey("size.kubetend.io/"
        + variables.names[i]), value: variables.asked[i]}) + variables.raised.map(i, JSONPatch{op: "add",
        path: "/metadata/annotations/" + jsonpatch.escapeKey("manifest-size.kubetend.io/" + variables.names[i]),
        value: variables.asked[i]}) + (size(variables.raised) > 0 && !object.metadata.?annotations[?"kubetend.io/template"].hasValue()
        ? [JSONPatch{op: "add", path: "/metadata/annotations/" + jsonpatch.escapeKey("kubetend.io/template"),
        value: "keep"}] : [])'
---
apiVersion: admissionregistration.k8s.io/VERSION
kind: MutatingAdmissionPolicyBinding
metadata:
  name: kubetend-git-first
spec:
  policyName: kubetend-git-first
  matchResources:
    namespaceSelector:
      matchLabels:
        kubetend.io/git-first: 'true'
