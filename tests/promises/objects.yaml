# For the commands that work on files. Releases recorded their JSON on it, so only add to it.
kind: List
apiVersion: v1
items:
  - apiVersion: v1
    kind: Namespace
    metadata: {name: shop}
  - apiVersion: v1
    kind: Node
    metadata: {name: node-a, labels: {topology.kubernetes.io/zone: zone-a}}
    status: &node
      nodeInfo: {kubeletVersion: v1.34.3}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Node
    metadata: {name: node-b, labels: {topology.kubernetes.io/zone: zone-b}}
    status: *node
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-0, namespace: shop, labels: {app: web}}
    spec: {nodeName: node-a, containers: [{name: web, ports: [{containerPort: 8080}]}]}
    status: {phase: Running, podIP: 10.244.0.10, conditions: [{type: Ready, status: "True"}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: cart-0, namespace: shop, labels: {app: cart}}
    spec: {nodeName: node-b, containers: [{name: cart}]}
    status: {phase: Running, podIP: 10.244.1.10, conditions: [{type: Ready, status: "True"}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: web, namespace: shop, uid: web}
    spec:
      type: NodePort
      clusterIP: 10.96.0.10
      selector: {app: web}
      internalTrafficPolicy: Local
      ports: [{name: http, port: 80, targetPort: 8080, nodePort: 30080}]
  - apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: {name: web, namespace: shop, labels: {kubernetes.io/service-name: web}}
    addressType: IPv4
    ports: [{name: http, port: 8080, protocol: TCP}]
    endpoints:
      - addresses: [10.244.0.10]
        conditions: {ready: true}
        nodeName: node-a
        zone: zone-a
        targetRef: {kind: Pod, namespace: shop, name: web-0}
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: closed, namespace: shop}
    spec: {podSelector: {matchLabels: {app: web}}, policyTypes: [Ingress]}
  - apiVersion: gateway.networking.k8s.io/v1
    kind: GatewayClass
    metadata: {name: edge}
    spec: {controllerName: example.com/edge}
  - apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    metadata: {name: edge, namespace: shop}
    spec: {gatewayClassName: edge, listeners: [{name: http, port: 80, protocol: HTTP}]}
  - apiVersion: gateway.networking.k8s.io/v1
    kind: HTTPRoute
    metadata: {name: web, namespace: shop}
    spec:
      parentRefs: [{name: edge}]
      hostnames: [shop.example.com]
      rules:
        - matches: [{path: {value: /cart}}]
          backendRefs: [{name: web, port: 80}]
        - backendRefs: [{name: missing, port: 80}]
