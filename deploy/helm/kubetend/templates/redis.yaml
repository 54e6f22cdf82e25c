{{- if include "kubetend.bundledRedis" . }}
{{- $id := list . "redis" }}
{{- $redis := .Values.redis }}
{{- if not $redis.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "kubetend.redisSecret" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "kubetend.metadata" $id | nindent 2 }}
data:
  password: {{ dig "data" "password" (randAlphaNum 32 | b64enc) $kept | quote }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "kubetend.metadata" $id | nindent 2 }}
spec:
  selector:
    {{- include "kubetend.selector" $id | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "kubetend.metadata" $id | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "kubetend.fullname" . }}-redis
  selector:
    matchLabels:
      {{- include "kubetend.selector" $id | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kubetend.selector" $id | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- with include "kubetend.scheduling" . }}{{ trim . | nindent 6 }}{{ end }}
      containers:
        - name: redis
          image: {{ quote $redis.image }}
          # printenv drops the line break that `echo` leaves in a Secret, as the fleet does.
          command:
            - sh
            - -c
            - >-
              exec redis-server --bind '*' '-::*' --port 6379 --dir /data --appendonly yes --save ""
              --maxmemory {{ $redis.maxmemory | default "$((MEMORY_LIMIT / 2))" }}
              --maxmemory-policy noeviction --requirepass "$(printenv REDISCLI_AUTH)"
          env:
            - name: MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory}
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: {{ include "kubetend.redisSecret" . | quote }}, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          {{- $ping := list "sh" "-c" "REDISCLI_AUTH=$(printenv REDISCLI_AUTH) redis-cli -p 6379 ping | grep -q PONG" }}
          {{- $probes := dict
            "liveness" (dict "tcpSocket" (dict "port" "redis") "timeoutSeconds" 5)
            "readiness" (dict "exec" (dict "command" $ping) "periodSeconds" 5 "timeoutSeconds" 5) }}
          {{- include "kubetend.probes" (list $probes $redis.probes) | trim | nindent 10 }}
          resources: {{ toJson $redis.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - {name: data, mountPath: /data}
  {{- if $redis.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $redis.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $redis.persistence.size }}}
  {{- else }}
      volumes:
        - {name: data, emptyDir: {}}
  {{- end }}
{{- if $redis.networkPolicy.enabled }}
---
# Whoever can write to Redis can drive the workers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kubetend.metadata" $id | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "kubetend.selector" $id | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 6379, protocol: TCP}
      from:
        {{- range list "leader" "worker" "flower" }}
        - podSelector:
            matchLabels:
              {{- include "kubetend.selector" (list $ .) | nindent 14 }}
        {{- end }}
        {{- with $redis.networkPolicy.extraFrom }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
{{- end }}
