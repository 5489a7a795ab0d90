# A chart, with values from each cluster's name and labels.
defaultNamespace: sign
helm:
  chart: chart
  releaseName: sign
  values:
    site: ${ get .ClusterLabels "management.cattle.io/cluster-display-name" | quote }
targetCustomizations:
  - name: prod
    clusterSelector:
      matchLabels:
        env: prod
    helm:
      values:
        replicas: 3
