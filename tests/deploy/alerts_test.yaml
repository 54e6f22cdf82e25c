# For `promtool test rules`: each alert stays quiet on a healthy fleet, and fires on its fault.
rule_files: [../../deploy/helm/kubetend/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy fleet, with a standby and a warning
    interval: 1m
    input_series:
      - series: 'kubetend_leader{job="kubetend",namespace="ops"}'
        values: 1x300
      - series: 'kubetend_leader{job="kubetend",namespace="ops",pod="standby"}'
        values: 0x300
      - series: 'kubetend_redis_up{job="kubetend",namespace="ops"}'
        values: 1x300
      - series: 'kubetend_kubernetes_up{job="kubetend",namespace="ops"}'
        values: 1x300
      - series: 'kubetend_workers{job="kubetend",namespace="ops"}'
        values: 2x300
      - series: 'kubetend_queue_age_seconds{job="kubetend",namespace="ops",system="gateway"}'
        values: 3x300
      - series: 'kubetend_failing_keys{job="kubetend",namespace="ops",system="tenants",outcome="refused"}'
        values: 1x300
      - series: 'kubetend_paused{job="kubetend",namespace="ops",system="etcd"}'
        values: 0x300
      - series: 'kubetend_findings{job="kubetend",namespace="ops",system="routing",code="no-slices",severity="warning"}'
        values: 1x300
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5h
        exp_samples: []
  - name: etcd is out of space, and three Services are dead until the tenth minute
    interval: 1m
    input_series:
      - series: 'kubetend_leader{job="kubetend",namespace="ops"}'
        values: 1x300
      - series: 'kubetend_findings{job="kubetend",namespace="ops",system="etcd",code="alarm",severity="critical"}'
        values: 1x300
      - series: 'kubetend_findings{job="kubetend",namespace="ops",system="routing",code="no-ready-endpoints",severity="error"}'
        values: 3x9 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="KubetendCriticalFinding"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KubetendCriticalFinding"}', value: 1}
          - {labels: '{alertname="KubetendErrorFinding"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="KubetendCriticalFinding"}', value: 1}
    alert_rule_test:
      - alertname: KubetendCriticalFinding
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: kubetend, namespace: ops, system: etcd, code: alarm, severity: critical}
            exp_annotations:
              summary: etcd reports alarm.
              description: "`kubetend findings etcd` gives the cause and the next step."
  - name: an error that passes within five minutes
    interval: 1m
    input_series:
      - series: 'kubetend_leader{job="kubetend",namespace="ops"}'
        values: 1x300
      - series: 'kubetend_findings{job="kubetend",namespace="ops",system="gateway",code="failing",severity="error"}'
        values: 1x3 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: []
  - name: no worker pages once
    interval: 1m
    input_series:
      - series: 'kubetend_leader{job="kubetend",namespace="ops"}'
        values: 1x300
      - series: 'kubetend_workers{job="kubetend",namespace="ops"}'
        values: 0x300
      - series: 'kubetend_findings{job="kubetend",namespace="ops",system="fleet",code="no-worker",severity="critical"}'
        values: 1x300
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="KubetendHasNoWorker"}', value: 1}
  - name: Redis is away
    interval: 1m
    input_series:
      - series: 'kubetend_leader{job="kubetend",namespace="ops"}'
        values: 0x300
      - series: 'kubetend_redis_up{job="kubetend",namespace="ops"}'
        values: 0x300
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="KubetendHasNoLeader"}', value: 1}
          - {labels: '{alertname="KubetendCannotReachRedis"}', value: 1}
  - name: slower troubles
    interval: 1m
    input_series:
      - series: 'kubetend_leader{job="kubetend",namespace="ops"}'
        values: 1x300
      - series: 'kubetend_kubernetes_up{job="kubetend",namespace="ops"}'
        values: 0x300
      - series: 'kubetend_queue_age_seconds{job="kubetend",namespace="ops",system="gateway"}'
        values: 200x300
      - series: 'kubetend_tenant_up{job="kubetend",namespace="ops",tenant="acme"}'
        values: 0x300
      - series: 'kubetend_failing_keys{job="kubetend",namespace="ops",system="tenants",outcome="failed"}'
        values: 1x300
      - series: 'kubetend_gateway_snapshot_present{job="kubetend",namespace="ops",controller="example.com/edge"}'
        values: 0x300
      - series: 'kubetend_paused{job="kubetend",namespace="ops",system="etcd"}'
        values: 1x300
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KubetendCannotReachKubernetes"}', value: 1}
          - {labels: '{alertname="KubetendQueueIsOld"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4h1m
        exp_samples:
          - {labels: '{alertname="KubetendCannotReachKubernetes"}', value: 1}
          - {labels: '{alertname="KubetendQueueIsOld"}', value: 1}
          - {labels: '{alertname="KubetendTenantIsDown"}', value: 1}
          - {labels: '{alertname="KubetendKeysAreFailing"}', value: 1}
          - {labels: '{alertname="KubetendGatewaySnapshotIsMissing"}', value: 1}
          - {labels: '{alertname="KubetendIsStillPaused"}', value: 1}
