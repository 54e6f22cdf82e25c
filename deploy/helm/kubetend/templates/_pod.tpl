{{- define "kubetend.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end -}}

{{- define "kubetend.settings" -}}
{{- $fixed := dict "systems" .Values.systems "namespaces" .Values.namespaces "home_namespace" .Release.Namespace -}}
{{- /* The empty address is every address, in IPv4 and IPv6. */ -}}
{{- $_ := set $fixed "monitoring" (dict "address" "") -}}
{{- $_ = set $fixed "flower" (dict "address" "") -}}
{{- if .Values.move.enabled -}}
  {{- $_ = set $fixed "volumes" (dict "move" (dict "image" (include "kubetend.image" .))) -}}
{{- end -}}
{{- toYaml (mergeOverwrite $fixed (deepCopy .Values.settings)) -}}
{{- end -}}

{{- define "kubetend.scheduling" -}}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" }}
{{- with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A container's probes. Takes (list DEFAULTS OVERRIDES), each by startup, liveness and readiness. */}}
{{- define "kubetend.probes" -}}
{{- range $name, $probe := mergeOverwrite (first .) (last . | default dict | deepCopy) }}
{{ $name }}Probe: {{ toJson $probe }}
{{- end }}
{{- end -}}

{{/* The pod of a leader, a worker or Flower. Takes (dict "root" "component" "port" "args"). */}}
{{- define "kubetend.pod" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
{{- $id := list $root .component -}}
{{- $own := get $values .component -}}
{{- $flower := eq .component "flower" -}}
metadata:
  labels:
    {{- include "kubetend.labels" $id | nindent 4 }}
    {{- with $values.podLabels }}{{ toYaml . | nindent 4 }}{{ end }}
  annotations:
    checksum/settings: {{ include "kubetend.settings" $root | sha256sum | quote }}
    {{- with $values.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- if $flower }}
  automountServiceAccountToken: false
  {{- else }}
  serviceAccountName: {{ include "kubetend.serviceAccount" $root }}
  {{- end }}
  # Service links would be named KUBETEND_*, like the settings.
  enableServiceLinks: false
  # So that we are not PID 1, which loses a SIGTERM that comes while Python starts.
  shareProcessNamespace: true
  terminationGracePeriodSeconds: {{ $own.terminationGracePeriodSeconds | default 30 }}
  securityContext: {{ toJson $values.podSecurityContext }}
  {{- with include "kubetend.scheduling" $root }}{{ trim . | nindent 2 }}{{ end }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "kubetend.selector" $id | nindent 10 }}
  containers:
    - name: {{ .component }}
      image: {{ include "kubetend.image" $root | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: {{ concat (list .component "--port" (toString .port)) .args | toJson }}
      env:
        - {name: KUBETEND_CONFIG, value: /etc/kubetend/settings/kubetend.yaml}
        - name: KUBETEND_REDIS_URL
          {{- if $values.redis.urlSecret }}
          valueFrom:
            secretKeyRef: {name: {{ quote $values.redis.urlSecret }}, key: url}
          {{- else }}
          value: {{ $values.redis.url | default (printf "redis://%s-redis:6379/0" (include "kubetend.fullname" $root)) | quote }}
          {{- end }}
        {{- if or $values.redis.existingSecret (include "kubetend.bundledRedis" $root) }}
        - name: KUBETEND_REDIS_PASSWORD
          valueFrom:
            secretKeyRef: {name: {{ include "kubetend.redisSecret" $root | quote }}, key: password}
        {{- end }}
        {{- if $flower }}
        - name: KUBETEND_FLOWER__BASIC_AUTH
          valueFrom:
            secretKeyRef: {name: {{ include "kubetend.flowerSecret" $root | quote }}, key: basic-auth}
        {{- end }}
        {{- with $values.extraEnv }}{{ toYaml . | nindent 8 }}{{ end }}
      ports:
        - {name: http, containerPort: {{ .port }}}
      {{- $live := dict "path" (ternary "/healthcheck" "/livez" $flower) "port" "http" }}
      {{- $ready := dict "path" (ternary "/healthcheck" "/readyz" $flower) "port" "http" }}
      {{- $probes := dict
        "startup" (dict "httpGet" $live "periodSeconds" 2 "failureThreshold" 60)
        "liveness" (dict "httpGet" $live "timeoutSeconds" 5)
        "readiness" (dict "httpGet" $ready "timeoutSeconds" 5) }}
      {{- include "kubetend.probes" (list $probes $own.probes) | trim | nindent 6 }}
      resources: {{ toJson $own.resources }}
      securityContext: {{ toJson $values.securityContext }}
      {{- $secrets := ternary list $values.secrets $flower }}
      {{- $secrets = append $secrets $values.redis.tlsSecret | compact | uniq }}
      volumeMounts:
        - {name: settings, mountPath: /etc/kubetend/settings, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- range $index, $name := $secrets }}
        - {name: secret-{{ $index }}, mountPath: /etc/kubetend/secrets/{{ $name }}, readOnly: true}
        {{- end }}
  volumes:
    - name: settings
      configMap: {name: {{ include "kubetend.fullname" $root }}-settings}
    - name: tmp
      emptyDir: {medium: Memory, sizeLimit: 16Mi}
    {{- range $index, $name := $secrets }}
    - name: secret-{{ $index }}
      secret: {secretName: {{ quote $name }}}
    {{- end }}
{{- end -}}
