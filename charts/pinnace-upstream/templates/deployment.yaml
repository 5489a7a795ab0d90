{{- $admin := printf "%s-admin.%s" .Release.Name .Release.Namespace }}
{{- $agents := printf "%s-agents.%s" .Release.Name .Release.Namespace }}
{{- $caSecret := include "upstream.caSecret" . }}
{{- $metrics := or .Values.metrics.enabled .Values.metrics.serviceMonitor.enabled }}
{{- $database := .Values.database }}
{{- $databaseCA := $database.caSecretName }}
{{- $encryption := .Values.encryption | default dict }}
{{- $keySecret := include "upstream.keySecret" . }}
{{- $mirror := .Values.mirror }}
{{- if and $mirror.kubeconfigSecretName (not $mirror.enabled) }}
{{- fail "mirror.kubeconfigSecretName has no effect without mirror.enabled" }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (not $database.secretName) }}
{{- fail "more than one replica needs PostgreSQL: put its URL in a Secret, and name that in database.secretName" }}
{{- end }}
{{- if and $database.caSecretName (not $database.secretName) }}
{{- fail "database.caSecretName has no effect without database.secretName" }}
{{- end }}
{{- with and $database.secretName (lookup "apps/v1" "Deployment" .Release.Namespace .Release.Name) }}
{{- if contains "persistentVolumeClaim" (toJson .spec.template.spec.volumes) }}
{{- fail "this release runs on SQLite, and PostgreSQL would start as a new upstream under its address. First run `pinnace backup`, delete the Deployment, and run `pinnace restore --database-url`" }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "upstream.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  revisionHistoryLimit: 2
  {{- if $database.secretName }}
  # Each pod's agents must find room before the next one's move.
  minReadySeconds: 15
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- else }}
  # One process at a time can use the database. Agents carry on alone meanwhile.
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels: {{- include "upstream.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "upstream.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- if and $mirror.enabled (not $mirror.kubeconfigSecretName) }}
      serviceAccountName: {{ .Release.Name | quote }}
      automountServiceAccountToken: true
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      enableServiceLinks: false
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
        {{- merge (dict) .Values.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $database.secretName }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "upstream.selector" . | nindent 14 }}
      {{- end }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: upstream
          {{- with .Values.image }}
          image: "{{ list (trimSuffix "/" .registry) .repository | compact | join "/" }}:{{ .tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - serve
            - --data=/data
            - --listen=[::]:8443
            - --admin-listen=[::]:8444
            - {{ printf "--url=%s" (include "upstream.url" .) | quote }}
            {{- range concat (list $admin (print $admin ".svc") $agents (print $agents ".svc")) (.Values.tls.extraNames | default list) }}
            - {{ printf "--tls-san=%s" . | quote }}
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/pinnace/tls/tls.crt
            - --tls-key=/etc/pinnace/tls/tls.key
            {{- end }}
            {{- if $caSecret }}
            - --tls-ca=/etc/pinnace/ca/ca.crt
            {{- end }}
            {{- with .Values.agentTLSMode }}
            - --agent-tls-mode={{ . }}
            {{- end }}
            {{- range .Values.trustedProxies }}
            - {{ printf "--trusted-proxy=%s" . | quote }}
            {{- end }}
            {{- range .Values.backupRecipients }}
            - {{ printf "--backup-recipient=%s" . | quote }}
            {{- end }}
            - --drift={{ .Values.drift }}
            - --max-pending={{ int .Values.maxPending }}
            - --pending-ttl={{ .Values.pendingTTL }}
            - --removal-limit={{ int .Values.removalLimit }}
            - --removal-window={{ .Values.removalWindow }}
            - --audit-retention={{ .Values.auditRetention }}
            {{- if $metrics }}
            - --metrics-listen=[::]:9090
            {{- end }}
            {{- if .Values.metrics.perCluster }}
            - --metrics-per-cluster
            {{- end }}
            {{- if .Values.manageAgents }}
            - --manage-agents
            {{- end }}
            {{- if .Values.scanImages }}
            - --scan-images
            {{- end }}
            {{- if $mirror.enabled }}
            - {{ empty $mirror.kubeconfigSecretName | ternary "--mirror-in-cluster" "--mirror-kubeconfig=/etc/pinnace/mirror/kubeconfig" }}
            - --mirror-rate={{ int $mirror.rate }}
            {{- end }}
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
          env:
            # So that `kubectl exec … -- pinnace` needs no flags.
            - name: KUBECONFIG
              value: /data/admin.kubeconfig
            {{- if $database.secretName }}
            - name: PINNACE_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ quote $database.secretName }}
                  key: {{ quote $database.secretKey }}
            {{- end }}
            {{- if $keySecret }}
            - name: PINNACE_ENCRYPTION_KEY_FILE
              value: /etc/pinnace/encryption/key
            {{- end }}
            {{- if $databaseCA }}
            - name: PGSSLROOTCERT
              value: /etc/pinnace/database/ca.crt
            - name: PGSSLMODE
              value: verify-full
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: agents
              containerPort: 8443
            - name: admin
              containerPort: 8444
            {{- if $metrics }}
            - name: metrics
              containerPort: 9090
            {{- end }}
          # A large fleet takes a while to load, and a migration must not be cut short.
          startupProbe:
            httpGet: {scheme: HTTPS, path: /healthz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: {scheme: HTTPS, path: /healthz, port: admin}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {scheme: HTTPS, path: /readyz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: data
              mountPath: /data
            - name: scratch
              mountPath: /tmp
            {{- if .Values.tls.secretName }}
            - name: tls
              mountPath: /etc/pinnace/tls
              readOnly: true
            {{- end }}
            {{- if $caSecret }}
            - name: ca
              mountPath: /etc/pinnace/ca
              readOnly: true
            {{- end }}
            {{- if $databaseCA }}
            - name: database
              mountPath: /etc/pinnace/database
              readOnly: true
            {{- end }}
            {{- if $keySecret }}
            - name: encryption
              mountPath: /etc/pinnace/encryption
              readOnly: true
            {{- end }}
            {{- if $mirror.kubeconfigSecretName }}
            - name: mirror
              mountPath: /etc/pinnace/mirror
              readOnly: true
            {{- end }}
      volumes:
        {{- with $mirror.kubeconfigSecretName }}
        - name: mirror
          secret:
            secretName: {{ quote . }}
            items:
              - key: {{ quote $mirror.kubeconfigSecretKey }}
                path: kubeconfig
        {{- end }}
        - name: data
          {{- if $database.secretName }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default .Release.Name | quote }}
          {{- end }}
        {{- with $databaseCA }}
        - name: database
          secret:
            secretName: {{ quote . }}
            items:
              - key: {{ quote $database.caSecretKey }}
                path: ca.crt
        {{- end }}
        {{- with $keySecret }}
        - name: encryption
          secret:
            secretName: {{ quote . }}
            items:
              - key: {{ and $encryption.secretName $encryption.secretKey | default "key" | quote }}
                path: key
        {{- end }}
        - name: scratch
          emptyDir: {}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with $caSecret }}
        - name: ca
          secret:
            secretName: {{ quote . }}
            items:
              - key: {{ $.Values.tls.caSecretKey | quote }}
                path: ca.crt
        {{- end }}
