# A Prometheus rule file. The chart narrows each selector to its own release.
groups:
  - name: kubetend
    rules:
      - alert: KubetendCriticalFinding
        expr: >-
          max by (namespace, job, system, code)
          (kubetend_findings{job="kubetend",severity="critical",code!="no-worker"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.system }} reports {{ $labels.code }}."
          description: "`kubetend findings {{ $labels.system }}` gives the cause and the next step."
      - alert: KubetendErrorFinding
        expr: >-
          max by (namespace, job, system, code)
          (kubetend_findings{job="kubetend",severity="error"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.system }} reports {{ $labels.code }}."
          description: "`kubetend findings {{ $labels.system }}` gives the cause and the next step."
      - alert: KubetendHasNoLeader
        expr: absent(kubetend_leader{job="kubetend"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No leader is active, so nothing is watched or scheduled.
          description: Check the leader pods and Redis with `kubetend doctor`.
      - alert: KubetendCannotReachRedis
        expr: max by (namespace, job) (kubetend_redis_up{job="kubetend"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No leader can reach Redis.
          description: Restore Redis. The fleet reconnects and lists everything again by itself.
      - alert: KubetendCannotReachKubernetes
        expr: max by (namespace, job) (kubetend_kubernetes_up{job="kubetend"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The leader cannot read the pause record from the API server.
          description: Run `kubetend doctor` to tell an outage from a missing permission.
      - alert: KubetendHasNoWorker
        expr: max by (namespace, job) (kubetend_workers{job="kubetend"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is live.
          description: Check the worker pods. Queued keys are kept until one returns.
      - alert: KubetendQueueIsOld
        expr: max by (namespace, job, system) (kubetend_queue_age_seconds{job="kubetend"}) > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.system }} has keys that waited {{ $value | humanizeDuration }}."
          description: Add workers, or look for slow passes in Flower.
      - alert: KubetendKeysAreFailing
        expr: >-
          max by (namespace, job, system) (kubetend_failing_keys{job="kubetend",outcome="failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.system }} keeps failing for {{ $value }} keys."
          description: "`kubetend status` lists each key with its error."
      - alert: KubetendIsStillPaused
        expr: max by (namespace, job, system) (kubetend_paused{job="kubetend"}) == 1
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.system }} has been paused for four hours."
          description: Run `kubetend resume {{ $labels.system }}` when the maintenance is over.
      - alert: KubetendGatewaySnapshotIsMissing
        expr: >-
          max by (namespace, job, controller) (kubetend_gateway_snapshot_present{job="kubetend"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Redis holds no statuses for {{ $labels.controller }}, so none are repaired.
          description: Have that controller publish a complete document again.
      - alert: KubetendTenantIsDown
        expr: max by (namespace, job, tenant) (kubetend_tenant_up{job="kubetend"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Tenant {{ $labels.tenant }} cannot be read, so its host copies stay as they are.
          description: "`kubetend tenants status` gives the error."
