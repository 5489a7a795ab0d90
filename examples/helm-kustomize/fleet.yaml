# A chart, and Kustomize for what its values do not offer.
defaultNamespace: kiosk
helm:
  chart: chart
targetCustomizations:
  - name: prod
    clusterSelector:
      matchLabels:
        env: prod
    kustomize:
      dir: prod
