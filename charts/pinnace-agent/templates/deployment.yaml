{{- $hostNetwork := or .Values.hostNetwork .Values.fleetAgent.hostNetwork }}
{{- $proxySecret := .Values.existingProxySecret | default (empty .Values.proxy | ternary "" (printf "%s-proxy" .Release.Name)) }}
{{- $labels := list }}
{{- range $key, $value := .Values.labels }}
{{- $labels = append $labels (printf "%s=%s" $key $value) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
spec:
  replicas: 1
  revisionHistoryLimit: 2
  # The old pod works on until the new one has started, so a missing image strands no cluster. The agent's
  # lock keeps the new one idle until then. On the host's network the two would need the same port.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: {{ $hostNetwork | ternary 0 1 }}
      maxUnavailable: {{ $hostNetwork | ternary 1 0 }}
  selector:
    matchLabels: {{- include "agent.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "agent.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $secrets := include (print .Template.BasePath "/secret.yaml") . | sha256sum }}
        {{- merge (dict "pinnace/secrets" $secrets) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "agent.account" . | quote }}
      enableServiceLinks: false
      dnsPolicy: {{ .Values.dnsPolicy }}
      {{- if $hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ if kindIs "string" . }}{{ quote . }}{{ else }}{{ quote .name }}{{ end }}
        {{- end }}
      {{- end }}
      nodeSelector:
        {{- merge (dict) .Values.nodeSelector .Values.fleetAgent.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      {{- with concat (.Values.tolerations | default list) (.Values.fleetAgent.tolerations | default list) }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: agent
          image: {{ include "agent.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --pod={{ .Release.Namespace }}/$(POD_NAME)/$(POD_UID)
            - --health-listen=[::]:{{ .Values.healthPort }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
            {{- /* Not arguments, so that `kubectl exec … -- pinnace-agent status` has them too. */}}
            {{- $settings := dict
              "PINNACE_BOOTSTRAP" "/etc/pinnace/values"
              "PINNACE_NAMESPACE" .Release.Namespace
              "PINNACE_METRICS" (.Values.metrics.enabled | ternary "true" "")
              "PINNACE_CLIENT_ID" .Values.clientID
              "PINNACE_LABEL" (join "," $labels)
              "PINNACE_TLS_MODE" .Values.agentTLSMode
              "PINNACE_OBSERVE" (.Values.observe | ternary "true" "")
              "PINNACE_FLEET_NAMESPACE" .Values.fleetNamespace
              "PINNACE_POLL_WAIT" .Values.pollWait
              "PINNACE_RENDER_TIMEOUT" .Values.renderTimeout
              "PINNACE_LOG_LEVEL" (.Values.debug | ternary "debug" .Values.logLevel)
              "PINNACE_LOG_FORMAT" .Values.logFormat
              "NO_PROXY" (empty $proxySecret | ternary "" .Values.noProxy) }}
            {{- range $name, $value := $settings }}
            {{- if $value }}
            - name: {{ $name }}
              value: {{ replace "$" "$$" $value | quote }}
            {{- end }}
            {{- end }}
            {{- with $proxySecret }}
            - name: HTTPS_PROXY
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: proxy
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: health
              containerPort: {{ .Values.healthPort }}
          # Neither depends on the upstream. A small box under load gets three minutes before a restart.
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 10
            timeoutSeconds: 10
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: bootstrap
              mountPath: /etc/pinnace
              readOnly: true
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: bootstrap
          secret:
            secretName: {{ .Values.existingSecret | default (printf "%s-bootstrap" .Release.Name) | quote }}
            items:
              - key: values
                path: values
        - name: scratch
          emptyDir:
            sizeLimit: {{ .Values.scratchSize | quote }}
