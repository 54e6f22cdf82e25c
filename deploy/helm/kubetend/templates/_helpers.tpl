{{/* Short enough for a suffix and a StatefulSet's revision hash. */}}
{{- define "kubetend.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-kubetend" .Release.Name) (contains "kubetend" .Release.Name) -}}
{{- $name | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{- define "kubetend.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "kubetend.fullname" .) -}}
{{- end -}}

{{/* Not empty when the chart runs its own Redis. */}}
{{- define "kubetend.bundledRedis" -}}
{{- if not (or .Values.redis.url .Values.redis.urlSecret) }}true{{ end -}}
{{- end -}}

{{- define "kubetend.redisSecret" -}}
{{- .Values.redis.existingSecret | default (printf "%s-redis" (include "kubetend.fullname" .)) -}}
{{- end -}}

{{- define "kubetend.flowerSecret" -}}
{{- .Values.flower.existingSecret | default (printf "%s-flower" (include "kubetend.fullname" .)) -}}
{{- end -}}

{{/*
A password that the chart makes lasts only if the next rendering can look it up. Without a cluster,
as under Argo CD, `lookup` gives nothing at all; with one, even an empty list is an object.
*/}}
{{- define "kubetend.requireLastingPasswords" -}}
{{- $unset := list -}}
{{- if and (include "kubetend.bundledRedis" .) (not .Values.redis.existingSecret) -}}
  {{- $unset = append $unset "redis.existingSecret (a Secret with the key `password`)" -}}
{{- end -}}
{{- if and .Values.flower.enabled (not .Values.flower.existingSecret) -}}
  {{- $unset = append $unset "flower.existingSecret (a Secret whose key `basic-auth` holds user:password)" -}}
{{- end -}}
{{- if and $unset (not (lookup "v1" "Secret" .Release.Namespace "")) -}}
  {{- fail (printf "This rendering cannot see the cluster, so it would make new passwords each time: set %s. To preview a Helm release, use --dry-run=server." (join " and " $unset)) -}}
{{- end -}}
{{- end -}}

{{/* Takes (list SETTINGS "a.b"), and is not empty when that setting has a value. */}}
{{- define "kubetend.isSet" -}}
{{- $value := first . -}}
{{- range splitList "." (last .) -}}
  {{- $value = get ($value | default dict) . -}}
{{- end -}}
{{- if $value }}true{{ end -}}
{{- end -}}

{{/* Picks this release's series in PromQL. */}}
{{- define "kubetend.series" -}}
namespace="{{ .Release.Namespace }}",service="{{ include "kubetend.fullname" . }}-metrics"
{{- end -}}

{{/* The templates from here on take (list $ COMPONENT). */}}

{{- define "kubetend.selector" -}}
app.kubernetes.io/name: kubetend
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "kubetend.labels" -}}
{{- $root := first . -}}
{{ include "kubetend.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* It ends inside `labels`, so a caller may add more. */}}
{{- define "kubetend.metadata" -}}
{{- $root := first . -}}
name: {{ include "kubetend.fullname" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "kubetend.labels" . | nindent 2 }}
{{- end -}}
