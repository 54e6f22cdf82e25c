{{/*
The features of files/permissions.yaml that these values switch on, as JSON. Each maps to true,
or to the names of the objects that its rules are limited to.
*/}}
{{- define "kubetend.features" -}}
{{- $on := dict "fleet" true }}
{{- range .Values.systems }}
  {{- $_ := set $on . true }}
{{- end }}

{{- $_ := set $on "volumes.read_events" (and $on.volumes (dig "read_events" true (.Values.settings.volumes | default dict))) }}
{{- $_ := set $on "volumes.usage.source" (and $on.volumes (eq "kubelet" (dig "usage" "source" "" (.Values.settings.volumes | default dict) | toString))) }}
{{- $_ := set $on "volumes.move.image" (and $on.volumes (not (empty (include "kubetend.isSet" (list (include "kubetend.settings" . | fromYaml) "volumes.move.image"))))) }}

{{- $_ := set $on "routing.read_pods" (and $on.routing (dig "read_pods" true (.Values.settings.routing | default dict))) }}

{{- $gateway := .Values.settings.gateway | default dict }}
{{- range $power := list "audit" "compute" }}
  {{- $wanted := and $on.gateway (not (empty (dig $power (eq $power "audit") $gateway))) }}
  {{- $_ := set $on (printf "gateway.%s" $power) (and $wanted (not $gateway.read_secrets)) }}
  {{- $_ := set $on (printf "gateway.%s_secrets" $power) (and $wanted (not (empty $gateway.read_secrets))) }}
{{- end }}
{{- $_ := set $on "gateway" (and $on.gateway (not (empty (or $gateway.controllers $gateway.compute)))) }}
{{- $_ := set $on "gateway.gateway_class_status" (and $on.gateway (dig "gateway_class_status" true $gateway)) }}

{{- $tenants := .Values.settings.tenants | default dict }}
{{- $_ := set $on "tenants" (and $on.tenants (not (empty (or $tenants.clusters $tenants.virtual_clusters)))) }}
{{- if $on.tenants }}
  {{- $_ := set $on "tenants.check_backends" (dig "check_backends" true $tenants) }}
  {{- $_ := set $on "tenants.virtual_clusters" $tenants.virtual_clusters }}
  {{- $_ := set $on "tenants.check_certificates" $tenants.check_certificates }}
  {{- $_ := set $on "tenants.check_endpoints" (dig "check_endpoints" true $tenants) }}
  {{- $policies := $tenants.clusters | default list }}
  {{- if $tenants.virtual_clusters }}
    {{- $policies = concat $policies (values ($tenants.virtual_cluster_policies | default dict)) (list dict) }}
  {{- end }}
  {{- range $policy := $policies }}
    {{- range list "copy_certificates" "endpoint_cidrs" "gateways" }}
      {{- $own := index $policy . }}
      {{- if ternary (get ($tenants.defaults | default dict) .) $own (kindIs "invalid" $own) }}
        {{- $_ := set $on (print "tenants." .) true }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- range $tenants.clusters }}
    {{- with .secret }}
      {{- $atHome := eq (.namespace | default $.Release.Namespace | toString) $.Release.Namespace }}
      {{- $feature := ternary "tenants.secret_at_home" "tenants.secret_elsewhere" $atHome }}
      {{- $_ := set $on $feature (append (get $on $feature | default list) .name | sortAlpha | uniq) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $on }}
{{- end -}}
