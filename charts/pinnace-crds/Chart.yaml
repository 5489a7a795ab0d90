apiVersion: v2
name: pinnace-crds
description: Fleet's kinds with Pinnace's fields, for a management cluster that an upstream follows
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
