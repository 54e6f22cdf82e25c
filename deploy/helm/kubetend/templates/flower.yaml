{{- if .Values.flower.enabled }}
{{- $id := list . "flower" }}
{{- if not .Values.flower.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "kubetend.flowerSecret" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "kubetend.metadata" $id | nindent 2 }}
data:
  basic-auth: {{ dig "data" "basic-auth" (printf "admin:%s" (randAlphaNum 32) | b64enc) $kept | quote }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubetend.metadata" $id | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "kubetend.selector" $id | nindent 6 }}
  template:
    {{- include "kubetend.pod" (dict "root" . "component" "flower" "port" 5555 "args" list) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kubetend.metadata" $id | nindent 2 }}
spec:
  selector:
    {{- include "kubetend.selector" $id | nindent 4 }}
  ports:
    - {name: http, port: 5555, targetPort: http}
{{- end }}
