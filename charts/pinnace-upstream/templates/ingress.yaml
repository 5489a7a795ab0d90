{{- if .Values.ingress.enabled }}
{{- $ingress := .Values.ingress }}
{{- $host := include "upstream.host" . }}
{{- $service := printf "%s-agents" .Release.Name }}
{{- $terminates := eq $ingress.mode "terminate" }}
{{- if regexMatch "^[0-9.]+$|:" $host }}
{{- fail "an Ingress needs a host name in url, not an address; use agentService.type=LoadBalancer instead" }}
{{- end }}
{{- if and $terminates (not .Values.tls.secretName) }}
{{- fail "ingress.mode terminate needs the Ingress's certificate in tls.secretName" }}
{{- end }}
{{- if $terminates }}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace .Release.Name }}
{{- if not (regexMatch "--tls-ca=|system-store" (toJson .spec.template.spec.containers)) }}
{{- fail "the agents that have enrolled do not trust the Ingress's certificate yet. First upgrade with only its CA in tls.ca or tls.caSecretName, also for a public CA, and wait until `pinnace ca status` lists no cluster" }}
{{- end }}
{{- end }}
{{- end }}
{{- if and (eq $ingress.controller "traefik") (not $terminates) }}
# Traefik passes TLS through only for its own kind.
apiVersion: traefik.io/v1alpha1
kind: IngressRouteTCP
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "upstream.labels" . | nindent 4 }}
  {{- $class := empty $ingress.className | ternary dict (dict "kubernetes.io/ingress.class" $ingress.className) }}
  {{- with merge dict $ingress.annotations $class }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  entryPoints: [{{ $ingress.entryPoint | quote }}]
  routes:
    - match: {{ printf "HostSNI(`%s`)" $host | quote }}
      services:
        - name: {{ $service | quote }}
          port: {{ .Values.agentService.port }}
  tls:
    passthrough: true
{{- else }}
{{- $annotations := dict }}
{{- if eq $ingress.controller "traefik" }}
{{- $annotations = dict "traefik.ingress.kubernetes.io/router.entrypoints" $ingress.entryPoint "traefik.ingress.kubernetes.io/router.tls" "true" }}
{{- else if eq $ingress.controller "nginx" }}
{{- $annotations = dict "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS" }}
{{- if $terminates }}
{{- /* Longer than the longest poll. */}}
{{- $_ := set $annotations "nginx.ingress.kubernetes.io/proxy-read-timeout" "330" }}
{{- else }}
{{- $_ := set $annotations "nginx.ingress.kubernetes.io/ssl-passthrough" "true" }}
{{- end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "upstream.labels" . | nindent 4 }}
  {{- with merge dict $ingress.annotations $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if $terminates }}
  tls:
    - hosts: [{{ quote $host }}]
      secretName: {{ .Values.tls.secretName | quote }}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ $service | quote }}
                port:
                  name: https
{{- end }}
{{- if include "upstream.endsTLSAtTraefik" . }}
---
# The upstream shows the same certificate as the Ingress, so Traefik can verify the second hop.
apiVersion: traefik.io/v1alpha1
kind: ServersTransport
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "upstream.labels" . | nindent 4 }}
spec:
  serverName: {{ quote $host }}
  {{- with include "upstream.caSecret" . }}
  rootCAsSecrets: [{{ quote . }}]
  {{- end }}
{{- end }}
{{- end }}
