# A base, and a kustomization on top of it for production.
defaultNamespace: menu
kustomize:
  dir: base
targetCustomizations:
  - name: prod
    clusterSelector:
      matchLabels:
        env: prod
    kustomize:
      dir: prod
