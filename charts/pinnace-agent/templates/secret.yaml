{{- /* In an upgrade from the upstream, the site's Secrets count over these, so they would change nothing. */}}
{{- if .Values.managed }}
{{- range list "apiServerURL" "apiServerCA" "token" "clusterNamespace" }}
{{- if get $.Values . }}
{{- fail (printf "%s has no effect in the Bundle's values: take it out, and change it at the site with helm upgrade, or name another Secret in existingSecret" .) }}
{{- end }}
{{- end }}
{{- if and .Values.proxy .Values.existingProxySecret }}
{{- fail "proxy has no effect in the Bundle's values, since this site has one in a Secret: take it out, and name another Secret in existingProxySecret" }}
{{- end }}
{{- end }}
{{- if not .Values.existingSecret }}
{{- $remedy := "give the token's values with -f values.yaml, or name a Secret in existingSecret" }}
{{- $values := pick .Values "apiServerURL" "apiServerCA" "token" "clusterNamespace" }}
{{- range list "apiServerURL" "token" }}
{{- $_ := required (printf "%s is missing: %s" . $remedy) (get $values .) }}
{{- end }}
{{- if and (eq .Values.agentTLSMode "strict") (not .Values.apiServerCA) }}
{{- fail "agentTLSMode strict needs an apiServerCA" }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ printf "%s-bootstrap" .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
data:
  values: {{ toYaml $values | b64enc }}
{{- end }}
{{- if and .Values.proxy (not .Values.existingProxySecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ printf "%s-proxy" .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
data:
  proxy: {{ .Values.proxy | b64enc }}
{{- end }}
