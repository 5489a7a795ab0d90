apiVersion: v2
name: pinnace-upstream
description: The service from which Pinnace's agents pull their work
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
