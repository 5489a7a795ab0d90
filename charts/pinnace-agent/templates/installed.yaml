{{- if and .Values.upgradable (not .Values.managed) }}
{{- /* A default that was taken out with null must stay out. */}}
{{- $absent := fromYaml `
resources: {requests: {cpu: null, memory: null}, limits: {memory: null}}
podSecurityContext: {runAsNonRoot: null, runAsUser: null, runAsGroup: null, seccompProfile: null}
securityContext: {allowPrivilegeEscalation: null, readOnlyRootFilesystem: null, capabilities: null}` }}
{{- $values := omit .Values "apiServerURL" "apiServerCA" "token" "clusterNamespace" "proxy" | deepCopy | mergeOverwrite $absent }}
{{- range list "requests" "limits" }}
{{- if and $values.resources (not (hasKey ($.Values.resources | default dict) .)) }}{{ $_ := set $values.resources . nil }}{{ end }}
{{- end }}
{{- $_ := unset $values.image "tag" }}
{{- $_ := set $values "existingSecret" (include "agent.bootstrapSecret" .) }}
{{- $_ := set $values "existingProxySecret" (include "agent.proxySecret" .) }}
{{- /* With the revision, any `helm upgrade` makes the agent lay the Bundle's values over it again. */}}
{{- $_ := set $values "managed" (dict "secrets" (include "agent.secretsDigest" .) "revision" .Release.Revision) }}
# What the agent starts from when it upgrades itself. It names the Secrets, and has nothing that is in them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-installed" .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
data:
  values.yaml: {{ toPrettyJson $values | quote }}
{{- end }}
