apiVersion: v1
kind: ConfigMap
metadata:
  name: pinnace-fleet
data:
  agent: ""
