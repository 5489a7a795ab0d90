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
{{- $registry := .Values.global.cattle.systemDefaultRegistry | default $image.registry | trimSuffix "/" -}}
{{ list $registry $image.repository | compact | join "/" }}:{{ $image.tag | default .Chart.AppVersion }}{{ if $image.slim }}-slim{{ end }}
{{- end }}
