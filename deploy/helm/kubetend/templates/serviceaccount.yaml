{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "kubetend.serviceAccount" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "kubetend.labels" (list . "rbac") | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
