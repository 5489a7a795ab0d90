{{- if and .Values.database.secretName (not (dig "encryption" "secretName" "" .Values.AsMap)) }}
{{- $name := include "upstream.keySecret" . }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace $name }}
# The key that encrypts the database. Without it, the database cannot be read.
apiVersion: v1
kind: Secret
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "upstream.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
# A tool that renders without the cluster makes another key each time, which must never replace this one.
immutable: true
data:
  key: {{ dig "data" "key" (randBytes 32 | b64enc) $existing | quote }}
{{- end }}
