{{- $owned := dict "systems" "systems" "namespaces" "namespaces" "home_namespace" "--namespace" "redis_url" "redis.url" "redis_password" "redis.existingSecret" "worker.concurrency" "worker.concurrency" "flower.basic_auth" "flower.existingSecret" }}
{{- range $setting, $instead := $owned }}
  {{- if or (hasKey ($.Values.settings | default dict) $setting) (include "kubetend.isSet" (list $.Values.settings $setting)) }}
    {{- fail (printf "settings.%s belongs to the chart: use %s instead" $setting $instead) }}
  {{- end }}
{{- end }}
{{- if regexMatch "://[^/]*:[^/]*@|password=" .Values.redis.url }}
  {{- fail "redis.url holds a password, which every pod's spec would show: use redis.existingSecret or redis.urlSecret" }}
{{- end }}
{{- include "kubetend.requireLastingPasswords" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kubetend.metadata" (list . "settings") | nindent 2 }}
data:
  kubetend.yaml: |
    {{- include "kubetend.settings" . | nindent 4 }}
