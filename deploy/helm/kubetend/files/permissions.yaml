# What each feature needs. Written by `./dev python -m deploy.generate`.
etcd: []
fleet:
- scope: home
  rule:
    apiGroups: ['']
    resources: [configmaps]
    resourceNames: [kubetend-pause]
    verbs: [get, list, watch]
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
gateway:
- scope: served
  rule:
    apiGroups: ['']
    resources: [services]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: ['']
    resources: [events]
    verbs: [create]
- scope: cluster
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [gateways/status]
    verbs: [update]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [listenersets]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [listenersets/status]
    verbs: [update]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes/status]
    verbs: [update]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [grpcroutes]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [grpcroutes/status]
    verbs: [update]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [tlsroutes]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [tlsroutes/status]
    verbs: [update]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [tcproutes]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [tcproutes/status]
    verbs: [update]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [udproutes]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [udproutes/status]
    verbs: [update]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [backendtlspolicies]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [backendtlspolicies/status]
    verbs: [update]
- scope: served
  rule:
    apiGroups: [gateway.nginx.org]
    resources: [nginxgateways]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: [gateway.nginx.org]
    resources: [nginxgateways/status]
    verbs: [update]
gateway.audit:
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [referencegrants]
    verbs: [get, list]
- scope: served
  rule:
    apiGroups: ['']
    resources: [configmaps]
    verbs: [get]
- scope: served
  rule:
    apiGroups: ['']
    resources: [services]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [listenersets]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [grpcroutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [tlsroutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [tcproutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [udproutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [backendtlspolicies]
    verbs: [list]
gateway.audit_secrets:
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [referencegrants]
    verbs: [get, list]
- scope: served
  rule:
    apiGroups: ['']
    resources: [configmaps]
    verbs: [get]
- scope: served
  rule:
    apiGroups: ['']
    resources: [secrets]
    verbs: [get]
- scope: served
  rule:
    apiGroups: ['']
    resources: [services]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [listenersets]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [grpcroutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [tlsroutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [tcproutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [udproutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [backendtlspolicies]
    verbs: [list]
gateway.compute:
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [referencegrants]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch]
gateway.compute_secrets:
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [referencegrants]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch]
- scope: served
  rule:
    apiGroups: ['']
    resources: [secrets]
    verbs: [get, list, watch]
gateway.gateway_class_status:
- scope: cluster
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status]
    verbs: [update]
routing:
- scope: served
  rule:
    apiGroups: ['']
    resources: [events]
    verbs: [create]
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [nodes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: ['']
    resources: [services]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
routing.read_pods:
- scope: served
  rule:
    apiGroups: ['']
    resources: [pods]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [namespaces]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [policy.networking.k8s.io]
    resources: [adminnetworkpolicies]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [policy.networking.k8s.io]
    resources: [baselineadminnetworkpolicies]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [policy.networking.k8s.io]
    resources: [clusternetworkpolicies]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [grpcroutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [tlsroutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [tcproutes]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [udproutes]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list]
- scope: served
  rule:
    apiGroups: ['']
    resources: [events]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [cilium.io]
    resources: [ciliumnetworkpolicies]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [cilium.io]
    resources: [ciliumclusterwidenetworkpolicies]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [crd.projectcalico.org]
    resources: [networkpolicies]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [crd.projectcalico.org]
    resources: [globalnetworkpolicies]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [crd.antrea.io]
    resources: [networkpolicies]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: [crd.antrea.io]
    resources: [clusternetworkpolicies]
    verbs: [list]
tenants:
- scope: cluster
  rule:
    apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, watch, create, update, patch, delete]
- scope: cluster
  rule:
    apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [namespaces]
    verbs: [get, create]
- scope: home
  rule:
    apiGroups: ['']
    resources: [configmaps]
    verbs: [get, create]
- scope: cluster
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes, tlsroutes, gateways]
    verbs: [list]
tenants.check_backends:
- scope: served
  rule:
    apiGroups: ['']
    resources: [services]
    verbs: [list]
tenants.check_certificates:
- scope: served
  rule:
    apiGroups: ['']
    resources: [secrets]
    verbs: [list]
tenants.check_endpoints:
- scope: served
  rule:
    apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
tenants.copy_certificates:
- scope: served
  rule:
    apiGroups: ['']
    resources: [secrets]
    verbs: [list, get, watch, create, update, delete]
tenants.endpoint_cidrs:
- scope: served
  rule:
    apiGroups: ['']
    resources: [services]
    verbs: [list, get, watch, create, update, delete]
- scope: served
  rule:
    apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, get, watch, create, update, delete]
tenants.gateways:
- scope: served
  rule:
    apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [list, get, watch, create, update, delete, patch]
tenants.secret_at_home:
- scope: home
  rule:
    apiGroups: ['']
    resources: [secrets]
    resourceNames: [NAME]
    verbs: [get]
tenants.secret_elsewhere:
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [secrets]
    resourceNames: [NAME]
    verbs: [get]
tenants.virtual_clusters:
- scope: served
  rule:
    apiGroups: [tenancy.x-k8s.io]
    resources: [virtualclusters]
    verbs: [list]
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [secrets]
    verbs: [get]
volumes:
- scope: served
  rule:
    apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch, delete]
- scope: served
  rule:
    apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, watch, create, patch, delete]
- scope: served
  rule:
    apiGroups: ['']
    resources: [persistentvolumeclaims, pods]
    verbs: [list, patch]
- scope: served
  rule:
    apiGroups: ['']
    resources: [pods/eviction]
    verbs: [create]
- scope: served
  rule:
    apiGroups: ['']
    resources: [resourcequotas]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [pingcap.com]
    resources: [tidbclusters]
    verbs: [get, list, watch, patch]
- scope: served
  rule:
    apiGroups: [pingcap.com]
    resources: [tidbclusters/finalizers]
    verbs: [update]
- scope: cluster
  rule:
    apiGroups: [storage.k8s.io]
    resources: [storageclasses, volumeattributesclasses]
    verbs: [list]
- scope: served
  rule:
    apiGroups: ['']
    resources: [events]
    verbs: [create]
volumes.move.image:
- scope: served
  rule:
    apiGroups: ['']
    resources: [pods, persistentvolumeclaims]
    verbs: [get, create, delete]
- scope: served
  rule:
    apiGroups: ['']
    resources: [pods/log]
    verbs: [get]
- scope: served
  rule:
    apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
- scope: served
  rule:
    apiGroups: [apps]
    resources: [statefulsets/finalizers]
    verbs: [update]
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [persistentvolumes]
    verbs: [get, patch]
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [nodes]
    verbs: [get]
volumes.read_events:
- scope: served
  rule:
    apiGroups: ['']
    resources: [events]
    verbs: [list]
volumes.usage.source:
- scope: cluster
  rule:
    apiGroups: ['']
    resources: [nodes/proxy]
    verbs: [get]
