apiVersion: apps/v1
kind: Deployment
metadata:
  name: till
spec:
  replicas: 1
  selector:
    matchLabels:
      app: till
  template:
    metadata:
      labels:
        app: till
    spec:
      containers:
        - name: main
          image: nginx:1.29-alpine
