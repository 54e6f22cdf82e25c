# No image is published. Build the Dockerfile, push it to your registry, and name it here.
image:
  repository: kubetend
  tag: "" # by default the chart's appVersion
  digest: "" # outranks the tag
  pullPolicy: IfNotPresent
  pullSecrets: []

# The systems to run. Only these are granted any permission.
systems: [volumes, gateway, tenants, etcd, routing]
# The namespaces to serve, which must exist. [] is the whole cluster.
namespaces: []
# The rest of the settings file, as in docs/reference.md. It goes into a ConfigMap: no secrets.
settings: {}

# Secrets, such as etcd certificates, that leaders and workers find in /etc/kubetend/secrets/<name>/.
secrets: []
extraEnv: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# These satisfy the `restricted` Pod Security Standard.
# OpenShift assigns its own ids: there, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

serviceAccount:
  create: true
  name: "" # by default the release's full name
  annotations: {}

rbac:
  create: true
  extraRules: [] # granted wherever the fleet serves

leader:
  replicas: 2
  # Timings for the `startup`, `liveness` and `readiness` probes, merged over the chart's own.
  # For example: {startup: {failureThreshold: 150}, liveness: {timeoutSeconds: 10}}
  probes: {}
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}

worker:
  replicas: 2
  concurrency: 4
  terminationGracePeriodSeconds: 630 # longer than any task's time limit
  probes: {} # as for the leader
  resources:
    requests: {cpu: 200m, memory: 384Mi}
    limits: {memory: 1536Mi}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

flower:
  enabled: true
  # A Secret whose key `basic-auth` holds user:password. Without one, Helm makes a password;
  # Argo CD and `helm template` cannot keep one, so there it is required.
  existingSecret: ""
  probes: {} # as for the leader
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 512Mi}

redis:
  # Set this to use your own Redis instead of the bundled one. It must not hold the password.
  url: ""
  # Or name a Secret whose key `url` holds the whole address, with any passwords.
  urlSecret: ""
  # A Secret whose key `password` holds the password. For the bundled Redis, as for Flower.
  existingSecret: ""
  # A Secret with certificates, mounted like `secrets` but in Flower too. Name its files in the URL.
  tlsSecret: ""

  # The rest is for the bundled Redis.
  image: redis:8-alpine
  # When it is this full, Redis refuses writes instead of being killed. For example: 600mb.
  # By default half of the memory limit, because rewriting its log can take as much again.
  maxmemory: ""
  probes: {} # `liveness` and `readiness`, as for the leader
  persistence:
    enabled: true
    size: 1Gi
    storageClass: ""
  networkPolicy:
    enabled: true
    extraFrom: [] # peers besides the fleet, such as a controller that sends tasks
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

# The policy of `kubetend volumes policy`, for namespaces labelled kubetend.io/git-first=true.
# It stays when this is switched off or the chart is uninstalled, since manifests may depend on it.
gitFirst:
  enabled: false
  apiVersion: "" # v1, v1beta1 or v1alpha1; by default the one that the cluster serves

# Switches `kubetend volumes move` on, with this chart's image for the pods that copy. The fleet may
# then create and delete pods and claims where it serves, and patch any PersistentVolume.
move:
  enabled: false

# Scales the workers on kubetend_queue_depth. Needs KEDA, and a Prometheus that scrapes the leaders.
keda:
  enabled: false
  prometheusAddress: ""
  minReplicas: 1
  maxReplicas: 10
  keysPerWorker: 200

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
