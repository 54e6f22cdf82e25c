image: {repository: localhost/kubetend, tag: test}
systems: [volumes]
namespaces: [chart]

# One emulated CPU takes minutes to start these, and frequent probes would starve it.
leader:
  replicas: 1
  probes: &patient
    startup: {periodSeconds: 10, timeoutSeconds: 30, failureThreshold: 90}
    liveness: {periodSeconds: 60, timeoutSeconds: 60}
    readiness: {periodSeconds: 15, timeoutSeconds: 60}
worker: {replicas: 1, concurrency: 1, probes: *patient}
flower: {probes: *patient}
redis:
  image: localhost/redis:test
  persistence: {size: 64Mi}
  probes:
    liveness: {periodSeconds: 60, timeoutSeconds: 60}
    readiness: {periodSeconds: 30, timeoutSeconds: 60}
