{{- $hostNetwork := or .Values.hostNetwork .Values.fleetAgent.hostNetwork }}
{{- $proxySecret := include "agent.proxySecret" . }}
{{- $cluster := .Values.cluster }}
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
  # The old pod works on until the new one has started and reached the upstream, so a missing image or a wrong
  # address strands no cluster. The agent's lock keeps the new one idle until then.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels: {{- include "agent.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "agent.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $own := dict "pinnace/secrets" (include "agent.secretsDigest" .) }}
        {{- if ne ($cluster.generation | default "0") "0" }}
        {{- $_ := set $own "pinnace/generation" $cluster.generation }}
        {{- end }}
        {{- merge $own .Values.podAnnotations | toYaml | nindent 8 }}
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
      {{- with concat (.Values.tolerations | default list) (.Values.fleetAgent.tolerations | default list) ($cluster.tolerations | default list) }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with hasKey $cluster "affinity" | ternary $cluster.affinity .Values.affinity }}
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
            {{- if .Values.upgradable }}
            - --release={{ .Release.Name }}
            {{- end }}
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
            {{- $env := list }}
            {{- range $name, $value := $settings }}
            {{- if $value }}
            {{- $env = append $env (dict "name" $name "value" (replace "$" "$$" $value)) }}
            {{- end }}
            {{- end }}
            {{- /* Without a limit, this is what the node has for its pods. */}}
            {{- $env = append $env (dict "name" "PINNACE_MEMORY_LIMIT" "valueFrom" (dict "resourceFieldRef" (dict "resource" "limits.memory" "divisor" "1"))) }}
            {{- with $proxySecret }}
            {{- $env = append $env (dict "name" "HTTPS_PROXY" "valueFrom" (dict "secretKeyRef" (dict "name" . "key" "proxy"))) }}
            {{- end }}
            {{- $env = concat $env (.Values.extraEnv | default list) ($cluster.env | default list) }}
            {{- /* A name may be there only once, and its last entry counts. */}}
            {{- $last := dict }}
            {{- range $index, $entry := $env }}
            {{- $_ := set $last (toString $entry.name) $index }}
            {{- end }}
            {{- range $index, $entry := $env }}
            {{- if eq $index (get $last (toString $entry.name)) }}
            {{- list $entry | toYaml | nindent 12 }}
            {{- end }}
            {{- end }}
          {{- if $hostNetwork }}
          # The old pod has the port until it ends. So the new one claims none, and is not asked there at first.
          startupProbe:
            exec:
              command: [pinnace-agent, ready]
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 100000
          {{- else }}
          ports:
            - name: health
              containerPort: {{ .Values.healthPort }}
          {{- end }}
          # For the agent that has the lock, neither depends on the upstream. A small box under load gets three minutes before a restart.
          livenessProbe:
            httpGet:
              path: /healthz
              port: {{ .Values.healthPort }}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: {{ .Values.healthPort }}
            periodSeconds: 10
            timeoutSeconds: 10
          resources: {{- hasKey $cluster "resources" | ternary $cluster.resources .Values.resources | toYaml | nindent 12 }}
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
            secretName: {{ include "agent.bootstrapSecret" . | quote }}
            items:
              - key: values
                path: values
        - name: scratch
          emptyDir:
            sizeLimit: {{ .Values.scratchSize | quote }}
