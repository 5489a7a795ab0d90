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

{{/* The Secret with the database's key. With SQLite there is none by default, since the key is on the volume. */}}
{{- define "upstream.keySecret" -}}
{{ dig "encryption" "secretName" "" .Values.AsMap | default (empty .Values.database.secretName | ternary "" (printf "%s-encryption" .Release.Name)) }}
{{- end }}
