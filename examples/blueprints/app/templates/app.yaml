apiVersion: v1
kind: Secret
metadata:
  name: app
stringData:
  TITLE: {{ .Values.title | quote }}
  PGHOST: {{ .Values.database.host | quote }}
  PGPASSWORD: {{ .Values.database.password | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  selector: {app: app}
  ports:
  - port: 80
    targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
      # So that other values make a new pod.
      annotations:
        checksum: {{ toJson .Values | sha256sum }}
    spec:
      containers:
      - name: app
        image: postgres:18-alpine
        command:
        - sh
        - -c
        - |
          while true; do
            printf 'HTTP/1.0 200 OK\r\n\r\n%s: %s\n' "$TITLE" "$(psql -U postgres -Atc 'select now()' 2>&1)" | nc -l -p 8080
          done
        envFrom:
        - secretRef: {name: app}
