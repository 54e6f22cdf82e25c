{{- if .Values.gitFirst.enabled }}
{{- $version := .Values.gitFirst.apiVersion }}
{{- range list "v1" "v1beta1" "v1alpha1" }}
  {{- if and (not $version) ($.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .)) }}
    {{- $version = . }}
  {{- end }}
{{- end }}
{{- if not $version }}
  {{- fail "gitFirst.enabled: this cluster does not serve MutatingAdmissionPolicy. Ask by annotation instead (docs/volumes.md), or set gitFirst.apiVersion when rendering without a cluster." }}
{{- end }}
{{ .Files.Get "files/git-first.yaml" | replace "k8s.io/VERSION" (printf "k8s.io/%s" $version) }}
{{- end }}
