# For Fleet: it installs Pinnace's agent. Copy charts/pinnace-agent to chart/ here, and write a token's values
# to token.yaml. docs/moving-in.md has the steps.
defaultNamespace: pinnace-system
# So that retiring Fleet, or this bundle, does not take the agent along.
keepResources: true
helm:
  chart: chart
  releaseName: pinnace-agent
  valuesFiles: [token.yaml]
  values:
    observe: true
    # Where the sites can pull the image from.
    image:
      registry: registry.example.com
targetCustomizations:
# With this label on Fleet's Cluster, the agent may act. It still only observes Fleet's releases while Fleet's agent runs.
- name: active
  clusterSelector: {matchLabels: {pinnace: active}}
  helm:
    values:
      observe: false
