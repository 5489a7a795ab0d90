{{- $labels := include "upstream.labels" . | fromYaml }}
{{- with .Values.metrics }}
{{- if or .enabled .serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ printf "%s-metrics" $.Release.Name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (dict "app.kubernetes.io/component" "metrics") $labels | toYaml | nindent 4 }}
spec:
  # A replica that has lost its database is not ready, and has the most to say.
  publishNotReadyAddresses: true
  selector: {{- include "upstream.selector" $ | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .port }}
      targetPort: metrics
{{- end }}
{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (dict) $labels (.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "upstream.selector" $ | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .serviceMonitor.interval }}
{{- end }}
{{- if .prometheusRule.enabled }}
{{- if not (or .enabled .serviceMonitor.enabled) }}
{{- fail "metrics.prometheusRule has nothing to go by without metrics.enabled or metrics.serviceMonitor.enabled" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (dict) $labels (.prometheusRule.labels | default dict) | toYaml | nindent 4 }}
spec: {{- $.Files.Get "alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
