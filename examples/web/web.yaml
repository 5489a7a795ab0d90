apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  index.html: |
    <h1>Deployed by Pinnace</h1>
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 1
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - name: web
        image: busybox:1.37
        command: [httpd, -f, -p, "8080", -h, /site]
        ports:
        - containerPort: 8080
        volumeMounts:
        - name: site
          mountPath: /site
      volumes:
      - name: site
        configMap:
          name: web
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector:
    app: web
  ports:
  - port: 80
    targetPort: 8080
