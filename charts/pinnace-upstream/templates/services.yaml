{{- range $port, $service := dict "agents" .Values.agentService "admin" .Values.adminService }}
{{- $annotations := deepCopy ($service.annotations | default dict) }}
{{- if and (eq $port "agents") (include "upstream.endsTLSAtTraefik" $) }}
{{- $annotations = merge $annotations (dict
  "traefik.ingress.kubernetes.io/service.serversscheme" "https"
  "traefik.ingress.kubernetes.io/service.serverstransport" (printf "%s-%s@kubernetescrd" $.Release.Namespace $.Release.Name)) }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ printf "%s-%s" $.Release.Name $port | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "upstream.labels" $ | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  externalTrafficPolicy: {{ $service.externalTrafficPolicy }}
  {{- end }}
  selector: {{- include "upstream.selector" $ | nindent 4 }}
  ports:
    - name: https
      port: {{ $service.port }}
      targetPort: {{ $port }}
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
