{{- $id := list . "worker" -}}
{{- $args := list "--concurrency" (toString .Values.worker.concurrency) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubetend.metadata" $id | nindent 2 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "kubetend.selector" $id | nindent 6 }}
  template:
    {{- include "kubetend.pod" (dict "root" . "component" "worker" "port" 9802 "args" $args) | nindent 4 }}
{{- if .Values.keda.enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "kubetend.metadata" $id | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "kubetend.fullname" . }}-worker}
  minReplicaCount: {{ .Values.keda.minReplicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  triggers:
    # A backlog waits in the ledger, so the length of the broker's list would not show it.
    - type: prometheus
      metadata:
        serverAddress: {{ required "keda.prometheusAddress must name the Prometheus that scrapes the leaders" .Values.keda.prometheusAddress | quote }}
        query: sum(kubetend_queue_depth{ {{- include "kubetend.series" . -}} })
        threshold: {{ .Values.keda.keysPerWorker | int | quote }}
{{- end }}
