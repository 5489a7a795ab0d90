{{- $present := dig "data" "password" "" (lookup "v1" "Secret" .Release.Namespace "db") }}
apiVersion: v1
kind: Secret
metadata:
  name: db
data:
  password: {{ $present | default (randAlphaNum 24 | b64enc) }}
---
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  selector: {app: db}
  ports:
  - port: 5432
---
# It has no volume, so its data goes with its pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: db
spec:
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
      - name: postgres
        image: postgres:18-alpine
        env:
        - name: POSTGRES_PASSWORD
          valueFrom:
            secretKeyRef: {name: db, key: password}
        readinessProbe:
          tcpSocket: {port: 5432}
