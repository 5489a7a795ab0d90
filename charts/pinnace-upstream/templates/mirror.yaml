{{- if and .Values.mirror.enabled (not .Values.mirror.kubeconfigSecretName) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "upstream.labels" . | nindent 4 }}
---
# The chart pinnace-crds has the role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "%s:%s:mirror" .Release.Namespace .Release.Name | quote }}
  labels: {{- include "upstream.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pinnace-mirror
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
