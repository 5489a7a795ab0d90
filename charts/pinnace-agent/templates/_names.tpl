{{- define "agent.selector" -}}
app.kubernetes.io/name: pinnace-agent
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "agent.labels" -}}
{{ include "agent.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{- define "agent.account" -}}
{{ .Values.serviceAccount.name | default .Release.Name }}
{{- end }}

{{- define "agent.image" -}}
{{- $image := .Values.image -}}
{{- $registry := .Values.cluster.registry | default .Values.global.cattle.systemDefaultRegistry | default $image.registry | trimSuffix "/" -}}
{{ list $registry $image.repository | compact | join "/" }}:{{ $image.tag | default .Chart.AppVersion }}{{ if $image.slim }}-slim{{ end }}
{{- end }}

{{- define "agent.bootstrapSecret" -}}
{{ .Values.existingSecret | default (printf "%s-bootstrap" .Release.Name) }}
{{- end }}

{{- define "agent.proxySecret" -}}
{{ .Values.existingProxySecret | default (empty .Values.proxy | ternary "" (printf "%s-proxy" .Release.Name)) }}
{{- end }}

{{- /* So that a change to them replaces the pod. */}}
{{- define "agent.secretsDigest" -}}
{{- if and .Values.managed .Values.proxy -}}
{{ print .Values.managed.secrets .Values.proxy | sha256sum }}
{{- else -}}
{{ .Values.managed.secrets | default (include (print .Template.BasePath "/secret.yaml") . | sha256sum) }}
{{- end -}}
{{- end }}
