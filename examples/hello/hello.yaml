apiVersion: v1
kind: ConfigMap
metadata:
  name: hello
data:
  greeting: Hello from Pinnace
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector:
    app: hello
  ports:
  - port: 80
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: hello
spec:
  schedule: "0 6 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
          - name: hello
            image: busybox:1.37
            command: [printenv, greeting]
            envFrom:
            - configMapRef:
                name: hello
