{{- if .Values.rbac.create }}
{{- /* The rules for each namespace; under "", those for the whole cluster. */}}
{{- $rules := dict }}
{{- $served := .Values.namespaces | default (list "") }}
{{- $scopes := dict "served" $served "cluster" (list "") "home" (list .Release.Namespace) }}
{{- $declared := .Files.Get "files/permissions.yaml" | fromYaml }}
{{- $needs := list }}
{{- range $feature, $on := include "kubetend.features" . | fromJson }}
  {{- range ternary list (get $declared $feature) (empty $on) }}
    {{- if kindIs "slice" $on }}
      {{- $_ := set .rule "resourceNames" $on }}
    {{- end }}
    {{- $needs = append $needs . }}
  {{- end }}
{{- end }}
{{- range .Values.rbac.extraRules }}
  {{- $needs = append $needs (dict "scope" "served" "rule" .) }}
{{- end }}
{{- range $need := $needs }}
  {{- range $namespace := get $scopes $need.scope }}
    {{- $_ := set $rules $namespace (append (get $rules $namespace | default list) $need.rule) }}
  {{- end }}
{{- end }}

{{- $name := printf "%s-%s" .Release.Namespace (include "kubetend.fullname" .) }}
{{- range $namespace, $granted := $rules }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- range list $kind (print $kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "kubetend.labels" (list $ "rbac") | nindent 4 }}
{{- if eq . $kind }}
rules:
  {{- uniq $granted | toYaml | nindent 2 }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "kubetend.serviceAccount" $ }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
