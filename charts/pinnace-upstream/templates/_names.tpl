{{- define "upstream.selector" -}}
app.kubernetes.io/name: pinnace-upstream
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "upstream.labels" -}}
{{ include "upstream.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{- define "upstream.url" -}}
{{ required "url is missing: set it to where agents reach the upstream, as in --set url=https://fleet.example.com" .Values.url }}
{{- end }}

{{- define "upstream.host" -}}
{{ get (include "upstream.url" . | urlParse) "hostname" | lower }}
{{- end }}

{{/* The Secret with the user's CA, if there is one. */}}
{{- define "upstream.caSecret" -}}
{{ .Values.tls.caSecretName | default (empty .Values.tls.ca | ternary "" (printf "%s-ca" .Release.Name)) }}
{{- end }}

{{- define "upstream.endsTLSAtTraefik" -}}
{{- with .Values.ingress }}{{ if and .enabled (eq .mode "terminate") (eq .controller "traefik") }}yes{{ end }}{{ end }}
{{- end }}
