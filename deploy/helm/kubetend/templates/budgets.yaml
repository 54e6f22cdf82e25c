{{- if .Values.podDisruptionBudget.enabled }}
{{- range list "leader" "worker" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "kubetend.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: {{ $.Values.podDisruptionBudget.maxUnavailable }}
  # A Redis outage makes every pod unready, and must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "kubetend.selector" (list $ .) | nindent 6 }}
{{- end }}
{{- end }}
