apiVersion: v2
name: pinnace-agent
description: Keeps this cluster at the state that a Pinnace upstream declares for it
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
