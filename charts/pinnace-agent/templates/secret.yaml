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
