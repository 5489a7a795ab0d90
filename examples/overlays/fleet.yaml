# Raw manifests, with a patch or a replacement per kind of site.
defaultNamespace: till
targetCustomizations:
  - name: busy
    clusterSelector:
      matchLabels:
        env: prod
    yaml:
      overlays: [busy]
  - name: small
    clusterSelector: {}
    yaml:
      overlays: [small]
