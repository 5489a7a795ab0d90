{{- if and .Values.tls.secretName (not (include "upstream.caSecret" .)) (ne .Values.agentTLSMode "system-store") }}
{{- fail "agents would not trust tls.secretName: give its CA in tls.ca or tls.caSecretName, or for a public CA set agentTLSMode=system-store" }}
{{- end }}
{{- if and .Values.tls.ca (not .Values.tls.caSecretName) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "upstream.caSecret" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "upstream.labels" . | nindent 4 }}
data:
  {{ .Values.tls.caSecretKey | quote }}: {{ .Values.tls.ca | b64enc }}
{{- end }}
