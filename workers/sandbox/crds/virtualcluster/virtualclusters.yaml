# A schemaless stand-in. Like the real CRD, it has no status subresource.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualclusters.tenancy.x-k8s.io
spec:
  group: tenancy.x-k8s.io
  scope: Namespaced
  names: {kind: VirtualCluster, plural: virtualclusters, singular: virtualcluster, shortNames: [vc]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
