{{- $id := list . "leader" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubetend.metadata" $id | nindent 2 }}
spec:
  replicas: {{ .Values.leader.replicas }}
  selector:
    matchLabels:
      {{- include "kubetend.selector" $id | nindent 6 }}
  template:
    {{- include "kubetend.pod" (dict "root" . "component" "leader" "port" 9801 "args" list) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kubetend.metadata" (list . "metrics") | nindent 2 }}
spec:
  clusterIP: None
  # A leader that has lost Redis is unready, and that is when its metrics matter most.
  publishNotReadyAddresses: true
  selector:
    {{- include "kubetend.selector" $id | nindent 4 }}
  ports:
    - {name: metrics, port: 9801, targetPort: http}
